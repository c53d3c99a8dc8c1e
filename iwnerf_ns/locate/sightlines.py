"""What a NeRF shows at a suspect's points. Its colours depend on where it is seen from, so each point needs a camera.

An exporter takes a cloud's colours from whole rays of any training camera, and a texture's from short rays of the
camera that faces the surface most squarely. The same is done here, so that little but the pattern is left over.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from iwnerf_ns.geometry.camera import View, squarest_places
from iwnerf_ns.geometry.shots import Traceable
from iwnerf_ns.geometry.similarity import Similarity, fit
from iwnerf_ns.points.cloud import Cloud, Texels

TRACED_ROUNDS, FRAMING_ROUNDS = 3, 8
"""How many random cameras a point is traced from, and how many are tried each time to find one that has it in frame."""
TOLERANCES = (0.003, 0.012, 0.04)
REACHES = 0.002 * 1.7 ** np.arange(10)
"""Of short rays, over the distance from the cameras."""
ROUGH_STEPS = (0.06, 0.025)
STEPS = (0.01, 0.004, 0.0015)
"""Over which colours' slopes are measured, from coarse to fine, in the same unit. A poor guess needs both."""
REPEATS, PROGRESS = 6, 0.98
"""A step is repeated while it shrinks the mismatch by this factor."""
MIN_POINTS = 100
HOPELESS, ALIGNED, CERTAIN = 0.8, 0.6, 0.4
"""The colours' error over their own spread: halfway through aligning, at its end, and where no rival need be tried."""
MAX_GUESSES = 16


@dataclass(frozen=True)
class Rays:
    """How a file's colours are taken to have been rendered."""

    reach: float | None = None
    """How far to each side of a point its ray runs. None for whole rays."""
    tolerance: float = TOLERANCES[-1]
    """A whole ray counts only if it meets a surface within this share of the distance from its point."""


@dataclass(frozen=True)
class Sightlines:
    cloud: Cloud
    """In the scene's frame."""
    eyes: NDArray
    """The camera of each of its points, (n, 3)."""
    reach: float | None

    @classmethod
    def of(
        cls, scene: Traceable, cameras: list[View], cloud: Cloud, rays: Rays
    ) -> "tuple[Sightlines, NDArray, NDArray]":
        """To the points that a camera sees. Also returns what `trace` would."""
        if rays.reach is not None and isinstance(cloud, Texels):
            lines = cls(cloud, squarest_places(cameras, cloud.places, -cloud.normals), rays.reach)
            return lines, *lines.trace(scene)
        generator, unseen, rounds = np.random.default_rng(0), np.arange(len(cloud)), []
        for _ in range(TRACED_ROUNDS):
            framed, eyes = _random_cameras(cameras, cloud.places[unseen], generator)
            points = cloud.places[tried := unseen[framed]]
            colors, surfaces = scene.trace(eyes, points)
            seen = np.linalg.norm(surfaces - points, axis=1) < rays.tolerance * np.linalg.norm(eyes - points, axis=1)
            rounds.append((tried[seen], eyes[seen], colors[seen], surfaces[seen]))
            unseen = tried[~seen]
        chosen, eyes, colors, surfaces = map(np.concatenate, zip(*rounds, strict=True))
        return cls(cloud[chosen], eyes, None), colors, surfaces

    def trace(self, scene: Traceable, shift: NDArray | float = 0.0) -> tuple[NDArray, NDArray]:
        """The scene's colours (n, 3) at the points plus `shift`, and where the rays meet its surfaces."""
        return scene.trace(self.eyes, self.cloud.places + shift, self.reach)


def _random_cameras(cameras: list[View], points: NDArray, generator: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Which points were given a camera that has them in frame, and the places of those cameras."""
    chosen = np.full(len(points), -1)
    for _ in range(FRAMING_ROUNDS):
        waiting = generator.permutation(np.flatnonzero(chosen < 0))
        for number, group in zip(
            generator.permutation(len(cameras)), np.array_split(waiting, len(cameras)), strict=True
        ):
            pixels = cameras[number].project(points[group])
            chosen[group[((pixels > 0) & (pixels < (cameras[number].width, cameras[number].height))).all(1)]] = number
    return chosen >= 0, np.array([view.matrix[:, 3] for view in cameras])[chosen[chosen >= 0]]


def _errors(suspect: NDArray, master: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """What a change of colour balance leaves (n, 3), that change (3, 3), and how far each point is trusted (n, 1)."""
    terms, trust = np.column_stack([master, np.ones(len(master))]), np.ones((len(master), 1))
    for _ in range(3):
        balance = np.linalg.lstsq(terms * trust, suspect * trust, rcond=1e-4)[0]
        errors = suspect - terms @ balance
        sizes = np.linalg.norm(errors, axis=1, keepdims=True)
        trust = 1 / (1 + np.square(sizes / (3 * np.median(sizes) + 1e-6)))
    return errors, balance[:3], trust


def _mismatch(suspect: NDArray, master: NDArray) -> float:
    """0 where the master explains the suspect's colours, and about 1 where it says nothing of them."""
    if len(suspect) < MIN_POINTS:
        return np.inf
    sizes = [np.linalg.norm(each, axis=1) for each in (_errors(suspect, master)[0], suspect - np.median(suspect, 0))]
    return float((np.sqrt(sizes[0]).mean() / (np.sqrt(sizes[1]).mean() + 1e-9)) ** 2) if sizes[1].any() else np.inf


@dataclass(frozen=True)
class Alignment:
    similarity: Similarity
    """From the suspect's frame to the scene's."""
    rays: Rays
    mismatch: float


def best_alignment(
    scene: Traceable, cameras: list[View], guesses: Iterable[tuple[Similarity, Cloud]]
) -> Alignment | None:
    """Each guess comes with a probe: a few thousand of the suspect's points. A symmetric thing has rival guesses."""
    found = []
    for guess, probe in itertools.islice(guesses, MAX_GUESSES):
        found.append(latest := _align(scene, cameras, probe, guess))
        # Whole rays count only the points that they meet, so a texture in the wrong place can fit them too.
        is_doubtful = isinstance(probe, Texels) and latest.rays.reach is None
        if latest.mismatch < CERTAIN and not is_doubtful:
            break
    return min((each for each in found if each.mismatch < ALIGNED), key=lambda each: each.mismatch, default=None)


def _align(scene: Traceable, cameras: list[View], probe: Cloud, guess: Similarity) -> Alignment:
    """Move `guess` until the scene's colours best explain the probe's."""
    places = np.array([view.matrix[:, 3] for view in cameras])
    distance = float(np.median(cdist(places, guess(probe.places))))

    def scored(similarity: Similarity, rays: Rays) -> Alignment:
        lines, colors, _ = Sightlines.of(scene, cameras, probe.moved(similarity), rays)
        return Alignment(similarity, rays, _mismatch(lines.cloud.colors, colors))

    def best_of(similarity: Similarity, choices: list[Rays]) -> Alignment:
        return min((scored(similarity, rays) for rays in choices), key=lambda alignment: alignment.mismatch)

    short_rays = [Rays(float(reach)) for reach in distance * REACHES] if isinstance(probe, Texels) else []
    best = best_of(guess, [Rays(), *short_rays])
    for step in STEPS if best.mismatch < ALIGNED else ROUGH_STEPS + STEPS:
        for _ in range(REPEATS):
            lines, colors, _ = Sightlines.of(scene, cameras, probe.moved(best.similarity), best.rays)
            if len(colors) < MIN_POINTS or (step == STEPS[0] and best.mismatch > HOPELESS):
                return best
            before, points, motion = best, lines.cloud.places, _motion(scene, lines, colors, step)
            # Noise in the slopes makes a step too short.
            moves = [fit(points, points + length * motion, False).after(best.similarity) for length in (1, 3)]
            best = min(best, *(scored(move, best.rays) for move in moves), key=lambda each: each.mismatch)
            if reach := best.rays.reach:
                factor = 1 + min(25 * step, 0.7)
                others = best_of(best.similarity, [Rays(reach / factor), Rays(reach * factor)])
                best = min(best, others, key=lambda each: each.mismatch)
            if best.mismatch > PROGRESS * before.mismatch:
                break
    if best.rays.reach:
        return best
    # A camera that finds its surface just where the point is sees it much as the exporter's did.
    strict = best_of(best.similarity, [Rays(None, tolerance) for tolerance in TOLERANCES])
    return strict if strict.mismatch < 0.9 * best.mismatch else best


def _motion(scene: Traceable, lines: Sightlines, colors: NDArray, step: float) -> NDArray:
    """How far each point moves in one Gauss-Newton step on the colours' errors, by a turn, a scaling and a shift."""
    errors, balance, trust = _errors(lines.cloud.colors, colors)
    steps = step * np.linalg.norm(lines.cloud.places - lines.eyes, axis=1, keepdims=True)
    differences = [lines.trace(scene, steps * axis)[0] - lines.trace(scene, -steps * axis)[0] for axis in np.eye(3)]
    # Slopes are (points, channels, axes), and motions (points, axes, unknowns).
    slopes = np.stack([difference @ balance / (2 * steps) for difference in differences], -1)
    arms = lines.cloud.places - lines.cloud.places.mean(0)
    turns = [np.cross(axis, arms) for axis in np.eye(3)]
    motions = np.stack([*turns, arms, *(np.broadcast_to(axis, arms.shape) for axis in np.eye(3))], -1)
    jacobian = (slopes @ motions * trust[..., None]).reshape(-1, motions.shape[-1])
    amounts = np.linalg.lstsq(jacobian, (errors * trust).ravel(), rcond=1e-6)[0]
    return motions @ amounts
