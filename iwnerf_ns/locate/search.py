"""The cheap search: where a picture's features agree with a scene's landmarks. Nothing is rendered."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.geometry.camera import View
from iwnerf_ns.locate.features import Features, root_sift
from iwnerf_ns.locate.landmarks import Landmarks

NEIGHBOURS = 6
DIMENSIONS = 48
"""Descriptors are searched in this many principal components."""
RATIO = 0.85
"""A match must be this much closer than the nearest landmark somewhere else (Lowe 2004)."""
MAX_DISTANCE = 0.35
"""Between descriptors of unit length."""
SAME_PLACE = 0.015
"""Landmarks closer than this share of their distance from the camera are one point, seen in several views."""
VIEWS_TRIED = 3
TOLERANCE = 0.04
"""Of the extent of a view's landmarks. An affine map only roughly follows a change of viewpoint."""
MAX_STRETCH = 2.5
MIN_AGREEING, SURELY_AGREEING = 6, 50
LIKELY_AGREEING = 15
"""Chance seldom gives this many."""
MIN_SHARE = 0.15
"""Below the sure count, this share of a region's matches must agree. In a rich picture, some always do."""
MAX_REGIONS = 4
"""In one picture, such as a collage."""
KD_TREES = {"algorithm": 1, "trees": 2}


@dataclass(frozen=True)
class Matches:
    places: NDArray[np.float64]
    """In the picture, (n, 2)."""
    points: NDArray[np.float64]
    """In the world, (n, 3)."""

    def __getitem__(self, chosen: NDArray) -> "Matches":
        return Matches(self.places[chosen], self.points[chosen])


@dataclass(frozen=True)
class Region:
    """A part of a picture that seems to show the scene."""

    agreeing: Matches
    """Those that one affine map takes to one of the landmarks' views."""
    nearby: Matches
    """All in and around it, right or wrong."""
    view: View
    """That view."""


class Index:
    """One scene's landmarks, ready to be searched."""

    def __init__(self, landmarks: Landmarks) -> None:
        self._views, self._view_of = landmarks.views, landmarks.table["view"].astype(int)
        self._points = landmarks.table["point"].astype(np.float64)
        self._tree: Any = None
        if len(self._points) < 2 * NEIGHBOURS:
            return
        cameras = np.array([view.matrix[:, 3] for view in self._views])
        self._reach = SAME_PLACE * np.linalg.norm(self._points - cameras[self._view_of], axis=1)
        self._extents = {
            number: float(np.ptp(self._views[number].project(self._points[self._view_of == number]), axis=0).max())
            for number in np.unique(self._view_of).tolist()
        }
        descriptors = root_sift(landmarks.table["descriptor"])
        self._axes = np.linalg.eigh(np.cov(descriptors.T))[1][:, -DIMENSIONS:].astype(np.float32)
        self._reduced = descriptors @ self._axes
        # The trees are random. Seeded, a check gives the same result every time.
        cv2.setRNGSeed(0)
        self._tree = cv2.flann.Index(self._reduced, KD_TREES)

    def regions(self, features: Features) -> list[Region]:
        """The best first."""
        if self._tree is None or len(features.places) < MIN_AGREEING:
            return []
        matches, votes = self._match(features)
        regions: list[Region] = []
        while len(regions) < MAX_REGIONS and len(votes) >= MIN_AGREEING:
            views = np.argsort(-np.bincount(votes[votes >= 0]), kind="stable")[:VIEWS_TRIED].tolist()
            candidates = [(self._agreeing(matches, view), view) for view in views if view in self._extents]
            agreeing, view = max(candidates, key=lambda candidate: len(candidate[0]))
            if len(agreeing) < MIN_AGREEING:
                break
            low, high = matches.places[agreeing].min(0), matches.places[agreeing].max(0)
            outside = np.maximum(low - matches.places, matches.places - high).max(1) / (high - low).max()
            if len(agreeing) < min(MIN_SHARE * (outside <= 0).sum(), SURELY_AGREEING):
                break
            regions.append(Region(matches[agreeing], matches[outside < 0.5], self._views[view]))
            matches, votes = matches[outside > 0.1], votes[outside > 0.1]
        return regions

    def _match(self, features: Features) -> tuple[Matches, NDArray]:
        """Also, for each match, the views in which its point was found, padded with -1."""
        checks = int(np.clip(60_000 / len(features.places), 24, 256))
        queries = root_sift(features.descriptors) @ self._axes
        nearest, squared_distances = self._tree.knnSearch(queries, NEIGHBOURS, params={"checks": checks})
        gaps = np.linalg.norm(self._points[nearest] - self._points[nearest[:, :1]], axis=-1)
        same_point = gaps <= self._reach[nearest[:, :1]]
        rival = np.where(same_point, np.inf, squared_distances).min(1)
        chosen = np.flatnonzero(squared_distances[:, 0] < np.minimum(RATIO**2 * rival, MAX_DISTANCE**2))
        # Only the closest match for each landmark, since a repeated texture, such as text, matches one many times.
        chosen = chosen[np.argsort(squared_distances[chosen, 0], kind="stable")]
        chosen = chosen[np.unique(nearest[chosen, 0], return_index=True)[1]]
        # SIFT gives one place several orientations, which would count as several matches.
        chosen = chosen[np.unique(features.places[chosen], axis=0, return_index=True)[1]]
        votes = np.where(same_point, self._view_of[nearest], -1)[chosen]
        return Matches(features.places[chosen], self._points[nearest[chosen, 0]]), votes

    def _agreeing(self, matches: Matches, view: int) -> NDArray[np.intp]:
        in_view, tolerance = self._views[view].project(matches.points), TOLERANCE * self._extents[view]
        best = np.zeros(0, np.intp)
        # A similarity needs two matches to find, and so stands more wrong ones. An affine map follows a stretch.
        for estimate in (cv2.estimateAffinePartial2D, cv2.estimateAffine2D):
            affine, inliers = estimate(matches.places, in_view, ransacReprojThreshold=tolerance, maxIters=300)
            if affine is None or not np.isfinite(affine).all():
                continue
            linear, agreeing = affine[:, :2], np.flatnonzero(inliers)
            # One match for each spot of the scene.
            agreeing = agreeing[np.unique((2 * in_view[agreeing] // tolerance), axis=0, return_index=True)[1]]
            if np.linalg.det(linear) > 0 and np.linalg.cond(linear) < MAX_STRETCH and len(agreeing) > len(best):
                best = agreeing
        return best
