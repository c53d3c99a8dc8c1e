"""A suspect's points, read against the master's colours at the same places. No picture takes part.

Each point is weighted by how well the master explains its neighbourhood. Each lattice then reads its own octave of what
is left, and a crowd of points at one node counts for little more than a few.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.color.lattice import Interpolation, interpolation
from iwnerf_ns.color.pattern import Lattices, Pattern
from iwnerf_ns.color.residual import in_levels
from iwnerf_ns.color.trace import Trace

FITTED_POINTS = 50_000
NOISE_FLOOR, WORST_ERROR = 1.0, 30.0
"""In 8-bit levels."""
SHARED_ERROR = 0.3
"""The share of a node's error that more points would not average away."""


@dataclass(frozen=True)
class PointReading:
    trace: Trace
    points: NDArray[np.float32]
    luma: NDArray[np.float32]
    """The suspect's less the master's, at some of the points."""

    @classmethod
    def of(cls, points: NDArray, suspect: NDArray, master: NDArray, lattices: Lattices) -> "PointReading":
        """
        Args:
            points: In the unit cube, (n, 3).
            suspect: RGB at each, (n, 3).
            master: The same of the master.
            lattices: The pattern's.
        """
        cells = [*(lattice.cell for lattice in lattices), 2 * lattices[-1].cell]
        octaves = [interpolation(points, cell) for cell in cells]
        rest = _unexplained(in_levels(suspect.clip(0, 1)), in_levels(master.clip(0, 1)), octaves[0])
        errors = np.square(rest - _local_mean(octaves[2 % len(cells)], rest, prior=0.5))
        variance = _local_mean(octaves[0], errors.clip(0, WORST_ERROR**2))
        weight = 1 / (variance + errors / 3 + NOISE_FLOOR**2)
        values = []
        for own, coarser in itertools.pairwise(octaves):
            band = rest - _local_mean(coarser, rest, weight, prior=0.02)
            power = _local_mean(coarser, np.square(_local_mean(own, band, weight, prior=0.02)))
            power += np.median(power[_some(len(power))], 0) / 2
            crowding = 1 + SHARED_ERROR * power * _local_sum(own, weight)
            values.append((own.weights.T @ (weight * band / crowding)).astype(np.float64))
        trace = Trace([octave.nodes for octave in octaves[:-1]], values)
        return cls(trace, points[_some(len(rest))], rest[_some(len(rest)), 0].clip(-WORST_ERROR, WORST_ERROR))

    def amplitude(self, pattern: Pattern) -> float:
        """The least-squares multiple of `pattern` in these points, in RGB from 0 to 1."""
        own = in_levels(pattern.offsets(self.points))[:, 0]
        return float(self.luma @ own / (own @ own))


def _some(count: int) -> slice:
    return slice(None, None, 1 + count // FITTED_POINTS)


def _local_sum(lattice: Interpolation, values: NDArray) -> NDArray:
    """At each point, over the points within about a cell of it."""
    return lattice.weights @ (lattice.weights.T @ values)


def _local_mean(lattice: Interpolation, values: NDArray, weight: NDArray | None = None, prior: float = 0.0) -> NDArray:
    """`prior` draws it towards 0 where points are few, or one that is alone would be its own mean."""
    weight = np.ones((len(values), 1), np.float32) if weight is None else weight
    return _local_sum(lattice, weight * values) / (_local_sum(lattice, weight) + np.float32(prior + 1e-12))


def _unexplained(suspect: NDArray, master: NDArray, finest: Interpolation) -> NDArray[np.float32]:
    """What is left by the closest blurred and graded copy of `master`, fitted by reweighted least squares."""
    luma = master[:, :1] / 255
    terms = np.hstack([master, _local_mean(finest, master), master * luma, 255 * luma**3, np.ones_like(luma)])
    inputs, wanted = (values[_some(len(terms))].astype(np.float64) for values in (terms, suspect - master))
    trust = np.ones((len(inputs), 1))
    for _ in range(3):
        mixture = np.linalg.lstsq(inputs * trust, wanted * trust, rcond=1e-8)[0]
        errors = np.square(wanted - inputs @ mixture)[:, :1]
        trust = 1 / (1 + errors / (4 * np.median(errors) + NOISE_FLOOR**2))
    return suspect - master - terms @ mixture.astype(np.float32)
