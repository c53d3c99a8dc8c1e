"""Whole pictures of a scene, with the surface point behind each pixel."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from iwnerf_ns.capture.pictures import Pixels, to_pixels
from iwnerf_ns.field.camera import View, spread_out
from iwnerf_ns.field.scene import Rendering, Volume

OPAQUE = 0.9
"""Pixels at least this opaque have a surface point worth using."""


@dataclass(frozen=True)
class Shot:
    view: View
    pixels: Pixels
    """RGB over white."""
    depth: NDArray[np.float32]
    opacity: NDArray[np.float32]

    @property
    def opaque(self) -> NDArray[np.bool_]:
        return self.opacity > OPAQUE

    def points(self) -> NDArray[np.float64]:
        """World positions, (height, width, 3)."""
        return self.view.matrix[:, 3] + self.view.directions(self.view.pixel_grid()) * self.depth[..., None]


def _cast(scene: Volume, view: View, pixels: NDArray) -> tuple[torch.Tensor, torch.Tensor]:
    directions = torch.from_numpy(view.directions(pixels)).view(-1, 3).to(scene.warp.corner.device)
    return directions.new_tensor(view.matrix[:, 3]).expand_as(directions), directions


def shoot(scene: Volume, view: View) -> Shot:
    rendering = scene.render(*_cast(scene, view, view.pixel_grid()))
    rendering = Rendering(*(part.view(view.height, view.width, -1).nan_to_num().cpu() for part in rendering))
    depth, opacity = rendering.depth[..., 0].numpy(), rendering.opacity[..., 0].numpy()
    return Shot(view, to_pixels(rendering.over(1.0).numpy()), depth, opacity)


def pixel_size(scene: Volume, views: list[View]) -> float | None:
    """The median width in the unit cube of one pixel of these views; None if they see no surface."""
    sizes = []
    for view in spread_out(views, 16):
        pixels = view.resized(32, 32).pixel_grid() * (view.width / 32, view.height / 32)
        origins, directions = _cast(scene, view, pixels)
        rendering = scene.render(origins, directions)
        here = scene.warp(origins + directions * rendering.depth)
        beside = scene.warp(origins + _cast(scene, view, pixels + np.array([1, 0]))[1] * rendering.depth)
        sizes.append((beside - here).norm(dim=-1)[rendering.opacity[:, 0] > OPAQUE])
    size = float(torch.cat(sizes).median())
    return size if 1e-7 < size < 1 else None
