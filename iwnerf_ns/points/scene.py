"""Gaussians as a scene that can be rendered."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numba
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from iwnerf_ns.geometry.camera import View
from iwnerf_ns.geometry.shots import Shot
from iwnerf_ns.points import rasterizer
from iwnerf_ns.points.cloud import Gaussians
from iwnerf_ns.points.extent import Extent

NEAR = 0.01
"""The near plane, over the scene's radius."""
THREADS = min(numba.config.NUMBA_NUM_THREADS, 8)
CHUNK = 2**20


def _float32(values: NDArray) -> NDArray[np.float32]:
    """One kind of array, so that each kernel is compiled once."""
    return np.require(values, np.float32, ["C", "W"])


class SplatScene:
    """A `Viewable`. Its Gaussians must be finite."""

    def __init__(self, gaussians: Gaussians, extent: Extent | None = None, supersampling: int = 1) -> None:
        """With `supersampling`, each pixel is the mean of that many each way."""
        self._supersampling = supersampling
        self.gaussians, self.extent = gaussians, extent or Extent.of(gaussians.places)
        # From the centre, since float32 is too coarse for a surveyed scene's own frame.
        self._places = _float32(gaussians.places - np.array(self.extent.centre))
        self._harmonics, self._opacities = _float32(gaussians.harmonics), _float32(gaussians.opacities)
        self._axes = np.empty((len(gaussians), 3, 3), np.float32)
        for start in range(0, len(gaussians), CHUNK):
            part = gaussians[start : start + CHUNK]
            turns = Rotation.from_quat(part.unit_rotations()).as_matrix()
            self._axes[start : start + CHUNK] = turns * part.scales[:, None]

    def recolored(self, colors: NDArray) -> "SplatScene":
        other = copy.copy(self)
        other.gaussians = replace(self.gaussians, colors=colors)
        return other

    def to_cube(self, points: NDArray) -> NDArray[np.float32]:
        return self.extent.to_cube(points)

    def shoot(self, view: View, near: float = 0.0) -> Shot:
        """`near` leaves out the Gaussians whose depth is less."""
        fine = self._rasterize(view.resized(self._supersampling * view.width, self._supersampling * view.height), near)
        coarse = cv2.resize(fine[..., :4], (view.width, view.height), interpolation=cv2.INTER_AREA)
        # A mean of depths would lie between two surfaces.
        colors, light, depth = coarse[..., :3], coarse[..., 3], fine[:: self._supersampling, :: self._supersampling, 4]
        across, down = view.slopes(view.pixel_grid())
        ray_lengths = np.sqrt(1 + across**2 + down**2, dtype=np.float32)
        beyond = np.linalg.norm(view.matrix[:, 3] - self.extent.centre) + self.extent.radius
        depth = np.where(depth > 0, depth, np.float32(beyond))
        return Shot(view, (colors + light[..., None]).clip(0, 1), depth * ray_lengths, 1 - light)

    def _rasterize(self, view: View, near: float) -> NDArray[np.float32]:
        """(height, width, 5), as `rasterizer.blend` fills it."""
        eye = view.matrix[:, 3] - self.extent.centre
        to_camera = (view.matrix[:, :3] * (1, -1, -1)).T
        camera = np.ascontiguousarray(np.column_stack([to_camera, -to_camera @ eye]))
        near = max(near, NEAR * self.extent.radius)
        lens = np.array([view.fx, view.fy, view.cx, view.cy, view.width, view.height, near], float)
        footprints, depths = np.empty(len(self._places), rasterizer.FOOTPRINT), np.zeros(len(self._places), np.float32)
        colors = _float32(self.gaussians.colors)
        out = np.tile(np.array([0, 0, 0, 1, 0], np.float32), (view.height, view.width, 1))

        def project(part: slice) -> None:
            places, own = self._places[part], (footprints[part], depths[part])
            rasterizer.project((places, self._axes[part], self._opacities[part]), camera, lens, *own)
            rasterizer.paint((colors[part], self._harmonics[part], places), eye, *own)

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(project, _split(len(footprints))))
            order = _nearest_first(depths)
            ordered = footprints.take(order), depths.take(order)
            list(pool.map(lambda rows: rasterizer.blend(*ordered, rows.start, out[rows]), _split(view.height)))
        return out


def _nearest_first(depths: NDArray[np.float32]) -> NDArray[np.int64]:
    """The indices of those above 0. Positive floats sort as their bits do, and `sort` is faster than `argsort`."""
    seen = np.flatnonzero(depths)
    return np.sort(depths.view(np.int32)[seen].astype(np.int64) << 32 | seen) & 0xFFFFFFFF


def _split(count: int) -> list[slice]:
    """One part for each thread."""
    size = math.ceil(count / THREADS)
    return [slice(start, start + size) for start in range(0, count, size)]
