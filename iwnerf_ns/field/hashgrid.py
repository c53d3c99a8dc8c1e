"""The multiresolution hash grid: one parameter layout (tinycudann's) served by several back ends."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from iwnerf_ns.errors import InputError
from iwnerf_ns.field import backend
from iwnerf_ns.field.architecture import PRIMES, GridShape
from iwnerf_ns.field.backend import Implementation

CELLS_PER_CHUNK = 2**18
"""Points times levels that the plain lookup takes at a time. Each needs about 800 bytes meanwhile."""


def level_layout(shape: GridShape) -> tuple[list[float], list[tuple[int, int, int]]]:
    """Each level's scale, and its (first entry, number of entries, resolution or 0 if hashed)."""
    scales, layout, offset = [], [], 0
    for level in range(shape.levels):
        exponent = np.float32(level) * np.log2(np.float32(shape.growth))
        scale = float(np.exp2(exponent) * np.float32(shape.min_resolution) - np.float32(1))
        resolution = math.ceil(scale) + 1
        size = min(-(-(resolution**3) // 8) * 8, 2**shape.log2_size)
        scales.append(scale)
        layout.append((offset, size, resolution if resolution**3 <= size else 0))
        offset += size
    return scales, layout


def table_shape(shape: GridShape) -> tuple[int, int]:
    """(entries of all levels, features)."""
    offset, size, _ = level_layout(shape)[1][-1]
    return offset + size, shape.features


def corner_offsets(device: torch.device) -> Int[Tensor, "8 3"]:
    """Corner c of a cell is at (c & 1, c >> 1 & 1, c >> 2)."""
    return (torch.arange(8, device=device)[:, None] >> torch.arange(3, device=device)) & 1


def enclosing_cells(positions: Float[Tensor, "*batch 3"]) -> tuple[Int[Tensor, "*batch 3"], Float[Tensor, "*batch 8"]]:
    """The lowest corner of the unit cell around each position, and the trilinear weights of its eight corners."""
    floor = positions.detach().floor()
    fraction = (positions - floor)[..., None, :]
    sides = torch.where(corner_offsets(positions.device) == 1, fraction, 1 - fraction)
    return floor.long(), sides[..., 0] * sides[..., 1] * sides[..., 2]


def lookup(
    points: Float[Tensor, "points 3"],
    table: Float[Tensor, "entries features"],
    scales: Float[Tensor, "levels"],
    layout: Int[Tensor, "levels 3"],
) -> Float[Tensor, "points levels*features"]:
    """At each level, the sum over a cell's 8 corners of trilinear weight times table row.

    Corner (i, j, k) has row i + j r + k r^2 in a level of resolution r that fits its table, and otherwise
    i ^ j PRIMES[0] ^ k PRIMES[1] in 32 bits, each modulo the level's size. The other back ends are tested against this.

    Args:
        points: In the unit cube, (points, 3).
        table: All levels' rows, (entries, features).
        scales: Cells across each level, (levels,).
        layout: From `level_layout`, (levels, 3).
    """
    cells, weights = enclosing_cells(points[:, None] * scales[:, None] + 0.5)
    i, j, k = (cells[..., None, :] + corner_offsets(points.device)).unbind(-1)
    offset, size, resolution = layout[:, :, None].unbind(1)
    hashed = (i ^ (j * PRIMES[0]) ^ (k * PRIMES[1])) & 0xFFFFFFFF
    index = torch.where(resolution > 0, i + (j + k * resolution) * resolution, hashed) % size + offset
    return (table[index] * weights[..., None]).sum(-2).flatten(1)


def lean_lookup(points: Tensor, table: Tensor, scales: Tensor, layout: Tensor) -> Tensor:
    """`lookup`, keeping only its points: the backward pass works out the corners' indices and weights again."""
    return backend.recomputed(lookup, points, table, scales, layout)


@functools.cache
def compiled_lookup(shape: GridShape) -> Callable[..., Tensor]:
    """`lean_lookup` fused, for any number of points."""
    return backend.compiled(lean_lookup, dynamic=True)


class HashGrid(nn.Module):
    """Learned features at points of the unit cube. Points outside take the nearest face's."""

    scales: Tensor
    layout: Tensor

    def __init__(self, shape: GridShape, implementation: Implementation = "fast", blank: bool = False) -> None:
        super().__init__()
        scales, layout = level_layout(shape)
        self.register_buffer("scales", torch.tensor(scales), persistent=False)
        self.register_buffer("layout", torch.tensor(layout), persistent=False)
        table = torch.empty(table_shape(shape))
        self.table = nn.Parameter(table if blank else table.uniform_(-1e-4, 1e-4))
        self.implementation = implementation
        self.shape = shape
        if implementation == "tcnn":
            _tcnn_encoding(shape)

    def forward(self, points: Float[Tensor, "points 3"]) -> Float[Tensor, "points width"]:
        """`lookup`, by the chosen back end."""
        points = points.clamp(0, 1)
        if torch.compiler.is_compiling():
            return lean_lookup(points, self.table, self.scales, self.layout)
        return backend.run(self.implementation, points.device, lambda chosen: self._look_up(points, chosen))

    def _look_up(self, points: Tensor, chosen: backend.Backend) -> Tensor:
        grid = self.table, self.scales, self.layout
        if chosen.name == "numba":
            from iwnerf_ns.field.hashgrid_cpu import CpuLookup

            return CpuLookup.apply(points, *grid)
        if chosen.name == "compiled":
            return compiled_lookup(self.shape)(points, *grid)
        if chosen.name == "tcnn":
            return torch.func.functional_call(_tcnn_encoding(self.shape), {"params": self.table.flatten()}, (points,))
        return torch.cat([lean_lookup(chunk, *grid) for chunk in points.split(CELLS_PER_CHUNK // self.shape.levels)])


@functools.cache
def _tcnn_encoding(shape: GridShape) -> Any:
    """Its own parameters are never used, so grids of one shape can share it."""
    try:
        import tinycudann
    except (ImportError, OSError) as error:
        raise InputError(f"implementation tcnn needs tinycudann and a CUDA GPU: {error}") from error
    config = {
        "otype": "HashGrid",
        "n_levels": shape.levels,
        "n_features_per_level": shape.features,
        "log2_hashmap_size": shape.log2_size,
        "base_resolution": shape.min_resolution,
        "per_level_scale": shape.growth,
    }
    return tinycudann.Encoding(3, config, dtype=torch.float32)
