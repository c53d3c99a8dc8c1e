"""The radiance test's two routes: geometry from the suspect itself, or from the owner's record."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import torch

from iwnerf_ns.check.footage import Picture
from iwnerf_ns.check.inquiry import Inquiry
from iwnerf_ns.check.poses import Locator
from iwnerf_ns.evidence import radiance
from iwnerf_ns.evidence.verdict import SUGGESTIVE_LOG10_P
from iwnerf_ns.field.camera import View, spread_out
from iwnerf_ns.field.checkpoint import Checkpoint
from iwnerf_ns.field.scene import Scene
from iwnerf_ns.field.shots import Shot, pixel_size, shoot
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.pattern import rung_for
from iwnerf_ns.marks.record import Record
from iwnerf_ns.marks.secret import Secret
from iwnerf_ns.report.findings import Match, RadianceResult

STAGES = (3, 12)
"""Views tested at first, and in all if those leave any doubt."""
MAX_SIDE = 512
"""Of a larger picture only the middle is rendered, at full resolution."""
MAX_LICENSEES = 4
"""Beside the first, how many copies of one capture are tested on their own geometry."""


@dataclass(frozen=True)
class Traced:
    """All of the test that needs no key."""

    traces: dict[int, radiance.Trace]
    names: list[str]

    @classmethod
    def of(cls, scene: Scene, shots: dict[str, Shot], rungs: list[int]) -> "Traced":
        surfaces = []
        for shot in shots.values():
            points = scene.warp(torch.tensor(shot.points()).float().to(scene.warp.corner.device))
            surfaces.append(radiance.Surface(shot.pixels, points.nan_to_num().clamp(0, 1).cpu().numpy(), shot.opaque))
        return cls(radiance.trace(surfaces, rungs), list(shots))

    def evidence(self, secret: Secret) -> radiance.RadianceEvidence:
        return radiance.correlate(self.traces, secret, len(STAGES))

    def result(self, key: Key, record: Record | None, basis: Literal["unconditional", "record"]) -> RadianceResult:
        evidence, strength = self.evidence(key.secret), None
        if record and (released := record.statement.radiance_clarity):
            original = released[0 if basis == "unconditional" and len(self.names) <= STAGES[0] else -1]
            strength = evidence.clarity / original if original > 0 else None
        return RadianceResult(evidence.z, evidence.log10_p, basis, self.names, evidence.parts.tolist(), strength)


def own_shots(scene: Scene, views: list[View], stages: tuple[int, ...] = STAGES) -> Iterator[dict[str, Shot]]:
    """The fixed rule: the model's own training cameras, spread out. Each stage includes those before it."""
    chosen, shots = spread_out(views, stages[-1]), {}
    for count, view in enumerate(chosen, 1):
        shots[f"render {count}"] = shoot(scene, view.central(MAX_SIDE))
        if count in (*stages, len(chosen)):
            yield dict(shots)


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
    for shots in own_shots(scene, views):
        traced = Traced.of(scene, shots, rungs)
        for key in keys:
            inquiry.offer(key, traced.result(key, inquiry.record(key), "unconditional"))
        if inquiry.colors_settled:
            break
    if not any(map(inquiry.proves, inquiry.radiance.values())):
        # The scene may have been moved or retrained in another frame.
        examine_pictures([Picture(name, shot.pixels, shot.view) for name, shot in shots.items()], inquiry)


def examine_pictures(pictures: list[Picture], inquiry: Inquiry) -> None:
    """Locate the pictures in each released scene and test them there."""
    scenes: dict[str, list[tuple[Key, Record]]] = {}
    for key in inquiry.keys:
        if (record := inquiry.record(key)) and record.statement.rung is not None:
            scenes.setdefault(record.statement.frame_sha256, []).append((key, record))
    locator_for = functools.lru_cache(MAX_LICENSEES + 1)(Locator)
    for stride in sorted({-(-len(pictures) // count) for count in STAGES}, reverse=True):
        for licensees in scenes.values():
            _test_licensees(licensees, pictures[::stride], locator_for, inquiry)
        if inquiry.colors_settled:
            break
    if scenes and not inquiry.radiance:
        inquiry.notes.append(
            "No camera pose was found: the pictures could not be matched to a released scene, so they were not "
            "tested. That is not the same as unmarked."
        )


def _test_licensees(
    licensees: list[tuple[Key, Record]],
    pictures: list[Picture],
    locator_for: Callable[[Record], Locator],
    inquiry: Inquiry,
) -> None:
    """The copies of one capture. The first's geometry is close enough to tell which others deserve their own test."""
    rungs = sorted({record.statement.rung for _, record in licensees if record.statement.rung is not None})

    def test(key: Key, record: Record) -> Traced | None:
        if not inquiry.is_whole(record):
            return None
        locator = locator_for(record)
        if not (located := locator.locate_all(pictures)):
            return None
        traced = Traced.of(locator.scene, {found.name: found.suspect for found in located}, rungs)
        matches = [Match(found.name, found.suspect.pixels, found.owner) for found in located]
        inquiry.offer(key, traced.result(key, record, "record"), matches)
        return traced

    first = next((licensee for licensee in licensees if inquiry.is_whole(licensee[1])), licensees[0])
    others = [licensee for licensee in licensees if licensee is not first]
    if traced := test(*first):
        ranked = sorted((traced.evidence(key.secret).log10_p, index) for index, (key, _) in enumerate(others))
        for place, (log10_p, index) in enumerate(ranked[:MAX_LICENSEES]):
            if log10_p < SUGGESTIVE_LOG10_P or (place == 0 and not inquiry.colors_settled):
                test(*others[index])
