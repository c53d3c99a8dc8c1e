"""What examining a suspect yields. The judge needs nothing else, whatever kind of file it came from."""

from dataclasses import dataclass, field

from iwnerf_ns.evidence.watermark import Extracted
from iwnerf_ns.marks.copies import Copy
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import Record
from iwnerf_ns.report.findings import Match, Place, RadianceResult, WeightResult


@dataclass(frozen=True)
class WeightFinding:
    key: Key
    file: str
    result: WeightResult
    extracted: Extracted | None


@dataclass(frozen=True)
class ColorFinding:
    """One pattern, in the views that show it best. Its p does not yet allow for the other `Tries`."""

    key: Key
    record: Record | None
    label: str
    result: RadianceResult
    places: list[Place]
    matches: list[Match] = field(default_factory=list)


@dataclass(frozen=True)
class Tries:
    """How many pairs of a pattern and a set of views could have been tested, had no result ended the test early."""

    key: Key
    count: int


@dataclass(frozen=True)
class ExactCopy:
    record: Record
    copy: Copy


@dataclass(frozen=True)
class Tested:
    file: str
    note: str


@dataclass(frozen=True)
class Untested:
    file: str | None
    """None if the cause is in the keyring. Its note must then name no file: those names hold licensees'."""
    note: str
    is_gap: bool = False
    """Whether it could hide a leak, so that finding nothing elsewhere is not the whole answer."""


Evidence = WeightFinding | ColorFinding | Tries | ExactCopy | Tested | Untested
