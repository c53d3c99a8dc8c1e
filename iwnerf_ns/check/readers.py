"""A record opened for a check: its scene, its landmarks, and how its format reads a picture."""

from collections.abc import Callable
from typing import Any, Literal, Protocol

from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.check.master_reader import NerfReader
from iwnerf_ns.evidence.colors import ColorEvidence
from iwnerf_ns.field.checkpoint import Header
from iwnerf_ns.geometry.shots import Shot, Viewable
from iwnerf_ns.locate.landmarks import Landmarks
from iwnerf_ns.locate.overlay import Overlay
from iwnerf_ns.marks.record import Record


class Reader(Protocol):
    """Only `test`, `strength` and `owners_view` may know of a pattern."""

    record: Record
    labels: list[str]
    basis: Literal["unconditional", "record"]
    pixel: float
    """How wide in the unit cube the pixels are that it wants."""

    @property
    def scene(self) -> Viewable: ...

    @property
    def header(self) -> Header | None:
        """A NeRF's frame and cameras."""

    def landmarks(self) -> Landmarks: ...

    def read(self, overlay: Overlay) -> Any: ...

    def test(self, readings: list[Any], files: int) -> Callable[[str], list[ColorEvidence]]:
        """From a label to its evidence in each view, and last in all of them together."""

    def strength(self, readings: list[Any], label: str) -> float | None: ...

    def owners_view(self, shot: Shot, label: str) -> Pixels:
        """With that label's pattern. The bare master would be the means to remove it."""


def _format2_reader(record: Record, more_labels: tuple[str, ...]) -> Reader:
    if record.splat is None:
        return NerfReader(record, more_labels)
    from iwnerf_ns.check.splat_reader import SplatReader  # It loads numba.

    return SplatReader(record, more_labels)


def _format1_reader(record: Record, _: tuple[str, ...]) -> Reader:
    from iwnerf_ns.format1.reader import BlindReader  # It loads torch.

    return BlindReader(record)


READERS: dict[int, Callable[[Record, tuple[str, ...]], Reader]] = {1: _format1_reader, 2: _format2_reader}


def open_record(record: Record, more_labels: tuple[str, ...] = ()) -> Reader:
    return READERS[record.statement.format](record, more_labels)
