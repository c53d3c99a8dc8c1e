"""The map from one frame to another, and finding it from matched points."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from skimage.measure import ransac
from skimage.transform import SimilarityTransform, estimate_transform

from iwnerf_ns.geometry.camera import View, move

MIRROR = np.diag([-1.0, 1.0, 1.0])
MIN_INLIERS = 6
TRIALS = 300


@dataclass(frozen=True, eq=False)
class Similarity:
    """x -> scale * turn x + shift. `turn` is a rotation, or a rotation and a mirror."""

    turn: NDArray = field(default_factory=lambda: np.eye(3))
    scale: float = 1.0
    shift: NDArray = field(default_factory=lambda: np.zeros(3))

    def __call__(self, points: NDArray) -> NDArray:
        return points @ (self.scale * self.turn).T + self.shift

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.turn) < 0)

    def inverse(self) -> "Similarity":
        return Similarity(self.turn.T, 1 / self.scale, -self.turn.T @ self.shift / self.scale)

    def after(self, first: "Similarity") -> "Similarity":
        return Similarity(self.turn @ first.turn, self.scale * first.scale, self(first.shift))

    def view(self, view: View) -> View:
        """The camera that sees the mapped scene as `view` sees the original."""
        return view.posed(move(view.matrix, self.turn, self.scale, self.shift))


def fit(source: NDArray, target: NDArray, mirrored: bool) -> Similarity:
    """The least-squares similarity between matched points, both (n, 3)."""
    flip = MIRROR if mirrored else np.eye(3)
    matrix = estimate_transform("similarity", source.astype(float) @ flip, target.astype(float)).params
    scale = float(np.linalg.norm(matrix[0, :3]))
    return Similarity(matrix[:3, :3] @ flip / scale, scale, matrix[:3, 3])


def fit_among_outliers(source: NDArray, target: NDArray, tolerance: float) -> list[Similarity]:
    """By RANSAC, with and without a mirror. The one that more matches agree with comes first; a flat thing fits both.

    Args:
        source: Points in one frame, (n, 3).
        target: Their supposed matches in the other, (n, 3).
        tolerance: How far from its match a mapped point may lie, in the target's unit.
    """
    found = []
    for mirrored in (False, True) if len(source) >= MIN_INLIERS else ():
        pairs = (source.astype(float) @ (MIRROR if mirrored else np.eye(3)), target.astype(float))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of samples that fit nothing.
            options = {"max_trials": TRIALS, "stop_probability": 0.999, "rng": 0}
            inliers = ransac(pairs, SimilarityTransform, 4, tolerance, **options)[1]
        # Shrinking everything onto one spot would agree with all the matches there.
        if inliers is not None and inliers.sum() >= MIN_INLIERS and target[inliers].std(0).max() > tolerance:
            found.append((int(inliers.sum()), fit(source[inliers], target[inliers], mirrored)))
    most = max((count for count, _ in found), default=0)
    return [similarity for count, similarity in sorted(found, key=lambda each: -each[0]) if count > 0.7 * most]
