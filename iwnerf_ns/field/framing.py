"""Choosing a capture's frame and space from its cameras and the scene's points, in float64.

Every length here comes from the capture's own, so its origin and unit make no difference.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.field.architecture import BLENDER_SPACE, MAX_STATIONS, Framing, Point, Space, Station
from iwnerf_ns.geometry.camera import focus_point, move, spread_indices

MIN_POINTS = 20
MAX_POINTS = 20_000
NEAR_PERCENTILE = 1
STRAYS, STRAY_SHARE = 3, 0.001
"""This many of the points in a view may be mismatches, or this share if that is more."""
OUTPOST_MARGIN = 0.7
"""A small thing well in front of the rest has few points. Rays start by this share of its distance."""
NEAR_MARGIN = 0.55
"""Plain surfaces and things in few photos have no points. One that is clipped turns into floaters, and so does
empty space that is sampled just in front of a camera."""
UNKNOWN_NEAR = 0.2
"""Where there are no points, the nearest surface is taken to be at this share of the median depth."""
CLOSEST = 0.03
"""A camera that comes up to a surface sees from this share of the median depth, or from nearer if a photo did."""
CELLS = 6
"""Across half of a picture. Depths are taken one to a cell, so that detailed parts do not outvote plain ones."""
BLENDER_DISTANCE = 4.03
"""From the cameras to the middle of the box, in the NeRF data."""


@dataclass(frozen=True)
class Placement:
    """The capture's frame to the model's: x -> scale * rotation (x - origin)."""

    origin: NDArray
    rotation: NDArray
    scale: float

    def points(self, points: NDArray) -> NDArray:
        """scale rotation (point - origin), for points (..., 3)."""
        return self.scale * (points - self.origin) @ self.rotation.T

    def poses(self, poses: NDArray) -> NDArray:
        """Camera-to-world matrices (n, 3 or 4, 4), as (n, 3, 4) in the new frame."""
        centred = poses[:, :3].copy()
        centred[..., 3] -= self.origin
        return np.array([move(pose, self.rotation, self.scale, np.zeros(3)) for pose in centred])

    @property
    def matrix(self) -> NDArray:
        """4 x 4, without the scale, as nerfstudio keeps it."""
        return np.block([[self.rotation, -self.rotation @ self.origin[:, None]], [np.zeros((1, 3)), np.ones((1, 1))]])


def rounded(poses: NDArray) -> NDArray:
    """Poses to choose among: on a regular rig, rounding errors would otherwise break ties by origin and unit."""
    centred = poses[:, :3].copy()
    centred[..., 3] -= centred[..., 3].mean(0)
    centred[..., 3] /= np.abs(centred[..., 3]).max() or 1
    return centred.round(4)


def frame_object(poses: NDArray, points: NDArray) -> tuple[Placement, Space] | None:
    """For cameras around one object with nothing behind it. None if the scene would not fit the box.

    The capture's own frame is kept where it is like that of the NeRF data.

    Args:
        poses: Camera to world, (cameras, 3 or 4, 4).
        points: On the scene's surfaces, (points, 3).
    """
    focus = focus_point(poses)
    distance = float(np.linalg.norm(poses[:, :3, 3] - (0 if focus is None else focus), axis=1).mean())
    candidates = []
    if (focus is None or np.abs(focus).max() < 0.75) and 0.5 < distance / BLENDER_DISTANCE < 3:
        candidates.append(Placement(np.zeros(3), np.eye(3), 1.0))
    if focus is not None:
        candidates.append(Placement(focus, np.eye(3), BLENDER_DISTANCE / distance))
    for placement in candidates:
        inside = np.abs(placement.points(points)).max(1, initial=0) < BLENDER_SPACE.size / 2
        if len(points) < MIN_POINTS or inside.mean() > 0.95:
            return placement, BLENDER_SPACE
    return None


def upright(poses: NDArray, leader: NDArray) -> NDArray:
    """The rotation that puts the cameras' up along z, and has the camera with the pose `leader` face -y.

    `ns-render spiral` starts from the first held-out camera, and is upright only if that one faces -y.
    """
    up, back = poses[:, :3, 1].mean(0), poses[:, :3, 2].mean(0)
    if np.linalg.norm(up) < 0.25:
        # A drone that looks straight down, and turns as it goes.
        up = back if np.linalg.norm(back) > 0.25 else leader[:3, 1]
    up = up / np.linalg.norm(up)
    x = next(side for side in np.cross([leader[:3, 2], -leader[:3, 1]], up) if np.linalg.norm(side) > 0.1)
    x = x / np.linalg.norm(x)
    return np.array([x, np.cross(up, x), up])


@dataclass(frozen=True)
class Depths:
    """How far a capture's surfaces are from its cameras."""

    median: float
    nearest: NDArray
    """For each camera."""
    surfaces: NDArray
    """(points, 3), spread evenly over what the photos show."""

    def placed(self, placement: Placement) -> "Depths":
        """The same depths in the new frame."""
        return Depths(self.median * placement.scale, self.nearest * placement.scale, placement.points(self.surfaces))


def measure_depths(poses: NDArray, cones: NDArray, points: NDArray, listed_near: float | None = None) -> Depths:
    """With too few points, the depths are guessed from the cameras.

    Args:
        poses: Camera to world, (cameras, 3 or 4, 4).
        cones: The angle from each camera's axis to its picture's corners, (cameras,).
        points: Points on the scene's surfaces, (points, 3).
        listed_near: A distance at which the capture says that there is a surface.
    """
    points = points[:: 1 + len(points) // MAX_POINTS]
    chosen = spread_indices(rounded(poses), MAX_STATIONS)
    visible = [_visible(poses[index], cones[index], points) for index in chosen]
    surfaces = np.concatenate(visible)
    if min(len(points), len(surfaces)) < MIN_POINTS:
        median = _guess_depth(poses, listed_near)
        nearest = np.full(len(poses), listed_near or UNKNOWN_NEAR * median)
        return Depths(median, nearest, poses[:, :3, 3] - median * poses[:, :3, 2])
    seen_from = np.repeat(poses[chosen, :3, 3], [len(seen) for seen in visible], axis=0)
    median = float(np.median(np.linalg.norm(surfaces - seen_from, axis=1)))
    return Depths(median, np.minimum(_nearest(poses, cones, points, median), listed_near or np.inf), surfaces)


def place_scene(depths: Depths, rotation: NDArray) -> Placement:
    """So that the exporters' default box, from -1 to 1, holds most of what the photos show."""
    turned = depths.surfaces @ rotation.T
    middle = np.median(turned, axis=0)
    reach = max(float(np.percentile(np.abs(turned - middle).max(1), 75)), depths.median / 2)
    return Placement(middle @ rotation, rotation, 1 / reach)


def scene_space(poses: NDArray, depths: Depths) -> Space:
    """The one rule for every real capture: contract whatever lies beyond the cameras and their clear view.

    A pixel covers more the farther it is from the cameras, and so does a cell of the contracted grid.

    Args:
        poses: Camera to world in the model's frame, (cameras, 3, 4).
        depths: In the same frame.
    """
    low, high = poses[:, :3, 3].min(0), poses[:, :3, 3].max(0)
    closest = max(min(CLOSEST * depths.median, NEAR_MARGIN * depths.nearest.min()), 1e-3 * depths.median)
    radius = max(float((high - low).max()) / 2, float(np.median(depths.nearest)), closest)
    stations = _stations(poses, NEAR_MARGIN * depths.nearest)
    framing = Framing(_point((low + high) / 2), radius, depths.median, stations)
    return Space("framed", (-2.0, -2.0, -2.0), 4.0, closest, framing=framing)


def _point(values: NDArray) -> Point:
    x, y, z = values.tolist()
    return x, y, z


def _in_view(pose: NDArray, cone: float, points: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The points inside a camera's cone, with their distances and their directions in its own axes."""
    local = (points - pose[:3, 3]) @ pose[:3, :3]
    distances = np.linalg.norm(local, axis=1)
    inside = -local[:, 2] > distances * np.cos(cone)
    return points[inside], distances[inside], local[inside] / distances[inside, None]


def _visible(pose: NDArray, cone: float, points: NDArray) -> NDArray:
    """The nearest point in each cell of a camera's view. The others may be behind a wall."""
    points, distances, directions = _in_view(pose, cone, points)
    order = np.argsort(distances)
    cells = np.rint(directions[order] * CELLS / min(cone, np.pi / 2))
    return points[order[np.unique(cells, axis=0, return_index=True)[1]]]


def _nearest(poses: NDArray, cones: NDArray, points: NDArray, median: float) -> NDArray:
    """The distance to each camera's nearest surfaces. One that sees few points gets the least of all."""
    nears = np.full(len(poses), np.nan)
    for index, (pose, cone) in enumerate(zip(poses, cones, strict=True)):
        if len(distances := _in_view(pose, cone, points)[1]) >= MIN_POINTS:
            strays = max(STRAYS, int(STRAY_SHARE * len(distances)))
            outpost = np.partition(distances, strays)[strays]
            nears[index] = min(np.percentile(distances, NEAR_PERCENTILE), outpost * OUTPOST_MARGIN / NEAR_MARGIN)
    return np.nan_to_num(nears, nan=min(nears[~np.isnan(nears)], default=UNKNOWN_NEAR * median))


def _guess_depth(poses: NDArray, listed_near: float | None) -> float:
    if (focus := focus_point(poses)) is not None:
        return float(np.median(np.linalg.norm(poses[:, :3, 3] - focus, axis=1)))
    return 2 * (listed_near or float(np.ptp(poses[:, :3, 3], axis=0).max())) or 1.0


def _stations(poses: NDArray, nears: NDArray) -> tuple[Station, ...]:
    """Spread among the cameras, each with a near plane that clips none of those closest to it."""
    places, facings = poses[:, :3, 3], -poses[:, :3, 2]
    sites = places[spread_indices(rounded(poses), MAX_STATIONS)]
    gaps = np.linalg.norm(places[:, None] - sites, axis=-1)
    # In float32, a camera halfway between two stations may be given either.
    closest_to = gaps <= gaps.min(1, keepdims=True) + 1e-3 * np.ptp(places, axis=0).max()
    stations = []
    for site, members in zip(sites, closest_to.T, strict=True):
        facing = facings[members].mean(0)
        near = float((nears[members] + (places[members] - site) @ facing).min())
        stations.append(Station(_point(site), _point(facing), near))
    return tuple(stations)
