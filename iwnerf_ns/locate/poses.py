"""The camera of a picture that may have been cropped, stretched, pasted into another, or photographed off a screen."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from iwnerf_ns.geometry.camera import View
from iwnerf_ns.locate.search import LIKELY_AGREEING, Matches, Region

MIN_INLIERS = 5
ZOOMS = (1.0, 0.6, 1.7)
"""Focal lengths to try, as multiples of the one that the landmarks' view suggests."""
STRETCHES = (1.0, 1.33, 0.75)
TOLERANCE = 0.025
"""Of the region's size."""
PRIOR = np.array([0, 0, 0, 0, 0, 0, 1, 3, 3, 3, 10, 1, 3])
"""Pixels of error that a unit change of each of `Projection.changed`'s values is worth, where the points say little."""
PINHOLE_VALUES = 10
"""The first of those values, which leave a camera without skew or a lens."""


@dataclass(frozen=True)
class Projection:
    """Any pinhole camera followed by any homography, with a lens between a pinhole and a fisheye."""

    pose: NDArray[np.float64]
    """3 x 4, as a `View`'s."""
    focal: NDArray[np.float64]
    principal: NDArray[np.float64]
    skew: float = 0.0
    fisheye: float = 0.0
    """At 0 a ray lands at the tangent of its angle from the axis, and at 1 at the angle itself."""
    radial: float = 0.0

    @classmethod
    def of(cls, view: View) -> "Projection":
        return cls(view.matrix, np.array([view.fx, view.fy]), np.array([view.cx, view.cy]))

    @property
    def place(self) -> NDArray[np.float64]:
        return self.pose[:, 3]

    def pixels(self, points: NDArray) -> NDArray[np.float64]:
        """Where world points (..., 3) appear, (..., 2)."""
        offsets = np.subtract(points.reshape(-1, 3).T, self.place[:, None], order="C")
        right, up, back = self.pose[:, :3].T @ offsets
        sideways = np.maximum(np.sqrt(right**2 + up**2), 1e-12)
        angle = np.arctan2(sideways, -back).clip(1e-12, 1.5)
        tangent = np.tan(angle)
        radius = tangent * (angle / tangent) ** self.fisheye * (1 + self.radial * angle**2)
        across, down = right * (radius / sideways), -up * (radius / sideways)
        (fx, fy), (cx, cy) = self.focal, self.principal
        return np.stack([fx * (across + self.skew * down) + cx, fy * down + cy], -1).reshape(*points.shape[:-1], 2)

    def changed(self, values: NDArray, distance: float) -> "Projection":
        """`values`: turn (3), move (3), zoom, stretch, shift (2), skew, fisheye, radial."""
        turned = self.pose[:, :3] @ Rotation.from_rotvec(values[:3]).as_matrix()
        zoom, stretch = np.exp(values[6:8].clip(-2, 2))
        return Projection(
            np.column_stack([turned, self.place + distance * values[3:6]]),
            self.focal * (zoom, zoom * stretch),
            self.principal + self.focal * values[8:10],
            self.skew + values[10],
            float(np.clip(self.fisheye + values[11], -1, 2)),
            self.radial + values[12],
        )

    def pinhole(self, points: NDArray) -> View:
        """The plain camera that puts world points (n, 3) most nearly where this one does. Its size is 1 x 1."""
        wanted, distance = self.pixels(points), float(np.linalg.norm(points.mean(0) - self.place))
        plain = Projection(self.pose, self.focal, self.principal)

        def changed(values: NDArray) -> Projection:
            return plain.changed(np.pad(values, (0, len(PRIOR) - PINHOLE_VALUES)), distance)

        def residuals(values: NDArray) -> NDArray:
            return np.concatenate([(changed(values).pixels(points) - wanted).ravel(), values])

        best = changed(least_squares(residuals, np.zeros(PINHOLE_VALUES), max_nfev=10).x)
        (fx, fy), (cx, cy) = best.focal.tolist(), best.principal.tolist()
        return View((), fx, fy, cx, cy, width=1, height=1).posed(best.pose)

    def errors(self, matches: Matches) -> NDArray[np.float64]:
        return np.linalg.norm(self.pixels(matches.points) - matches.places, axis=1)


def adjust(start: Projection, matches: Matches, noise: float) -> Projection:
    """The camera near `start` that best fits `matches`, whose places are right to about `noise` pixels."""
    distance = float(np.median(np.linalg.norm(matches.points - start.place, axis=1)))

    def residuals(values: NDArray) -> NDArray:
        errors = start.changed(values, distance).pixels(matches.points) - matches.places
        return np.concatenate([errors.ravel() / noise, 3 * PRIOR * values])

    return start.changed(least_squares(residuals, np.zeros(len(PRIOR)), loss="soft_l1", max_nfev=15).x, distance)


def guesses(region: Region, size: tuple[int, int]) -> Iterator[tuple[Projection, Matches]]:
    """Cameras for a region of a picture of this (width, height), each with the matches that agree with it."""
    low, high = region.agreeing.places.min(0), region.agreeing.places.max(0)
    tolerance = max(TOLERANCE * float((high - low).max()), 1.5)
    spread_in_view = np.linalg.norm(region.view.project(region.agreeing.points).std(0))
    focal = float(region.view.fx * np.linalg.norm(region.agreeing.places.std(0)) / spread_in_view)
    if searched := _searched(region, size, focal, tolerance):
        yield from _settled(searched, region.nearby, tolerance)
    if len(region.agreeing.places) >= LIKELY_AGREEING:
        # Points that are nearly in one plane fit two poses, and the landmarks' own view is near the right one.
        start = Projection(region.view.matrix, np.full(2, focal), np.divide(size, 2))
        yield from _settled(adjust(start, region.agreeing, tolerance), region.nearby, tolerance)


def _settled(camera: Projection, matches: Matches, tolerance: float) -> Iterator[tuple[Projection, Matches]]:
    """Adjusted to the matches that agree with it, unless those are too few."""
    for _ in range(2):
        if (agree := camera.errors(matches) < tolerance).sum() < MIN_INLIERS:
            return
        camera = adjust(camera, matches[agree], tolerance / 4)
    if (agree := camera.errors(matches) < tolerance).sum() >= MIN_INLIERS:
        yield camera, matches[agree]


def _searched(region: Region, size: tuple[int, int], focal: float, tolerance: float) -> Projection | None:
    """By RANSAC, for each of a few lenses."""
    low, high = region.agreeing.places.min(0), region.agreeing.places.max(0)
    best: Projection | None = None
    needed, nearby = float(MIN_INLIERS), region.nearby
    # The plainest come first, and a later one must do clearly better.
    for stretch, principal, zoom in itertools.product(STRETCHES, (np.divide(size, 2), (low + high) / 2), ZOOMS):
        lens = Projection(np.eye(3, 4), zoom * focal * np.array([stretch, 1 / stretch]) ** 0.5, principal)
        posed = _solve_pose(lens, nearby, tolerance)
        if posed and (inliers := (posed.errors(nearby) < tolerance).sum()) >= needed:
            best, needed = posed, 1.1 * inliers + 1
    return best


def _solve_pose(lens: Projection, matches: Matches, tolerance: float) -> Projection | None:
    (fx, fy), (cx, cy) = lens.focal, lens.principal
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    options = {"iterationsCount": 150, "reprojectionError": tolerance, "flags": cv2.SOLVEPNP_AP3P}
    solved, turn, shift, _ = cv2.solvePnPRansac(matches.points, matches.places, matrix, None, **options)
    if not (solved and np.isfinite([turn, shift]).all()):
        return None
    to_world = cv2.Rodrigues(turn)[0].T
    return replace(lens, pose=np.column_stack([to_world * (1, -1, -1), -to_world @ shift]))
