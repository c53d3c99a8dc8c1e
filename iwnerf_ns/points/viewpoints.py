"""Views of points that come with no cameras and no way up: around them, from their middle, and close to each part."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2
from scipy.ndimage import minimum_filter
from scipy.spatial import KDTree

from iwnerf_ns.geometry.camera import View, looking
from iwnerf_ns.geometry.shots import Shot
from iwnerf_ns.points.extent import Extent
from iwnerf_ns.points.scene import SplatScene

SIDE, FOCAL = 448, 480.0
DISTANCE = 2.8
"""From a camera to what it frames, in radii of that."""
ORBIT_VIEWS, INSIDE_VIEWS, PARTS = 84, 16, 12
"""SIFT follows a change of direction of about 20 degrees."""
CLOSE_UP_SHARE = 0.25
ROOM = 0.3
"""A view from the middle is of use only where there is this much room, in radii."""
CORE_SHARE, SMALL_CORE = 0.3, 0.6
"""The densest points are the subject. It gets an orbit of its own if it is smaller than this share of the whole."""
UP = np.array([0.0, -1.0, 0.0])
CLUSTERED_POINTS = 10_000
PROBE_SIDE, PROBE_GAUSSIANS = 48, 15_000
ENOUGH_DETAIL = 0.15
"""Of the best view's. One from behind a wall, or from inside a thing, has less."""


def _view(place: NDArray, forward: NDArray) -> View:
    return View((), FOCAL, FOCAL, SIDE / 2, SIDE / 2, SIDE, SIDE).posed(looking(place, forward, UP))


def _framing(extent: Extent, outwards: NDArray) -> View:
    return _view(extent.centre + DISTANCE * extent.radius * outwards, -outwards)


def _all_around(count: int) -> NDArray:
    """Evenly spread unit vectors, on Fibonacci's spiral."""
    heights, angles = np.linspace(-1, 1, 2 * count + 1)[1::2], np.pi * (3 - 5**0.5) * np.arange(count)
    across = np.sqrt(1 - heights**2)
    return np.column_stack([across * np.cos(angles), heights, across * np.sin(angles)])


def _core(points: NDArray) -> Extent:
    spacing = KDTree(points).query(points, [min(16, len(points))])[0][:, 0]
    return Extent.of(points[spacing <= np.quantile(spacing, CORE_SHARE)])


def _close_ups(scene: SplatScene, points: NDArray) -> Iterator[View]:
    """Of each cluster of points, from both sides along its two shortest axes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of empty clusters.
        parts = kmeans2(scene.to_cube(points), min(PARTS, len(points)), minit="points", seed=0)[1]
    for part in (points[parts == number] for number in range(PARTS)):
        if len(part) > 3:
            for axis in np.linalg.eigh(np.cov(part.T))[1].T[:2]:
                yield from (_framing(Extent.of(part), side * axis) for side in (1, -1))


def _detail(shot: Shot) -> float:
    slopes = np.hypot(*np.gradient(shot.colors.mean(-1)))
    # An outline is no detail.
    return float((slopes.clip(0, 0.05) * minimum_filter(shot.opacity, 3)).sum())


class Viewpoints:
    def __init__(self, scene: SplatScene) -> None:
        few = scene.gaussians.sample(PROBE_GAUSSIANS)
        # Fewer and larger Gaussians look the same in a small picture.
        sketch = SplatScene(replace(few, scales=few.scales * (len(scene.gaussians) / len(few)) ** 0.35), scene.extent)
        points, whole = few.sample(CLUSTERED_POINTS).places.astype(float), scene.extent
        core = _core(points)
        has_subject = core.radius < SMALL_CORE * whole.radius
        kinds = [
            [_framing(core if has_subject else whole, way) for way in _all_around(ORBIT_VIEWS)],
            [_framing(whole, way) for way in _all_around(ORBIT_VIEWS // 2)] if has_subject else [],
            list(_close_ups(scene, points)),
            [_view(np.array(each.centre), way) for each in (whole, core) for way in _all_around(INSIDE_VIEWS)],
        ]
        probes = {view: sketch.shoot(view.resized(PROBE_SIDE, PROBE_SIDE)) for views in kinds for view in views}
        kinds[-1] = [view for view in kinds[-1] if _has_room(probes[view], whole)]
        details = {view: _detail(probes[view]) for views in kinds for view in views}
        least = ENOUGH_DETAIL * max(details[view] for view in kinds[0])
        self.orbit, far, close, inside = (
            sorted((view for view in views if details[view] > least), key=lambda view: -details[view])
            for views in kinds
        )
        """Around the subject, the most detailed first."""
        self._kinds = [self.orbit, far, close[: int(CLOSE_UP_SHARE * ORBIT_VIEWS)], inside]

    def best(self, count: int) -> list[View]:
        """Each kind of view has its share of any number of the first."""
        ranked = [(rank / len(views), view) for views in self._kinds for rank, view in enumerate(views)]
        return [view for _, view in sorted(ranked, key=lambda pair: pair[0])][:count]


def _has_room(shot: Shot, whole: Extent) -> bool:
    depths = shot.depth[shot.opacity > 0.5]
    return bool(len(depths) > shot.depth.size / 3 and np.percentile(depths, 70) > ROOM * whole.radius)
