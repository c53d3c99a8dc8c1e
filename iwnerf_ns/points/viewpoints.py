"""Views of points that come with no cameras and no way up: around them, from their middle, and close to each part."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2
from scipy.ndimage import minimum_filter
from scipy.spatial import KDTree

from iwnerf_ns.geometry.camera import View, looking
from iwnerf_ns.points.extent import Extent
from iwnerf_ns.points.scene import SplatScene

SIDE, FOCAL = 512, 560.0
DISTANCE = 2.8
"""From a camera to what it frames, in radii of that."""
DIRECTIONS, PARTS = 16, 12
CORE_SHARE, SMALL_CORE = 0.3, 0.6
"""The densest points are the subject. It gets an orbit of its own if it is smaller than this share of the whole."""
UP = np.array([0.0, -1.0, 0.0])
CLUSTERED_POINTS = 10_000
PROBE_SIDE, PROBE_GAUSSIANS = 64, 40_000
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


def _sketch(scene: SplatScene) -> SplatScene:
    """Fewer and larger Gaussians, which look the same in a small picture."""
    few = scene.gaussians.sample(PROBE_GAUSSIANS)
    return SplatScene(replace(few, scales=few.scales * (len(scene.gaussians) / len(few)) ** 0.35), scene.extent)


def _detail(scene: SplatScene, view: View) -> float:
    shot = scene.shoot(view.resized(PROBE_SIDE, PROBE_SIDE))
    # An outline is no detail.
    return float((np.hypot(*np.gradient(shot.colors.mean(-1))).clip(0, 0.05) * minimum_filter(shot.opacity, 3)).sum())


def views_of(scene: SplatScene, count: int) -> list[View]:
    """Up to `count` views that show detail. The kinds of view take turns, each with its most detailed first."""
    points, whole, around = (
        scene.gaussians.sample(CLUSTERED_POINTS).places.astype(float),
        scene.extent,
        _all_around(DIRECTIONS),
    )
    core = _core(points)
    kinds = [
        [_framing(whole, way) for way in around],
        [_framing(core, way) for way in around] if core.radius < SMALL_CORE * whole.radius else [],
        list(_close_ups(scene, points)),
        [_view(np.array(whole.centre), way) for way in around],
    ]
    sketch = _sketch(scene)
    details = {view: _detail(sketch, view) for views in kinds for view in views}
    least = ENOUGH_DETAIL * max(details.values())
    ranked = [
        sorted((view for view in views if details[view] > least), key=lambda view: -details[view]) for views in kinds
    ]
    return [view for turn in itertools.zip_longest(*ranked) for view in turn if view][:count]
