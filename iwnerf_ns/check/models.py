"""A suspect that is a checkpoint: its weights and, unless those settle everything, its renders."""

from collections.abc import Iterator
from pathlib import Path

from iwnerf_ns.check.case import Case
from iwnerf_ns.check.evidence import Evidence, Tested, Untested
from iwnerf_ns.check.weights import exact_copies, weight_findings
from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.field.salvage import salvage


def model_evidence(path: Path, file: str, case: Case) -> Iterator[Evidence]:
    saved, unreadable = salvage(path)
    findings = weight_findings(saved.tensors, file, case)
    if not findings and "scene.proposal.table" not in saved.tensors:
        raise saved.foreign()
    yield from findings
    if findings:
        yield Tested(file, "weights")
    elif any(key.weight_mark for key in case.keys):
        yield Untested(file, "its weights were not tested, since it has no MLP of a key's shape")
    if unreadable:
        yield Untested(file, f"{unreadable} of its tensors could not be read")

    proven = [finding.key for finding in findings if is_proven(finding.result.log10_p, len(case.keys))]
    exact = exact_copies(saved.tensors, proven or case.keys, case)
    yield from exact
    # The weights are the same in every copy. Only a format 1 key was made for one licensee.
    unnamed = [key for key in proven if key.data.colors == "stamped" and key not in {each.record.key for each in exact}]
    keys = unnamed if proven and not case.radiance else case.keys
    if not (keys := [key for key in keys if key.data.colors != "none"]):
        return
    if case.radiance is False:
        consequence = ", so no licensee is named" if proven else ""
        yield Untested(file, f"its colours were not tested, as asked{consequence}", is_gap=True)
        return
    from iwnerf_ns.check.renders import render_evidence  # It loads torch.

    yield from render_evidence(saved, file, keys, case)
