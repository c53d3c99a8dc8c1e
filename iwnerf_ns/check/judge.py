"""From evidence to one verdict. It knows no kind of suspect."""

import math
from dataclasses import replace
from importlib.metadata import version
from typing import TypeVar

from iwnerf_ns.check.case import Case
from iwnerf_ns.check.evidence import ColorFinding, Evidence, ExactCopy, Tested, Tries, Untested, WeightFinding
from iwnerf_ns.evidence.verdict import NAMED_LOG10_P, PROVEN_LOG10_P, corrected
from iwnerf_ns.marks.key import Key, now
from iwnerf_ns.marks.record import Record
from iwnerf_ns.report.findings import Examined, Findings, KeySummary, Licensee, Outcome, Place, Report, WatermarkResult

Kind = TypeVar("Kind")
Finding = TypeVar("Finding", WeightFinding, ColorFinding)


def _only(kind: type[Kind], evidence: list[Evidence]) -> list[Kind]:
    return [each for each in evidence if isinstance(each, kind)]


def _allowing_for(tries: int, findings: list[Finding]) -> list[Finding]:
    """The strongest first, each with p multiplied by `tries`."""
    ranked = sorted(findings, key=lambda finding: finding.result.log10_p)
    results = [replace(each.result, log10_p=min(0.0, each.result.log10_p + math.log10(tries))) for each in ranked]
    return [replace(finding, result=result) for finding, result in zip(ranked, results, strict=True)]


class KeyVerdict:
    """The evidence for one key. The best single finding decides: nothing is added across patterns, masters or keys."""

    def __init__(self, key: Key, evidence: list[Evidence], case: Case) -> None:
        self.key, self._case = key, case
        weights = _only(WeightFinding, evidence)
        self.weights = _allowing_for(len(weights), weights)
        self.colors = _allowing_for(sum(each.count for each in _only(Tries, evidence)), _only(ColorFinding, evidence))
        self._exact = _only(ExactCopy, evidence)
        chances = [each.result.log10_p for each in self.weights] + [each.result.log10_p for each in self.colors]
        self.was_tested = bool(chances)
        self.log10_p = corrected(min(chances, default=0.0), len(case.keys))
        self.proven = self.log10_p <= PROVEN_LOG10_P

    def _named_patterns(self) -> list[ColorFinding]:
        allowance = math.log10(len(self._case.keys))
        return [finding for finding in self.colors if finding.result.log10_p + allowance <= NAMED_LOG10_P]

    def licensees(self) -> list[Licensee]:
        """Nobody is named without a proof."""
        if not self.proven:
            return []
        named: dict[str, Licensee] = {}
        for finding in self._named_patterns():
            result = finding.result
            named.setdefault(
                finding.label, Licensee(finding.label, result.z, result.log10_p, "pattern", result.strength)
            )
        for copy in (each.copy for each in self._exact):
            named.setdefault(copy.label, Licensee(copy.label, copy.z, copy.log10_p, "grid", 1.0))
        if self.key.data.colors == "trained" and not named:
            weights = self.weights[0].result
            return [Licensee(self.key.data.label, weights.z, weights.log10_p, "key", weights.strength)]
        return list(named.values())

    def places(self) -> list[Place]:
        keys = len(self._case.keys)
        weights = [each for each in self.weights if corrected(each.result.log10_p, keys) <= PROVEN_LOG10_P]
        places = [Place(finding.file, "weights") for finding in weights]
        for finding in self._named_patterns():
            places += [place for place in finding.places if place not in places]
        return places

    def record(self) -> Record | None:
        """The one that the suspect was found to come from, or else the key's first."""
        found = [each.record for each in self._named_patterns() if each.record] + [each.record for each in self._exact]
        return found[0] if found else self._case.first_record(self.key)

    def summary(self) -> KeySummary:
        key, record, named = self.key, self.record(), self.licensees()
        fingerprint, released = (record.fingerprint, record.released) if record else (None, None)
        rates = key.weight_mark.expansion_rates if key.weight_mark else {}
        label = named[0].label if len(named) == 1 else ""
        return KeySummary(key.id, label, key.data.scene, key.data.created, fingerprint, released, rates)

    def watermark(self) -> WatermarkResult | None:
        mark, extracted = self.key.weight_mark, self.weights[0].extracted if self.weights else None
        if not (mark and extracted):
            return None
        return WatermarkResult(mark.watermark.kind, extracted.psnr, extracted.ssim, mark.medium.output)


def _by_key(evidence: list[Evidence], keys: list[Key]) -> dict[Key, list[Evidence]]:
    grouped: dict[Key, list[Evidence]] = {key: [] for key in keys}
    for each in evidence:
        if not isinstance(each, Tested | Untested):
            grouped[each.record.key if isinstance(each, ExactCopy) else each.key].append(each)
    return grouped


def _outcome(proven: bool, evidence: list[Evidence]) -> Outcome:
    has_gap = any(each.is_gap for each in _only(Untested, evidence))
    return "proven" if proven else "not-found" if _only(Tested, evidence) and not has_gap else "not-tested"


def _with_statuses(files: list[Examined], evidence: list[Evidence]) -> list[Examined]:
    """A file's own note stands only if nothing more is known of it."""
    notes: dict[str | None, list[str]] = {}
    statuses: list[Tested | Untested] = [*_only(Tested, evidence), *_only(Untested, evidence)]
    for status in statuses:
        notes.setdefault(status.file, []).append(status.note)
    tested = {status.file for status in _only(Tested, evidence)}
    return [
        replace(file, tested=file.path in tested, note="; ".join(dict.fromkeys(notes.get(file.path, [file.note]))))
        for file in files
    ]


def judge(evidence: list[Evidence], case: Case, files: list[Examined], suspect: str = "", sha256: str = "") -> Findings:
    verdicts = [KeyVerdict(key, own, case) for key, own in _by_key(evidence, case.keys).items()]
    verdicts.sort(key=lambda verdict: (verdict.log10_p, not verdict.was_tested))
    best, proven = verdicts[0], [verdict for verdict in verdicts if verdict.proven]
    # Among several keys, the nearest miss means nothing.
    is_shown = best.proven or len(verdicts) == 1
    notes = [f'The key {each.key.id}, for the scene "{each.key.data.scene}", is proven too.' for each in proven[1:]]
    notes += dict.fromkeys(each.note for each in _only(Untested, evidence) if each.file is None)
    report = Report(
        outcome=_outcome(best.proven, evidence),
        proven=best.proven,
        log10_p=best.log10_p,
        licensees=[licensee for verdict in proven for licensee in verdict.licensees()],
        found=[place for verdict in proven for place in verdict.places()],
        weights=best.weights[0].result if best.weights else None,
        radiance=best.colors[0].result if best.colors else None,
        watermark=best.watermark() if is_shown else None,
        key=best.summary() if is_shown else None,
        keys_tried=len(verdicts),
        notes=notes,
        suspect=suspect,
        suspect_sha256=sha256,
        examined=_with_statuses(files, evidence),
        date=now(),
        version=version("iw-nerf"),
    )
    extracted = best.weights[0].extracted if best.weights and is_shown else None
    matches = best.colors[0].matches if best.proven and best.colors and best.licensees() else []
    return Findings(report, best.key if is_shown else None, extracted, matches)
