"""Format 1's pattern: keyed Gaussian values on 3D lattices, in luma and two chroma channels."""

import functools
import math

import numpy as np
import torch
from jaxtyping import Float, Int
from numpy.typing import NDArray
from scipy.special import ndtri
from torch import Tensor

from iwnerf_ns.field.hashgrid import corner_offsets, enclosing_cells
from iwnerf_ns.marks.secret import Secret

SLOT_BITS = 16
CELL_PIXELS = 3.0
LATTICES = (1, 2, 4)
"""Cell sizes, as multiples of the finest."""
BASIS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
"""Orthonormal rows: luma, then two chroma directions, in RGB."""


def scale_for(pixel_size: float) -> int:
    """The finest cell's width in whole half octaves, so that a detector has few to try."""
    return round(2 * math.log2(CELL_PIXELS * pixel_size))


def cell_sizes(scale: int) -> list[float]:
    """In the unit cube."""
    return [2 ** (scale / 2) * multiple for multiple in LATTICES]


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
