"""A suspect's picture, read against the master's: everything that needs no pattern, done once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.color.pattern import Lattices, Pattern
from iwnerf_ns.color.residual import Mask, in_levels, pattern_amplitude, residual_of
from iwnerf_ns.color.trace import Trace
from iwnerf_ns.geometry.shots import Shot, Viewable


@dataclass(frozen=True)
class Reading:
    trace: Trace
    points: NDArray[np.float32]
    """Where in the unit cube each pixel's surface is, (height, width, 3)."""
    luma: NDArray[np.float32]
    """The suspect's less the master's."""
    tested: Mask

    @classmethod
    def of(
        cls, suspect: NDArray, master: Shot, scene: Viewable, lattices: Lattices, matched: Mask, inside: Mask
    ) -> "Reading":
        """`master` is a shot of `scene`. The other arguments are those of `residual_of`."""
        residual = residual_of(suspect, master.colors, master.opaque, matched, inside)
        points, tested = scene.to_cube(master.points()), residual.agrees & master.opaque
        return cls(
            Trace.of(points[tested], residual.weighted[tested], lattices), points, residual.luma, tested & matched
        )


def amplitude(readings: list[Reading], pattern: Pattern) -> float:
    """How much of `pattern` these pictures hold, as a root mean square in RGB from 0 to 1."""
    sums = [
        pattern_amplitude(each.luma, in_levels(pattern.offsets(each.points))[..., 0], each.tested) for each in readings
    ]
    shared, own = np.sum(sums, 0)
    return float(shared / own) if own > 0 else 0.0
