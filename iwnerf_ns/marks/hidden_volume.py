"""Rendering and fitting the watermark network as a radiance field."""

import itertools
from collections.abc import Callable

import numpy as np
import torch
from scipy.ndimage import maximum_filter
from torch import Tensor
from torch.nn.functional import max_pool3d

from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.field.architecture import Space
from iwnerf_ns.field.scene import Volume
from iwnerf_ns.geometry.camera import View
from iwnerf_ns.marks.media import Function, Objective

CELLS = 64
UNITS = 150.0
"""The unit cube's width in the network's coordinates."""
BAKE_EVERY = 100


class HiddenVolume(Volume):
    """Samples are placed by a grid baked from the network's own density, so nothing but the block is needed."""

    baked: Tensor

    def __init__(self, space: Space) -> None:
        super().__init__(space, proposal_samples=96, samples=24)
        self.register_buffer("baked", torch.zeros(CELLS, CELLS, CELLS))
        self.function: Function = lambda points: points

    @classmethod
    def of_extracted(cls, space: Space, function: Function) -> "HiddenVolume":
        """From a network that runs on numpy arrays."""
        volume = cls(space).eval()
        volume.function = lambda points: torch.from_numpy(function(points.cpu().numpy())).to(points.device)
        volume.bake()
        return volume

    @torch.no_grad()
    def bake(self) -> None:
        """Fill the proposal's grid from the network's density."""
        axis = (torch.arange(CELLS, device=self.baked.device) + 0.5) / CELLS
        centres = torch.cartesian_prod(axis, axis, axis).view(CELLS, 1, -1, 3)
        density = torch.cat([self.query(layer)[0][..., 0] for layer in centres])
        # Widened, so that thin parts between the cells' centres are found; capped, so that a ray which
        # only grazes the widened part still samples what lies behind.
        self.baked = max_pool3d(density.view(1, CELLS, CELLS, CELLS), 3, 1, 1)[0].clamp(max=2.3)

    def propose(self, points: Tensor) -> Tensor:
        return self.baked[(points * CELLS).long().clamp(0, CELLS - 1).unbind(-1)]

    def query(self, points: Tensor) -> tuple[Tensor, None]:
        outputs = self.function(points.flatten(0, 1) * UNITS).view(*points.shape[:2], 4)
        return 4 * (outputs - 0.5), None


def scene_objective(space: Space, photos: list[tuple[View, Pixels]], device: str) -> Objective:
    """The photometric error on random rays, most of them on or near the object."""
    rows, generator = [], np.random.default_rng(0)
    for view, pixels in photos:
        rgba = np.dstack([pixels, np.full(pixels.shape[:2], 255)])[..., :4] / 255
        keep = maximum_filter(rgba[..., 3] > 0, 7) | (generator.random(pixels.shape[:2]) < 0.1)
        directions = view.directions(view.pixel_grid()[keep])
        origins = np.broadcast_to(view.matrix[:, 3], directions.shape)
        rows.append(np.hstack([origins, directions, rgba[keep]], dtype=np.float32))
    rays = torch.tensor(np.concatenate(rows), device=device)
    volume, steps = HiddenVolume(space).to(device), itertools.count(1)

    def errors(copies: Callable[[int], Function]) -> Tensor:
        if next(steps) % BAKE_EVERY == 0:
            volume.function = copies(1)
            volume.bake()
        volume.function = copies(1)
        chosen = torch.randint(len(rays), (512 if device == "cpu" else 4096,), device=device)
        origins, directions, color, alpha = rays[chosen].split([3, 3, 3, 1], -1)
        background = torch.rand_like(color)
        return (volume(origins, directions)[0].over(background) - background.lerp(color, alpha)).square().mean()

    return errors
