"""Reading a format 1 pattern: in pictures, on the record's geometry, and in a model, on its own."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal

import numpy as np

from iwnerf_ns.capture.pictures import Pixels, size_within, to_pixels
from iwnerf_ns.errors import reading
from iwnerf_ns.evidence.colors import ColorEvidence, log10_picks
from iwnerf_ns.field.checkpoint import Checkpoint, Header
from iwnerf_ns.format1 import radiance
from iwnerf_ns.format1.pattern import CELL_PIXELS, cell_sizes, scale_for
from iwnerf_ns.format1.radiance import Surface, Trace
from iwnerf_ns.geometry.camera import View, spread_out
from iwnerf_ns.geometry.shots import Shot, Viewable, measure
from iwnerf_ns.locate.landmarks import LANDMARK, Landmarks
from iwnerf_ns.locate.overlay import Overlay
from iwnerf_ns.marks.record import Format1Statement, Record

STAGES = (3, 12)
MAX_SIDE = 512
LANDMARK_VIEWS, LANDMARK_AREA = 24, 512 * 512


def landmark_views(cameras: list[View]) -> list[View]:
    chosen = spread_out(cameras, LANDMARK_VIEWS)
    return [view.resized(*size_within(view.width, view.height, LANDMARK_AREA)) for view in chosen]


def own_traces(scene: Viewable, views: list[View], scale: int | None = None) -> Iterator[tuple[int, dict[int, Trace]]]:
    """A model's own renders on its own depth, at each stage: how many views, and their traces.

    Unless `scale` is known, the one that training would choose now is traced with its neighbours.
    """
    if (measured := measure(scene, views)) is None:
        return
    scales = [scale_for(measured[0]) + step for step in (-1, 0, 1)] if scale is None else [scale]
    chosen, surfaces = spread_out(views, STAGES[-1]), []
    for view in chosen:
        shot = scene.shoot(view.central(MAX_SIDE))
        surfaces.append(Surface(shot.pixels, scene.to_cube(shot.points()), shot.opaque))
        if len(surfaces) in (*STAGES, len(chosen)):
            yield len(surfaces), radiance.trace(surfaces, scales)


def blind_strength(record: Record | None, found: radiance.RadianceEvidence, views: int) -> float | None:
    """The pattern in this many views, over the released model's in as many."""
    if not (record and isinstance(record.statement, Format1Statement) and record.statement.radiance_clarity):
        return None
    released = record.statement.radiance_clarity[0 if views <= STAGES[0] else -1]
    return found.snr / released if released > 0 else None


class BlindReader:
    """Its geometry is the claimant's, and the pattern does not depend on it, so a result rests on the record."""

    basis: Literal["unconditional", "record"] = "record"

    def __init__(self, record: Record) -> None:
        statement = record.statement
        assert isinstance(statement, Format1Statement) and statement.rung is not None
        self.record, self.labels, self._scale = record, [record.key.data.label], statement.rung
        self.pixel = 0.85 * cell_sizes(self._scale)[0] / CELL_PIXELS

    @cached_property
    def _model(self) -> Checkpoint:
        return self.record.model()

    @cached_property
    def scene(self) -> Viewable:
        return self._model.scene()

    @property
    def header(self) -> Header:
        return self._model.header

    def landmarks(self) -> Landmarks:
        views = landmark_views(self.header.views)
        with reading(self.record.path, "record"):
            return Landmarks(views, np.frombuffer(self.record.landmarks_bytes(), LANDMARK))

    def read(self, overlay: Overlay) -> Surface:
        points = self.scene.to_cube(overlay.shot.points())
        return Surface(to_pixels(overlay.colors), points, overlay.shot.opaque & overlay.inside)

    def _correlate(self, surfaces: list[Surface]) -> radiance.RadianceEvidence:
        return radiance.correlate(radiance.trace(surfaces, [self._scale]), self.record.key.secret)

    def test(self, readings: list[Surface], files: int) -> Callable[[str], list[ColorEvidence]]:
        def evidence(views: tuple[int, ...], log10_choices: float) -> ColorEvidence:
            found = self._correlate([readings[view] for view in views])
            return ColorEvidence(found.z, min(0.0, found.log10_p + log10_choices), found.parts, views)

        every = tuple(range(len(readings)))
        pooled = [evidence(every, log10_picks(files))] if len(every) > 1 else []
        return lambda _: [*(evidence((view,), 0.0) for view in every), *pooled]

    def strength(self, readings: list[Surface], label: str) -> float | None:
        return blind_strength(self.record, self._correlate(readings), STAGES[-1])

    def owners_view(self, shot: Shot, label: str) -> Pixels:
        return shot.pixels
