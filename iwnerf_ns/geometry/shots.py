"""Whole pictures of a scene, with the surface point behind each pixel."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iwnerf_ns.capture.pictures import Pixels, to_pixels
from iwnerf_ns.geometry.camera import View, spread_out

OPAQUE = 0.9
"""Pixels at least this opaque have a surface point worth using."""
PROBE_SIDE = 32
PROBE_VIEWS = 16


@dataclass(frozen=True)
class Shot:
    view: View
    colors: NDArray[np.float32]
    """RGB over `backdrop`, from 0 to 1."""
    depth: NDArray[np.float32]
    opacity: NDArray[np.float32]
    backdrop: tuple[float, ...] = (1.0, 1.0, 1.0)

    def over(self, backdrop: ArrayLike) -> "Shot":
        """The same in front of another colour."""
        color = np.broadcast_to(np.asarray(backdrop, np.float32), 3)
        change = (1 - self.opacity[..., None]) * (color - np.array(self.backdrop, np.float32))
        return replace(self, colors=self.colors + change, backdrop=tuple(color.tolist()))

    @property
    def pixels(self) -> Pixels:
        return to_pixels(self.colors)

    @property
    def opaque(self) -> NDArray[np.bool_]:
        return self.opacity > OPAQUE

    def points(self) -> NDArray[np.float64]:
        """World positions, (height, width, 3)."""
        directions, eye = self.view.directions(self.view.pixel_grid()), self.view.matrix[:, 3]
        return np.stack([eye[axis : axis + 1] + directions[..., axis] * self.depth for axis in range(3)], -1)


class Viewable(Protocol):
    """All that the colour mark needs of a scene."""

    def shoot(self, view: View) -> Shot:
        """Colour, depth and opacity from this camera."""

    def to_cube(self, points: NDArray) -> NDArray[np.float32]:
        """World points (..., 3) in the unit cube, where the pattern's lattices lie."""


class Traceable(Viewable, Protocol):
    """A scene that can follow single rays too."""

    def trace(self, eyes: NDArray, points: NDArray, reach: float | None = None) -> tuple[NDArray, NDArray]:
        """The colour along each ray from an eye through a point, and where it meets a surface. All are (n, 3).

        With `reach`, only what lies that close to the point is seen.
        """


def pixel_widths(scene: Viewable, view: View) -> NDArray:
    """The width in the unit cube of evenly spread pixels of this view. Those that show no surface are left out."""
    probe = scene.shoot(view.resized(PROBE_SIDE, PROBE_SIDE))
    beside = probe.view.directions(probe.view.pixel_grid() + np.array([PROBE_SIDE / view.width, 0]))
    neighbours = view.matrix[:, 3] + beside * probe.depth[..., None]
    return np.linalg.norm(scene.to_cube(neighbours) - scene.to_cube(probe.points()), axis=-1)[probe.opaque]


def measure(scene: Viewable, views: list[View]) -> tuple[float, float] | None:
    """The median width in the unit cube of these views' pixels, and the share that show a surface, if any do."""
    chosen = spread_out(views, PROBE_VIEWS)
    widths = np.concatenate([pixel_widths(scene, view) for view in chosen])
    size = float(np.median(widths)) if len(widths) else 0.0
    return (size, len(widths) / (len(chosen) * PROBE_SIDE**2)) if 1e-7 < size < 1 else None
