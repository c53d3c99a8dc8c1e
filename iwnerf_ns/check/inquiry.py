"""One check's results as they come in, and the single verdict drawn from them."""

from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version

from iwnerf_ns.errors import InputError
from iwnerf_ns.evidence.verdict import DECISIVE_LOG10_P, PROVEN_LOG10_P, SUGGESTIVE_LOG10_P, corrected, is_proven
from iwnerf_ns.evidence.watermark import Extracted
from iwnerf_ns.marks.key import Key, now
from iwnerf_ns.marks.record import Record, Records, find_records
from iwnerf_ns.report.findings import (
    Findings,
    KeySummary,
    Match,
    RadianceResult,
    Report,
    WatermarkResult,
    WeightResult,
)


@dataclass
class Inquiry:
    """Results are by key id."""

    keys: list[Key]
    weights: dict[str, WeightResult] = field(default_factory=dict)
    extracted: dict[str, Extracted] = field(default_factory=dict)
    radiance: dict[str, RadianceResult] = field(default_factory=dict)
    matches: dict[str, list[Match]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    damage: list[InputError] = field(default_factory=list)
    """Why some records could not be used."""
    _whole: dict[Record, bool] = field(default_factory=dict)

    @cached_property
    def _records(self) -> dict[str, Records]:
        records = find_records(self.keys)
        self.damage += [problem for found in records.values() for problem in found.unreadable]
        return records

    def record(self, key: Key) -> Record | None:
        """The earliest, whose fingerprint was the first that could be published."""
        return next(iter(self._records[key.id].readable), None)

    def is_whole(self, record: Record) -> bool:
        """Read a record through before it is used, and remember what is wrong with it."""
        if record not in self._whole:
            self._whole[record] = (problem := record.damage()) is None
            self.damage += [problem] if problem else []
        return self._whole[record]

    def log10_p(self, key: Key) -> float:
        tests = (self.weights.get(key.id), self.radiance.get(key.id))
        return corrected(min((test.log10_p for test in tests if test), default=0.0), len(self.keys))

    def proves(self, result: WeightResult | RadianceResult) -> bool:
        return is_proven(result.log10_p, len(self.keys))

    def offer(self, key: Key, result: RadianceResult, matches: list[Match] | None = None) -> None:
        """More views replace fewer, and a stronger proof a weaker. Only a proof replaces an unconditional result."""
        earlier = self.radiance.get(key.id)
        undecided = earlier is None or (earlier.basis == result.basis and not self.proves(earlier))
        if undecided or (earlier and self.proves(result) and result.log10_p < earlier.log10_p):
            self.radiance[key.id], self.matches[key.id] = result, matches or []

    @property
    def colors_settled(self) -> bool:
        """Some key is far past proof, and no other is halfway there."""
        found = [result.log10_p for result in self.radiance.values() if result.log10_p < SUGGESTIVE_LOG10_P]
        return bool(found) and max(found) < DECISIVE_LOG10_P

    @property
    def proven(self) -> list[Key]:
        """The keys that fit, the strongest first."""
        return sorted((key for key in self.keys if self.log10_p(key) <= PROVEN_LOG10_P), key=self.log10_p)

    def conclude(self, suspect: str = "", sha256: str = "") -> Findings:
        proven = self.proven
        best = min(self.keys, key=lambda key: (self.log10_p(key), key.id not in self.radiance.keys() | self.weights))
        named = best if proven or len(self.keys) == 1 else None
        extracted = self.extracted.get(best.id) if named else None
        watermark = None
        if extracted:
            watermark = WatermarkResult(best.data.watermark.kind, extracted.psnr, extracted.ssim, best.medium.output)
        others = [f'The key "{key.data.label}" ({key.id}) is proven too.' for key in proven[1:]]
        summary = summarize(named, self.record(named)) if named else None
        if self.damage:
            # Without names: a report goes to strangers, and a record's name holds a licensee's.
            others.append(
                f"{len(self.damage)} of the owner's records could not be read, so no picture was tested against "
                "them. ns-iw-keys names them."
            )
        report = Report(
            proven=bool(proven),
            log10_p=self.log10_p(best),
            weights=self.weights.get(best.id),
            radiance=self.radiance.get(best.id),
            watermark=watermark,
            key=summary,
            keys_tried=len(self.keys),
            notes=others + self.notes,
            suspect=suspect.encode(errors="replace").decode(),
            suspect_sha256=sha256,
            date=now(),
            version=version("iw-nerf"),
        )
        return Findings(report, named, extracted, self.matches.get(best.id, []) if named else [])


def summarize(key: Key, record: Record | None) -> KeySummary:
    data = key.data
    fingerprint, released = (record.fingerprint, record.statement.released) if record else (None, None)
    rates = data.layout.expansion_rates(data.carrier)
    return KeySummary(key.id, data.label, data.scene, data.created, fingerprint, released, rates)
