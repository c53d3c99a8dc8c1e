"""Format 1's blind test: z = pattern . v / |v|, for each lattice and channel.

`v` is the suspect's fine detail, whitened and carried back to the lattice nodes. It is computed without
any key, so for an unrelated scene each z is standard normal, and they are independent.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.evidence.verdict import log10_p
from iwnerf_ns.format1 import pattern
from iwnerf_ns.format1.whitening import Pyramid
from iwnerf_ns.marks.secret import Secret

MIN_CELL_PIXELS = 2.2
"""Each lattice is read from the smallest halving of the picture in which its cells are still this wide."""
Lattice = tuple[Tensor, Tensor]
"""The nodes that the suspect shows and `v` at each: (nodes,), (nodes, 3)."""
Trace = list[Lattice]


@dataclass(frozen=True)
class Surface:
    """A picture with the place in the unit cube that each pixel shows."""

    pixels: Pixels
    points: NDArray[np.float32]
    valid: NDArray[np.bool_]

    @property
    def pixel_size(self) -> float:
        steps = np.linalg.norm(np.diff(self.points, axis=1), axis=-1)[self.valid[:, 1:] & self.valid[:, :-1]]
        return float(np.median(steps)) if len(steps) else 0.0


@dataclass(frozen=True)
class RadianceEvidence:
    z: float
    """All parts summed with equal weights: standard normal for an unrelated scene."""
    log10_p: float
    """Of the strongest subset of parts, allowing for every subset and scale."""
    parts: NDArray[np.float64]
    """z for each lattice (rows) and channel (luma, two chroma)."""
    scale: int
    snr: float
    """z per root of the finest lattice's nodes shown, so that it does not grow with the area tested."""


def trace(surfaces: list[Surface], scales: list[int]) -> dict[int, Trace]:
    """The keyless half of the test, at each scale."""
    usable = [(s, size, Pyramid(s.pixels @ pattern.BASIS.T, s.valid)) for s in surfaces if (size := s.pixel_size) > 0]

    @functools.cache
    def lattice(cell: float) -> Lattice:
        cells, values = [torch.zeros(0, dtype=torch.long)], [torch.zeros(0, 24)]
        for surface, size, pyramid in usable:
            level = min(max(int(math.log2(cell / size / MIN_CELL_PIXELS)), 0), 6)
            kept = np.s_[:: 2**level, :: 2**level]
            valid = surface.valid[kept]
            ids, weights = pattern.locate(torch.from_numpy(surface.points[kept][valid]), cell)
            whitened = torch.from_numpy(pyramid.whitened(level)[valid])
            # Summed by cell first, which leaves far fewer nodes to sort.
            shown, sums = _sum_by_id(ids, (weights[..., None] * whitened[:, None]).flatten(1))
            cells.append(shown)
            values.append(sums)
        return _sum_by_id(pattern.corner_nodes(torch.cat(cells)).flatten(), torch.cat(values).view(-1, 3))

    return {scale: [lattice(cell) for cell in pattern.cell_sizes(scale)] for scale in scales}


def _sum_by_id(ids: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    distinct, inverse = ids.unique(return_inverse=True)
    return distinct, torch.zeros(len(distinct), values.shape[1]).index_add_(0, inverse, values)


def correlate(traces: dict[int, Trace], secret: Secret, tries: int = 1) -> RadianceEvidence:
    """The keyed half. The strongest scale is returned. Its p allows for that choice and for `tries` sets of views."""
    lattices = [pattern.lattice(secret, index) for index in range(len(pattern.LATTICES))]
    results = []
    for scale, traced in traces.items():
        rows = []
        for (table, salts), (nodes, values) in zip(lattices, traced, strict=True):
            # Nodes that share a slot share a value, so they are summed before the norm is taken.
            slots = pattern.slots(nodes, salts).numpy()
            v = np.stack([np.bincount(slots, channel, len(table)) for channel in values.numpy().T], 1)
            rows.append(np.einsum("sc,sc->c", v, table.numpy()) / np.sqrt(np.einsum("sc,sc->c", v, v)).clip(1e-30))
        parts = np.array(rows)
        # The subset with the largest sum / sqrt(size) is always the k largest, for some k.
        best = (np.sort(parts, None)[::-1].cumsum() / np.sqrt(np.arange(1, parts.size + 1))).max()
        searched = math.log10(tries * len(traces) * (2**parts.size - 1))
        z = float(parts.sum() / parts.size**0.5)
        snr = z / max(len(traced[0][0]), 1) ** 0.5
        results.append((best, RadianceEvidence(z, log10_p(best, searched), parts, scale, snr)))
    return max(results, key=lambda result: result[0])[1]
