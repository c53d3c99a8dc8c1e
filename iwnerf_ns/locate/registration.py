"""Finding a scene in a 3D file, in any frame: the file's renders are searched as pictures are, and matched in depth."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from iwnerf_ns.capture.pictures import size_within
from iwnerf_ns.geometry.camera import View, spread_out
from iwnerf_ns.geometry.shots import Shot, Viewable, pixel_widths
from iwnerf_ns.geometry.similarity import Similarity, fit_among_outliers
from iwnerf_ns.locate.features import RENDER, Features
from iwnerf_ns.locate.landmarks import Landmarks
from iwnerf_ns.locate.overlay import MAX_SIDE
from iwnerf_ns.locate.search import Index

TOLERANCE = 0.04
"""Of a matched region's size."""
MIN_AGREEING = 8
REACH = 0.02
"""A landmark is covered by a point within this share of its distance from its camera."""
MIN_COVERED = 12
MARGIN = 0.15
OVERSAMPLING = 1.25


@dataclass(frozen=True)
class Render:
    """Of a suspect, in its own frame."""

    points: NDArray
    features: Features

    @classmethod
    def of(cls, shot: Shot) -> "Render":
        return cls(shot.points(), Features.of(shot.pixels, RENDER, shot.opacity > 0.5))


def guesses(renders: Iterable[Render], index: Index) -> Iterator[Similarity]:
    """Maps from the suspect's frame to the scene's. Any may be wrong."""
    for render in renders:
        # Seen from behind, a surface of points is its own mirror image.
        mirrored = render.points[:, ::-1], render.features.mirrored(render.points.shape[1])
        for points, features in ((render.points, render.features), mirrored):
            for region in index.regions(features)[:1]:
                if len(region.agreeing.places) >= MIN_AGREEING:
                    columns, rows = region.agreeing.places.astype(int).T
                    size = float(np.linalg.norm(np.ptp(region.agreeing.points, axis=0)))
                    yield from fit_among_outliers(points[rows, columns], region.agreeing.points, TOLERANCE * size)


def near_landmarks(landmarks: Landmarks, places: NDArray, guess: Similarity) -> NDArray[np.bool_]:
    """Which of the suspect's points `guess` puts where the scene has detail. Other things in the file seldom are."""
    points = landmarks.table["point"].astype(float)
    if not len(points):
        return np.zeros(len(places), bool)
    cameras = np.array([view.matrix[:, 3] for view in landmarks.views])[landmarks.table["view"]]
    reaches = REACH * np.linalg.norm(points - cameras, axis=1)
    gaps, nearest = KDTree(points).query(guess(places), distance_upper_bound=np.percentile(reaches, 95), workers=-1)
    return gaps < reaches.take(nearest, mode="clip")


@dataclass(frozen=True)
class Covered:
    """One of the landmarks' views, and those of its landmarks at which the suspect has points."""

    view: View
    landmarks: NDArray

    @property
    def nearest(self) -> float:
        """The depth of the closest."""
        return float(((self.view.matrix[:, 3] - self.landmarks) @ self.view.matrix[:, 2]).min())

    def framed(self, scene: Viewable, pixel: float) -> View:
        """Cropped to them, with pixels a little finer than `pixel` in the unit cube."""
        places, size = self.view.project(self.landmarks), (self.view.width, self.view.height)
        margin = MARGIN * np.ptp(places, axis=0).max() + 2
        low, high = ((places.min(0) - margin).clip(0, size), (places.max(0) + margin).clip(0, size))
        view = self.view.cropped(*low.astype(int).tolist(), *np.ceil(high - low).astype(int).clip(1).tolist())
        zoom = OVERSAMPLING * np.median(widths) / pixel if len(widths := pixel_widths(scene, view)) else 1.0
        zoomed = (max(1, round(min(zoom, 8) * side)) for side in (view.width, view.height))
        return view.resized(*size_within(next(zoomed), next(zoomed), 1.5 * MAX_SIDE**2))


def covered_views(landmarks: Landmarks, places: KDTree, guess: Similarity, count: int) -> list[Covered]:
    """Up to `count` views that show much of the suspect, the best first and then the most different.

    Args:
        landmarks: The scene's.
        places: The suspect's points, in its own frame.
        guess: From that frame to the scene's.
        count: The most that are wanted.
    """
    covered = {}
    for number, view in enumerate(landmarks.views):
        points = landmarks.table["point"][landmarks.table["view"] == number].astype(float)
        if len(points) >= MIN_COVERED:
            reach = REACH * np.median(np.linalg.norm(points - view.matrix[:, 3], axis=1)) / guess.scale
            covered[view] = points[places.query(guess.inverse()(points), distance_upper_bound=reach)[0] < reach]
    most = max(map(len, covered.values()), default=0)
    good = [view for view, points in covered.items() if len(points) >= max(most / 2, MIN_COVERED)]
    if not good:
        return []
    views = dict.fromkeys([max(good, key=lambda view: len(covered[view])), *spread_out(good, count)])
    return [Covered(view, covered[view]) for view in views][:count]
