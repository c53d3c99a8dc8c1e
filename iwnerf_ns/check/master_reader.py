"""A format 2 record, opened for a check."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

from iwnerf_ns.capture.pictures import Pixels, to_pixels
from iwnerf_ns.color.points import PointReading
from iwnerf_ns.color.reading import Reading, amplitude
from iwnerf_ns.errors import reading
from iwnerf_ns.evidence.colors import ColorEvidence, ColorTest
from iwnerf_ns.field.checkpoint import Checkpoint, Header
from iwnerf_ns.geometry.shots import Shot, Traceable, Viewable
from iwnerf_ns.locate.landmarks import Landmarks
from iwnerf_ns.locate.overlay import Overlay
from iwnerf_ns.marks.record import Record, Statement

FAINTEST_SHOWN = 0.002
"""With less of the pattern, a report's picture would be the bare master."""


class MasterReader:
    """It reads what a picture holds beyond the master."""

    basis: Literal["unconditional", "record"] = "unconditional"

    def __init__(self, record: Record, more_labels: tuple[str, ...]) -> None:
        assert isinstance(record.statement, Statement)
        self.record, self.pixel, self._mark = record, record.statement.pixel, record.color_mark
        self._amplitude = record.statement.amplitude
        self.labels = list(dict.fromkeys([*record.labels, *more_labels]))

    @cached_property
    def scene(self) -> Viewable:
        raise NotImplementedError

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

    def _share_of_stamp(self, found: float, label: str) -> float | None:
        stamped = next((copy.amplitude for copy in self.record.copies.readable if copy.label == label), 0)
        return found / stamped if stamped > 0 else None

    def strength(self, readings: list[Reading], label: str) -> float | None:
        return self._share_of_stamp(amplitude(readings, self._mark.pattern(label)), label)

    def point_strength(self, reading: PointReading, label: str) -> float | None:
        return self._share_of_stamp(reading.amplitude(self._mark.pattern(label)), label)

    def owners_view(self, shot: Shot, label: str) -> Pixels:
        offsets = self._mark.pattern(label).offsets(self.scene.to_cube(shot.points()))
        return to_pixels(shot.colors + max(self._amplitude, FAINTEST_SHOWN) * offsets * shot.opacity[..., None])


class NerfReader(MasterReader):
    @cached_property
    def _master(self) -> Checkpoint:
        return self.record.model()

    @cached_property
    def scene(self) -> Traceable:
        return self._master.scene()

    @property
    def header(self) -> Header:
        return self._master.header
