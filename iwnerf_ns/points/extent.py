"""Where most of a scene's points are."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

WITHIN_PERCENTILE = 85
MEASURED_POINTS = 200_000


@dataclass(frozen=True)
class Extent:
    """Stamped splats depend on `to_cube`."""

    centre: tuple[float, float, float]
    radius: Annotated[float, Meta(gt=0, lt=1e30)]

    @classmethod
    def of(cls, points: NDArray) -> "Extent":
        points = points[:: 1 + len(points) // MEASURED_POINTS].astype(float)
        x, y, z = (np.percentile(points, [10, 90], axis=0).mean(0)).tolist()
        return cls((x, y, z), float(np.percentile(np.linalg.norm(points - (x, y, z), axis=1), WITHIN_PERCENTILE)) or 1)

    def to_cube(self, points: NDArray) -> NDArray[np.float32]:
        """Points (..., 3) in the unit cube. Beyond the radius they are contracted, as in Mip-NeRF 360."""
        scaled = ((points - np.array(self.centre)) / self.radius).astype(np.float32)
        shrink = 1 / np.abs(scaled).max(-1, keepdims=True).clip(1)
        return np.nan_to_num(0.5 + scaled * (2 - shrink) * shrink / 4)
