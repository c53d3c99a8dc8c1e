"""A record opened for a check: its scene, its landmarks, and how its format reads a picture."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, Protocol

from iwnerf_ns.capture.pictures import Pixels, to_pixels
from iwnerf_ns.color.reading import Reading, amplitude
from iwnerf_ns.errors import reading
from iwnerf_ns.evidence.colors import ColorEvidence, ColorTest
from iwnerf_ns.geometry.shots import Viewable
from iwnerf_ns.locate.landmarks import Landmarks
from iwnerf_ns.locate.overlay import Overlay
from iwnerf_ns.marks.record import Record, Statement


class Reader(Protocol):
    """Only `test`, `strength` and `owners_view` may know of a pattern."""

    record: Record
    labels: list[str]
    basis: Literal["unconditional", "record"]
    pixel: float
    """How wide in the unit cube the pixels are that it wants."""

    @property
    def scene(self) -> Viewable: ...

    def landmarks(self) -> Landmarks: ...

    def read(self, overlay: Overlay) -> Any: ...

    def test(self, readings: list[Any], files: int) -> Callable[[str], list[ColorEvidence]]:
        """From a label to its evidence in each view, and last in all of them together."""

    def strength(self, readings: list[Any], label: str) -> float | None: ...

    def owners_view(self, overlay: Overlay, reading: Any, label: str) -> Pixels: ...


class MasterReader:
    """Format 2: what a picture holds beyond the master."""

    basis: Literal["unconditional", "record"] = "unconditional"

    def __init__(self, record: Record, more_labels: tuple[str, ...]) -> None:
        assert isinstance(record.statement, Statement)
        self.record, self.pixel, self._mark = record, record.statement.pixel, record.color_mark
        self.labels = list(dict.fromkeys([*record.labels, *more_labels]))

    @cached_property
    def scene(self) -> Viewable:
        return self.record.model().scene()

    def landmarks(self) -> Landmarks:
        with reading(self.record.path, "record"):
            return Landmarks.from_bytes(self.record.landmarks_bytes())

    def read(self, overlay: Overlay) -> Reading:
        return Reading.of(
            overlay.colors, overlay.shot, self.scene, self._mark.lattices, overlay.matched, overlay.inside
        )

    def test(self, readings: list[Reading], files: int) -> Callable[[str], list[ColorEvidence]]:
        test = ColorTest([each.trace for each in readings], files)
        return lambda label: test.each_set(self._mark.pattern(label))

    def strength(self, readings: list[Reading], label: str) -> float | None:
        stamped = next((copy.amplitude for copy in self.record.copies.readable if copy.label == label), 0)
        return amplitude(readings, self._mark.pattern(label)) / stamped if stamped > 0 else None

    def owners_view(self, overlay: Overlay, reading: Reading, label: str) -> Pixels:
        assert isinstance(self.record.statement, Statement)
        offsets = self.record.statement.amplitude * reading.offsets(self._mark.pattern(label))
        return to_pixels(overlay.shot.colors + offsets * overlay.shot.opacity[..., None])


def _format1_reader(record: Record, _: tuple[str, ...]) -> Reader:
    from iwnerf_ns.format1.reader import BlindReader  # It loads torch.

    return BlindReader(record)


READERS: dict[int, Callable[[Record, tuple[str, ...]], Reader]] = {1: _format1_reader, 2: MasterReader}


def open_record(record: Record, more_labels: tuple[str, ...] = ()) -> Reader:
    return READERS[record.statement.format](record, more_labels)
