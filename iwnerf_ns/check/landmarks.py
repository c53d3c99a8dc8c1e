"""A first guess at a picture's camera, from SIFT features matched against the owner's renders."""

import cv2
import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture import pictures
from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.field.camera import View
from iwnerf_ns.field.shots import Shot
from iwnerf_ns.marks.record import LANDMARK

VIEWS = 24
AREA = 512 * 512
MIN_INLIERS = 8
FOCAL_LENGTHS = (0.5, 0.75, 1.1, 1.6, 2.4, 3.6)
"""Tried in turn, as multiples of the picture's longer side."""


def _features(pixels: Pixels, count: int, mask: NDArray | None = None) -> tuple[NDArray, NDArray]:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    keypoints, descriptors = cv2.SIFT.create(count, contrastThreshold=0.015).detectAndCompute(grey, mask)
    places = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2) + 0.5
    return places, np.zeros((0, 128)) if descriptors is None else descriptors


def find_landmarks(shots: list[Shot]) -> NDArray:
    found = []
    for number, shot in enumerate(shots):
        places, descriptors = _features(shot.pixels, 1200, shot.opaque.astype(np.uint8))
        landmarks = np.zeros(len(places), LANDMARK)
        landmarks["view"], landmarks["descriptor"] = number, descriptors
        landmarks["point"] = shot.points()[places[:, 1].astype(int), places[:, 0].astype(int)]
        found.append(landmarks)
    return np.concatenate(found)


def _root(descriptors: NDArray) -> NDArray[np.float32]:
    """RootSIFT: unit vectors whose dot product is the Hellinger kernel."""
    values = descriptors.astype(np.float32)
    return np.sqrt(values / values.sum(1, keepdims=True).clip(1))


class Query:
    """A picture's features, found once and matched against any number of records."""

    def __init__(self, pixels: Pixels) -> None:
        self.height, self.width = pixels.shape[:2]
        size = pictures.size_within(self.width, self.height, 3 * AREA)
        places, descriptors = _features(pictures.resize(pixels, size), 2000)
        self._scale = self.width / size[0]
        self._places, self._descriptors = places * self._scale, _root(descriptors)

    def _match(self, landmarks: NDArray) -> tuple[NDArray, NDArray]:
        """Pixels and scene points that pass the ratio test, from the three views with the most."""
        by_view = [(np.zeros((0, 2)), np.zeros((0, 3)))]
        for view in np.unique(landmarks["view"]) if len(self._places) else ():
            here = landmarks[landmarks["view"] == view]
            similarity, rows = self._descriptors @ _root(here["descriptor"]).T, np.arange(len(self._places))
            nearest = similarity.argmax(1)
            best = similarity[rows, nearest]
            similarity[rows, nearest] = 0
            distinct = np.flatnonzero(1 - best < 0.8**2 * (1 - similarity.max(1)))
            # One match for each landmark, or a repeated texture would outvote the rest.
            distinct = distinct[np.unique(nearest[distinct], return_index=True)[1]]
            by_view.append((self._places[distinct], here["point"][nearest[distinct]]))
        places, points = zip(*sorted(by_view, key=lambda pair: -len(pair[0]))[:3], strict=True)
        return np.concatenate(places), np.concatenate(points).astype(float)

    def guess(self, landmarks: NDArray, focal: float | None) -> tuple[View, NDArray, NDArray] | None:
        """A camera by RANSAC over several focal lengths, with the pixels and points that agree with it."""
        places, points = self._match(landmarks)
        best = None
        lengths = [focal] if focal else [factor * max(self.width, self.height) for factor in FOCAL_LENGTHS]
        for length in lengths if len(places) >= MIN_INLIERS else ():
            matrix = np.array([[length, 0, self.width / 2], [0, length, self.height / 2], [0, 0, 1]])
            solved, turn, shift, inliers = cv2.solvePnPRansac(
                points,
                places,
                matrix,
                None,
                iterationsCount=500,
                reprojectionError=4 * self._scale,
                flags=cv2.SOLVEPNP_AP3P,
            )
            needed = len(best[1]) + 1 if best else MIN_INLIERS
            if solved and inliers is not None and len(inliers) >= needed and np.isfinite([turn, shift]).all():
                to_world = cv2.Rodrigues(turn)[0].T
                pose = np.column_stack([to_world * (1, -1, -1), -to_world @ shift])
                view = View((), length, length, self.width / 2, self.height / 2, self.width, self.height).posed(pose)
                best = view, places[inliers[:, 0]], points[inliers[:, 0]]
        return best
