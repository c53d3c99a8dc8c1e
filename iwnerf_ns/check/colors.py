"""The radiance test's two routes: geometry from the suspect itself, or from the owner's record."""

from dataclasses import dataclass
from typing import Literal

import torch

from iwnerf_ns.check.footage import Picture
from iwnerf_ns.check.inquiry import Inquiry
from iwnerf_ns.check.poses import Locator
from iwnerf_ns.evidence import radiance
from iwnerf_ns.field.camera import View, spread_out
from iwnerf_ns.field.checkpoint import Checkpoint
from iwnerf_ns.field.scene import Scene
from iwnerf_ns.field.shots import Shot, pixel_size, shoot
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.pattern import rung_for
from iwnerf_ns.marks.record import Record
from iwnerf_ns.report.findings import Match, RadianceResult

VIEWS = 12
MAX_SIDE = 512
"""Of a larger picture only the middle is rendered, at full resolution."""


@dataclass(frozen=True)
class Traced:
    """All of the test that needs no key."""

    traces: dict[int, radiance.Trace]
    names: list[str]
    pixels: int

    @classmethod
    def of(cls, scene: Scene, shots: dict[str, Shot], rungs: list[int]) -> "Traced":
        surfaces = []
        for shot in shots.values():
            points = scene.warp(torch.tensor(shot.points()).float().to(scene.warp.corner.device))
            surfaces.append(radiance.Surface(shot.pixels, points.nan_to_num().clamp(0, 1).cpu().numpy(), shot.opaque))
        pixels = sum(int(surface.valid.sum()) for surface in surfaces)
        return cls({rung: radiance.trace(surfaces, rung) for rung in rungs}, list(shots), pixels)

    def result(self, key: Key, record: Record | None, basis: Literal["unconditional", "record"]) -> RadianceResult:
        evidence, strength = radiance.correlate(self.traces, key.secret), None
        if record and (original := record.statement.radiance_z) and self.pixels:
            strength = evidence.z / original * (max(record.statement.radiance_pixels, 0) / self.pixels) ** 0.5
        return RadianceResult(evidence.z, evidence.log10_p, basis, self.names, evidence.parts.tolist(), strength)


def own_shots(scene: Scene, views: list[View]) -> dict[str, Shot]:
    """The fixed rule: the model's own training cameras, spread out."""
    chosen = spread_out(views, VIEWS)
    return {f"render {number}": shoot(scene, view.central(MAX_SIDE)) for number, view in enumerate(chosen, 1)}


def own_rungs(scene: Scene, views: list[View]) -> list[int]:
    """The rung that training would choose now, and its neighbours, since it chose before the surfaces settled."""
    size = pixel_size(scene, views)
    return [] if size is None else [rung_for(size) + step for step in (-1, 0, 1)]


def examine_renders(saved: Checkpoint, inquiry: Inquiry) -> None:
    keys = [key for key in inquiry.keys if key.data.radiance]
    if not keys:
        inquiry.notes.append("The colours were not tested: the key's scene was trained without the radiance mark.")
        return
    scene, views = saved.scene(), saved.header.views
    if not (rungs := own_rungs(scene, views)):
        inquiry.notes.append("The colours were not tested: the model shows no surface from its own cameras.")
        return
    shots = own_shots(scene, views)
    traced = Traced.of(scene, shots, rungs)
    for key in keys:
        inquiry.radiance[key.id] = traced.result(key, inquiry.record(key), "unconditional")
    if not any(map(inquiry.proves, inquiry.radiance.values())):
        # The scene may have been moved or retrained in another frame.
        examine_pictures([Picture(name, shot.pixels, shot.view) for name, shot in shots.items()], inquiry)


def examine_pictures(pictures: list[Picture], inquiry: Inquiry) -> None:
    """Locate the pictures in each released scene and test them there."""
    scenes: dict[str, list[tuple[Key, Record]]] = {}
    for key in inquiry.keys:
        if (record := inquiry.record(key)) and record.statement.rung is not None:
            scenes.setdefault(record.statement.frame_sha256, []).append((key, record))
    for licensees in scenes.values():
        # One licensee's geometry is close enough to tell which of the others deserve a test on their own.
        rungs = sorted({record.statement.rung for _, record in licensees if record.statement.rung is not None})
        traced = _test_on_record(*licensees[0], pictures, rungs, inquiry)
        if traced and len(licensees) > 1:
            ranked = sorted(
                (traced.result(*pair, "record").log10_p, index) for index, pair in enumerate(licensees[1:], 1)
            )
            for _, index in [entry for place, entry in enumerate(ranked[:4]) if entry[0] < -3 or place == 0]:
                _test_on_record(*licensees[index], pictures, rungs, inquiry)
    if scenes and not inquiry.radiance:
        inquiry.notes.append(
            "No camera pose was found: the pictures could not be matched to a released scene, so they were not "
            "tested. That is not the same as unmarked."
        )


def _test_on_record(
    key: Key, record: Record, pictures: list[Picture], rungs: list[int], inquiry: Inquiry
) -> Traced | None:
    locator = Locator(record)
    located = locator.locate_all(pictures)
    if not located:
        return None
    traced = Traced.of(locator.scene, {found.name: found.suspect for found in located}, rungs)
    result = traced.result(key, record, "record")
    # A result on the suspect's own geometry stands unless this one proves what it could not.
    if key.id not in inquiry.radiance or inquiry.proves(result):
        inquiry.radiance[key.id] = result
        inquiry.matches[key.id] = [Match(found.name, found.suspect.pixels, found.owner) for found in located]
    return traced
