"""Training rays, made in large blocks and kept on the device.

The photos stay in host memory at five bytes a pixel, so they can outgrow the GPU, and a step costs the same
however many there are.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
import psutil
import torch
from jaxtyping import Float
from nerfstudio.cameras.cameras import CameraType
from torch import Tensor

from iwnerf_ns.errors import InputError
from iwnerf_ns.plugin.data.dataset import PhotoDataset

MAX_PIXELS = 6 * 10**9
BYTES_PER_PIXEL = 5
EMPTY_ODDS = 8
"""Out of 255: how often a pixel far from anything opaque is drawn. Those are learned at once."""


class Batch(NamedTuple):
    origins: Float[Tensor, "rays 3"]
    directions: Float[Tensor, "rays 3"]
    target: Float[Tensor, "rays 3"]
    """The photo over `background`."""
    background: Float[Tensor, "rays 3"]
    alpha: Float[Tensor, "rays 1"]
    camera: Float[Tensor, "rays 1"]

    @classmethod
    def unpack(cls, rows: Float[Tensor, "rays 14"]) -> "Batch":
        return cls(*rows.split([3, 3, 3, 3, 1, 1], -1))


class RaySource:
    def __init__(self, dataset: PhotoDataset, device: torch.device | str) -> None:
        self._dataset = dataset
        self._device = torch.device(device)
        self._cameras = dataset.cameras.to(device)
        self._widths = dataset.cameras.width.flatten()
        counts = self._widths * dataset.cameras.height.flatten()
        self._starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        if (total := int(self._starts[-1])) > MAX_PIXELS:
            raise InputError(
                f"the photos have {total:,} pixels and the limit is {MAX_PIXELS:,}; use --downscale-factor"
            )
        if (needed := BYTES_PER_PIXEL * total) > (free := psutil.virtual_memory().available):
            raise InputError(
                f"the photos need {needed / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is free; "
                "end the command with auto-data --downscale-factor N"
            )
        self._rgba = np.empty((total, 4), np.uint8)
        self._odds = np.empty(total, np.uint8)
        self._backdrops = torch.full((len(dataset), 3), math.nan)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            self._acceptance = sum(pool.map(self._load, range(len(dataset)))) / (255 * total)
        if self._acceptance == 0:
            raise InputError(f"the masks hide every pixel, as {dataset.files[0].mask} does; white marks what to keep")
        self._backdrops = self._backdrops.to(device)
        self._block = torch.empty(0, 14, device=device)

    def _load(self, index: int) -> int:
        pixels, here = self._dataset.get_numpy_image(index), slice(*self._starts[index : index + 2].tolist())
        odds = np.full(pixels.shape[:2], 255, np.uint8)
        if pixels.shape[-1] == 4:
            odds[cv2.dilate(pixels[..., 3], np.ones((7, 7), np.uint8)) == 0] = EMPTY_ODDS
        else:
            if self._dataset.metadata["space"].kind == "bounded":
                # An object already flattened onto a backdrop: a random one would turn that backdrop into a wall.
                self._backdrops[index] = torch.tensor(np.median(pixels[[0, -1]], (0, 1)) / 255)
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
        if (mask := self._dataset.get_mask(index)) is not None:
            odds *= mask
        if self._dataset.cameras.camera_type[index] == CameraType.EQUIRECTANGULAR.value:
            odds[:] = odds * np.sin(np.pi * (np.arange(len(odds)) + 0.5) / len(odds))[:, None]
        self._rgba[here], self._odds[here] = pixels.reshape(-1, 4), odds.ravel()
        return int(odds.sum(dtype=np.int64))

    def _draw_pixels(self, count: int) -> Tensor:
        odds, kept = torch.from_numpy(self._odds), torch.empty(0, dtype=torch.long)
        while len(kept) < count:
            # Drawn as doubles: on the CPU, torch.randint has only 32 bits and favours the low end of a large range.
            tried = (
                torch.rand(min(int(1.05 * count / self._acceptance), 2**23), dtype=torch.float64) * len(odds)
            ).long()
            kept = torch.cat([kept, tried[torch.randint(255, tried.shape) < odds[tried]]])
        return kept[:count]

    def _make_block(self, count: int) -> Tensor:
        pixels = self._draw_pixels(count)
        camera = torch.searchsorted(self._starts, pixels, right=True) - 1
        inside, width = pixels - self._starts[camera], self._widths[camera]
        coordinates = (torch.stack([inside // width, inside % width], -1) + 0.5).to(self._device)
        color, alpha = (torch.from_numpy(self._rgba)[pixels].to(self._device) / 255).split(3, -1)
        camera = camera.to(self._device)[:, None]
        rays = self._cameras.generate_rays(camera_indices=camera, coords=coordinates)
        backdrop = self._backdrops[camera[:, 0]]
        background = torch.where(backdrop.isnan(), torch.rand_like(color), backdrop)
        return torch.cat([rays.origins, rays.directions, background.lerp(color, alpha), background, alpha, camera], -1)

    def next(self, count: int) -> Float[Tensor, "rays 14"]:
        """`count` random rays, packed as `Batch.unpack` expects."""
        if len(self._block) < count:
            self._block = self._make_block(max(count, 2**18 if self._device.type == "cuda" else 2**15))
        rows, self._block = self._block[:count], self._block[count:]
        return rows
