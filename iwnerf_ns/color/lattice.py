"""Cubic lattices in the unit cube, and trilinear interpolation between their nodes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Nodes = NDArray[np.int64]
"""Each node's three indices, packed at 20 bits an axis."""
STRIDES = np.array([1, 2**20, 2**40])
CORNERS = (np.arange(8)[:, None] >> np.arange(3)) & 1


@dataclass(frozen=True)
class Interpolation:
    nodes: Nodes
    """Those that touch a point, each once, ascending."""
    weights: csr_array
    """(points, nodes). `weights @ values` interpolates, and `weights.T @ values` carries values back to the nodes."""


def interpolation(points: NDArray, cell: float) -> Interpolation:
    """For `points` (n, 3) in the unit cube, on the lattice whose cells are `cell` wide."""
    scaled = points.astype(np.float32) / np.float32(cell)
    lowest = np.floor(scaled)
    cells, cell_of_point = np.unique(lowest.astype(np.int64) @ STRIDES, return_inverse=True)
    nodes, node_of_corner = np.unique(cells[:, None] + CORNERS @ STRIDES, return_inverse=True)
    x, y, z = ((1 - fraction, fraction) for fraction in (scaled - lowest).T)
    weights = np.stack([z[k] * y[j] * x[i] for i, j, k in CORNERS], -1)
    columns = node_of_corner.reshape(-1, 8)[cell_of_point]
    rows_start = 8 * np.arange(len(points) + 1)
    return Interpolation(nodes, csr_array((weights.ravel(), columns.ravel(), rows_start), (len(points), len(nodes))))


def sum_by_node(nodes: Nodes, values: NDArray) -> tuple[Nodes, NDArray[np.float64]]:
    """The distinct nodes, and the sum of the rows of `values` (n, channels) at each."""
    distinct, row = np.unique(nodes, return_inverse=True)
    return distinct, np.stack([np.bincount(row, channel, len(distinct)) for channel in values.T], 1)
