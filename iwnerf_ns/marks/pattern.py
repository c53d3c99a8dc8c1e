"""The radiance pattern: keyed Gaussian values on 3D lattices, in luma and two chroma channels."""

import functools
import math

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import NDArray
from scipy.special import ndtri
from torch import Tensor, nn

from iwnerf_ns.field.hashgrid import corner_offsets, enclosing_cells
from iwnerf_ns.marks.secret import Secret

SLOT_BITS = 16
CELL_PIXELS = 3.0
LATTICES = (1, 2, 4)
"""Cell sizes, as multiples of the finest."""
BASIS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
"""Orthonormal rows: luma, then two chroma directions, in RGB."""
GAINS = ((1.4, 0.35, 0.35), (1.25, 0.65, 0.65), (0.65, 0.45, 0.45))
"""For each lattice and channel. Chroma is the easiest to read, but luma costs a thief far more to smooth away."""


def rung_for(pixel_size: float) -> int:
    """Cell sizes come from a ladder of half octaves, so that a detector has few to try."""
    return round(2 * math.log2(CELL_PIXELS * pixel_size))


def cell_sizes(rung: int) -> list[float]:
    """In the unit cube."""
    return [2 ** (rung / 2) * multiple for multiple in LATTICES]


def _packed(nodes: Int[Tensor, "*n 3"]) -> Int[Tensor, "*n"]:
    i, j, k = (nodes & 0xFFFFF).unbind(-1)
    return i | (j << 20) | (k << 40)


def locate(points: Float[Tensor, "n 3"], cell: Tensor | float) -> tuple[Int[Tensor, "*n"], Float[Tensor, "*n 8"]]:
    """Each point's cell, named by its lowest node in 20 bits an axis, and its corners' trilinear weights."""
    cells, weights = enclosing_cells(points / cell)
    return _packed(cells), weights


def corner_nodes(cells: Int[Tensor, "*n"]) -> Int[Tensor, "*n 8"]:
    return cells[..., None] + _packed(corner_offsets(cells.device))


def slots(nodes: Tensor, salts: Tensor) -> Tensor:
    """Each node's row in the table. The hash is keyed, or a thief could find and cancel the nodes that share one."""
    mixed = (nodes ^ salts[0]) * (salts[1] | 1)
    mixed = (mixed ^ (mixed >> 32)) * (salts[2] | 1)
    return (mixed >> (64 - SLOT_BITS)) & (2**SLOT_BITS - 1)


@functools.cache
def _quantiles() -> NDArray[np.float32]:
    return ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


def lattice(secret: Secret, index: int) -> tuple[Float[Tensor, "slots 3"], Int[Tensor, "3"]]:
    """One lattice's table of standard normal values, and its hash's salts."""
    draws = np.frombuffer(secret.stream(f"pattern/values/{index}", 6 << SLOT_BITS), "<u2")
    salts = secret.words(f"pattern/salts/{index}", 3).view(np.int64)
    return torch.from_numpy(_quantiles()[draws].reshape(-1, 3)), torch.tensor(salts)


class Pattern(nn.Module):
    """The RGB offset that training adds at a surface point, for amplitude 1. None of it is ever saved."""

    colors: Tensor
    salts: Tensor
    cells: Tensor

    def __init__(self, secret: Secret) -> None:
        super().__init__()
        tables, salts = zip(*(lattice(secret, index) for index in range(len(LATTICES))), strict=True)
        colors = (torch.stack(tables) * torch.tensor(GAINS)[:, None]) @ torch.tensor(BASIS).float()
        self.register_buffer("colors", colors, persistent=False)
        self.register_buffer("salts", torch.stack(salts), persistent=False)
        self.register_buffer("cells", torch.ones(len(LATTICES)), persistent=False)

    def set_rung(self, rung: int) -> None:
        self.cells.copy_(torch.tensor(cell_sizes(rung)))

    def forward(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        cells, weights = locate(points, self.cells[:, None, None])
        rows = slots(corner_nodes(cells), self.salts.T[..., None, None]).flatten(1)
        colors = self.colors.gather(1, rows[..., None].expand(-1, -1, 3)).view(*weights.shape, 3)
        return (weights[..., None] * colors).sum(0).sum(1)
