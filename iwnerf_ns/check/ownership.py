"""The public check. Each file is found, located, tested, judged and reported, in that order."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from iwnerf_ns.check.case import Case
from iwnerf_ns.check.evidence import Tested, Untested
from iwnerf_ns.check.judge import judge
from iwnerf_ns.check.suspects import OTHER, Examination, is_one_thing
from iwnerf_ns.check.weights import exact_copies, weight_findings
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import Tensors, require_checkpoint
from iwnerf_ns.files import Location
from iwnerf_ns.intake.walk import walk
from iwnerf_ns.marks.copies import checked_label
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.keyring import read_keys
from iwnerf_ns.report.findings import Examined, Findings, Report
from iwnerf_ns.report.write import clear_folder, write_report
from iwnerf_ns.text import showable

DAMAGED_KEY = "One of the owner's keys could not be read, so nothing was tested against it. ns-iw-keys names it."


def examine(suspect: Path, case: Case, damaged_keys: int = 0) -> Findings:
    if suspect.suffix in (".yml", ".yaml") and suspect.is_file():
        suspect = require_checkpoint(suspect)
    examination = Examination(case)
    for file in walk(suspect, is_one_thing):
        examination.add(file)
    _refuse_if_nothing_was_read(suspect, examination)
    evidence = [*examination.finish(), *[Untested(None, DAMAGED_KEY, is_gap=True)] * damaged_keys]
    name = showable(Path(os.path.abspath(suspect)).name)
    return judge(evidence, case, examination.files, name, _sha256_of(suspect, examination.files))


def _refuse_if_nothing_was_read(suspect: Path, examination: Examination) -> None:
    if any(isinstance(each, Tested) for each in examination.evidence):
        return
    if examination.lacks_records and examination.search.problems:
        raise InputError(f"{suspect} was not tested: {examination.search.problems[0][0]}; restore it from a backup")
    if examination.pictures_searched or examination.read_3d_files:
        return
    problems = [each for each in examination.evidence if isinstance(each, Untested) and each.file]
    if problems:
        folder = suspect if suspect.is_dir() else suspect.parent
        raise InputError(f"{folder / str(problems[-1].file)}: {problems[-1].note}")
    is_plain_file = [file.note for file in examination.files] == [OTHER] and suspect.is_file()
    raise InputError(f"{suspect} {'is not a' if is_plain_file else 'holds no'} model, 3D file, picture or video")


def _sha256_of(suspect: Path, files: list[Examined]) -> str:
    """A file's own; for a folder, that of its only suspect, or else of all its files' in order."""
    if suspect.is_file():
        return files[-1].sha256 or ""
    suspects = [file.sha256 or "" for file in files if file.kind != "other"]
    every = "".join(file.sha256 or "" for file in files)
    return suspects[0] if len(suspects) == 1 else hashlib.sha256(every.encode()).hexdigest()


def check_weights(tensors: Tensors, keys: list[Key]) -> Findings:
    """The weight test alone, of a model that is already in memory."""
    case = Case(keys)
    findings = weight_findings(tensors, "", case)
    tested = [Tested("", "weights")] if findings else []
    return judge([*findings, *exact_copies(tensors, keys, case), *tested], case, [])


def extract(
    suspect: Location,
    key: Location | None = None,
    output_dir: Location | None = None,
    *,
    radiance: bool | None = None,
    label: str | Iterable[str] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> Report:
    """Check whether `suspect` derives from a key, and from whose copy, as `ns-iw-extract` does.

    Args:
        suspect: A model, a 3D file, a picture or a video, or any folder or archive that holds some.
        key: A key file or a folder of them. By default, the keyring.
        output_dir: Where to write report.json, report.html and the watermark. By default nothing is written.
        radiance: Whether to test a model's renders. By default, unless its weights prove it and name its licensee.
        label: One or more labels to try besides those in the keyring.
        progress: Called with the name of each thing as it is looked at.

    Raises:
        InputError: Nothing in `suspect` can be tested, or no key can be read.
    """
    if output_dir is not None:
        clear_folder(Path(output_dir))
    labels = tuple(map(checked_label, [label] if isinstance(label, str) else label))
    keys, damaged = read_keys(None if key is None else Path(key))
    findings = examine(Path(suspect), Case(keys, radiance, labels, progress), len(damaged))
    if output_dir is not None:
        write_report(findings, Path(output_dir))
    return findings.report
