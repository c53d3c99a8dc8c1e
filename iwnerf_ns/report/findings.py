"""The result of an ownership check. `Report` is report.json, and holds nothing secret."""

from dataclasses import dataclass, field
from typing import Literal

from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.evidence.watermark import Extracted
from iwnerf_ns.marks.key import Key

Outcome = Literal["proven", "not-found", "not-tested"]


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
    """`record` only in format 1, where the geometry came from the owner and the pattern does not depend on it."""
    views: list[str]
    parts: list[list[float]]
    """z for each lattice, fine first, in luma and two chroma channels."""
    strength: float | None
    """The pattern's amplitude, over the one in the copy as it was released."""


@dataclass(frozen=True)
class Licensee:
    label: str
    z: float
    log10_p: float
    by: Literal["pattern", "grid", "key"]
    """Their pattern; an exact match of their grid, with z and p as it was stamped; or a format 1 key of their own."""
    strength: float | None = None


@dataclass(frozen=True)
class Examined:
    path: str
    """Within the suspect."""
    bytes: int | None
    sha256: str | None
    kind: str
    tested: bool
    note: str
    """What was tested or, if nothing, why not."""


@dataclass(frozen=True)
class Place:
    """Where a mark was found."""

    path: str
    mark: Literal["weights", "colours"]
    seconds: float | None = None
    outline: list[tuple[float, float]] | None = None
    """Corners (x, y), as shares of the picture's width and height."""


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
    """The licensee, if exactly one is named. A key's own label says nothing of a leak's source."""
    scene: str
    created: str
    fingerprint: str | None
    released: str | None
    expansion_rate: dict[str, float]


@dataclass(frozen=True)
class Report:
    outcome: Outcome
    proven: bool
    log10_p: float
    """Corrected for every key, pattern, file and alignment that was open to the search."""
    licensees: list[Licensee]
    found: list[Place]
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
    examined: list[Examined]
    date: str
    version: str


@dataclass(frozen=True)
class Match:
    """A suspect's picture beside the owner's scene from the recovered camera."""

    name: str
    place: Place
    whole: Pixels | None
    """None for a 3D file that was tested point by point."""
    suspect: Pixels
    """The part that was tested, straightened."""
    owner: Pixels
    """With the pattern that was found. The bare master would be the means to remove it."""


@dataclass(frozen=True)
class Findings:
    report: Report
    key: Key | None = None
    extracted: Extracted | None = field(default=None, repr=False)
    matches: list[Match] = field(default_factory=list, repr=False)
