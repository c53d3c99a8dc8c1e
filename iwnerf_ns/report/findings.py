"""The result of an ownership check. `Report` is report.json, and holds nothing secret."""

from dataclasses import dataclass, field
from typing import Literal

from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.evidence.watermark import Extracted
from iwnerf_ns.marks.key import Key


@dataclass(frozen=True)
class WeightResult:
    z: float
    log10_p: float
    lossless: bool
    """Whether the frozen block equals the key's bit for bit. It has no part in the verdict."""
    realigned: int
    """Neurons found away from their own places."""
    strength: float | None
    """z over the released model's z; None without a record."""


@dataclass(frozen=True)
class RadianceResult:
    z: float
    log10_p: float
    basis: Literal["unconditional", "record"]
    """Whether cameras and depth came from the suspect itself, or from the owner's record."""
    views: list[str]
    parts: list[list[float]]
    """z for each lattice, fine first, in luma and two chroma channels."""
    strength: float | None
    """z per root of the area tested, over the released model's."""


@dataclass(frozen=True)
class WatermarkResult:
    kind: str
    psnr: float
    ssim: float
    file: str


@dataclass(frozen=True)
class KeySummary:
    id: str
    label: str
    scene: str
    created: str
    fingerprint: str | None
    released: str | None
    expansion_rate: dict[str, float]


@dataclass(frozen=True)
class Report:
    proven: bool
    log10_p: float
    """Corrected for every key, test and alignment that was open to the search."""
    weights: WeightResult | None
    radiance: RadianceResult | None
    watermark: WatermarkResult | None
    key: KeySummary | None
    """None when several keys were tried and none fits: the nearest miss means nothing."""
    keys_tried: int
    notes: list[str]
    """Why a test could not be run, and the like."""
    suspect: str
    suspect_sha256: str
    date: str
    version: str


@dataclass(frozen=True)
class Match:
    """A suspect's picture beside the owner's model from the recovered camera."""

    name: str
    suspect: Pixels
    owner: Pixels


@dataclass(frozen=True)
class Findings:
    report: Report
    key: Key | None = None
    extracted: Extracted | None = field(default=None, repr=False)
    matches: list[Match] = field(default_factory=list, repr=False)
