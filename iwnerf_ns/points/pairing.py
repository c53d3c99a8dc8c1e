"""Finding a splat's own Gaussians among a suspect's points, in any frame. It sees the two, and nothing else."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from iwnerf_ns.geometry.similarity import Similarity, fit, fit_among_outliers
from iwnerf_ns.points.cloud import Cloud, Gaussians
from iwnerf_ns.points.extent import Extent

PROBE_POINTS = 20_000
SURE, PAIRED, NEARBY = 0.3, 0.5, 0.8
"""The distance to the nearest Gaussian, over that to the next."""
MIN_SURE, MIN_SURE_SHARE = 50, 0.5
"""The share is of those nearby. Among unrelated points it is a third at most."""
ROUGH_ROUNDS, NEARBY_COUNT = 8, 24
SHAPE_MATCHES = 200
TOLERANCE = 0.01
"""Of the master's radius."""
AXIS_FLIPS = [
    np.diag(signs)[list(order)]
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1.0, -1.0), repeat=3)
]
"""The identity comes first."""


def _nearest(tree: KDTree, points: NDArray, reach: float = np.inf) -> tuple[NDArray, NDArray]:
    """Each point's nearest, and its distance over the next one's. That is 1 where two do not lie within `reach`."""
    distances, indices = tree.query(points, 2, distance_upper_bound=reach, workers=-1)
    has_two = np.isfinite(distances[:, 1]) & (distances[:, 1] > 0)
    return indices[:, 0], np.divide(distances[:, 0], distances[:, 1], out=np.ones(len(points)), where=has_two)


def _signatures(gaussians: Gaussians, with_colors: bool) -> NDArray:
    """What no change of frame alters, each in about the steps that compact formats keep."""
    logs = np.log(gaussians.scales.clip(1e-30))
    proportions = (logs - logs.max(1, keepdims=True)).clip(-6)
    colors = [128 * gaussians.colors.clip(0, 1)] if with_colors else []
    return np.column_stack([16 * proportions, 255 * gaussians.opacities, *colors])


class Pairing:
    def __init__(self, master: Gaussians, extent: Extent) -> None:
        self._master, self._tolerance = master, TOLERANCE * extent.radius
        self._tree = KDTree(master.places, balanced_tree=False)

    def guesses(self, suspect: Cloud) -> Iterator[Similarity]:
        """The frame as it is, with its axes exchanged, and from Gaussians that have the same shape."""
        few = suspect.sample(PROBE_POINTS)
        ratios = [self._ratios(few.sample(PROBE_POINTS // 10).places @ flip.T)[1] for flip in AXIS_FLIPS]
        yield Similarity(AXIS_FLIPS[int(np.argmax([(each < SURE).sum() for each in ratios]))])
        if not isinstance(few, Gaussians):
            return
        for with_colors in (True, False):
            tree = KDTree(_signatures(self._master, with_colors), balanced_tree=False)
            alike, ratio = _nearest(tree, _signatures(few, with_colors))
            surest = np.argsort(ratio, kind="stable")[:SHAPE_MATCHES]
            yield from fit_among_outliers(few.places[surest], self._master.places[alike[surest]], self._tolerance)

    def _ratios(self, points: NDArray) -> tuple[NDArray, NDArray]:
        return _nearest(self._tree, points, 10 * self._tolerance)

    def refined(self, suspect: Cloud, guess: Similarity) -> Similarity | None:
        """By iterating closest points. None unless the suspect's then fall on the master's own."""
        if settled := self._settled(suspect, guess):
            return settled
        few = suspect.sample(PROBE_POINTS // 10)
        # Further off than the Gaussians are apart, the nearest is seldom the right one. Its colour tells.
        for _ in range(ROUGH_ROUNDS):
            distances, nearby = self._tree.query(
                guess(few.places), NEARBY_COUNT, distance_upper_bound=10 * self._tolerance
            )
            if (within := np.isfinite(distances).all(1)).sum() < MIN_SURE:
                return None
            unlike = np.square(self._master.colors[nearby[within]] - few.colors[within, None]).sum(-1)
            alike = np.take_along_axis(nearby[within], unlike.argmin(1)[:, None], 1)[:, 0]
            guess = fit(few.places[within], self._master.places[alike], guess.is_mirrored)
        return self._settled(suspect, guess)

    def _settled(self, suspect: Cloud, guess: Similarity) -> Similarity | None:
        few = suspect.sample(PROBE_POINTS).places
        for _ in range(4):
            nearest, ratio = self._ratios(guess(few))
            if (paired := ratio < PAIRED).sum() < MIN_SURE:
                return None
            guess = fit(few[paired], self._master.places[nearest[paired]], guess.is_mirrored)
        return guess if (ratio < SURE).sum() >= max(MIN_SURE, MIN_SURE_SHARE * (ratio < NEARBY).sum()) else None

    def pairs(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Which of these points, in the master's frame, are Gaussians of the master's, and which Gaussians."""
        nearest, ratio = self._ratios(points)
        return np.flatnonzero(ratio < PAIRED), nearest[ratio < PAIRED]
