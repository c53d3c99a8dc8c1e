"""The radiance test: z = pattern . v / |v|, for each lattice and channel.

`v` is the suspect's fine detail, whitened and carried back to the lattice nodes. It is computed without
any key, so for an unrelated scene each z is standard normal, and they are independent.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.evidence.verdict import log10_p
from iwnerf_ns.marks import pattern
from iwnerf_ns.marks.secret import Secret

NOISE_FLOOR = 0.003
"""Detail fainter than this is rounding, and must not be whitened up."""
Trace = list[tuple[Tensor, Tensor]]
"""For each lattice, its nodes that the suspect shows and `v` at each: (nodes,), (nodes, 3)."""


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
    rung: int


def _whitened(colors: NDArray, valid: NDArray, cell: float) -> NDArray:
    """Detail at the scale of `cell` pixels, over its local energy; in chroma, only what luma does not explain."""

    def blur(values: NDArray, sigma: float) -> NDArray:
        return cv2.GaussianBlur(values, (0, 0), sigma).reshape(values.shape)

    def mean_over(sigma: float) -> Callable[[NDArray], NDArray]:
        coverage = blur(valid, sigma).clip(1e-3)
        return lambda values: blur(values * valid, sigma) / coverage

    surround, local = mean_over(0.55 * cell), mean_over(max(0.6 * cell, 1.2))
    colors = mean_over(0.15 * cell)(colors)
    detail = colors - surround(colors)
    luma, chroma = detail[..., :1], detail[..., 1:]
    chroma = chroma - luma * local(luma * chroma) / (local(luma * luma) + NOISE_FLOOR**2)
    detail = np.dstack([luma, chroma])
    weighted = detail / (local(detail * detail) + NOISE_FLOOR**2)
    # Back through the same high-pass, which is its own adjoint.
    return weighted - surround(weighted)


def trace(surfaces: list[Surface], rung: int) -> Trace:
    """The keyless half of the test."""
    usable = [(surface, size) for surface in surfaces if (size := surface.pixel_size) > 0]
    traces = []
    for cell in pattern.cell_sizes(rung):
        nodes, values = [torch.zeros(0, dtype=torch.long)], [torch.zeros(0, 3)]
        for surface, size in usable:
            colors = (surface.pixels @ (pattern.BASIS.T / 255)).astype(np.float32)
            valid = surface.valid[..., None].astype(np.float32)
            whitened = _whitened(colors, valid, min(max(cell / size, 1.5), 32))[surface.valid]
            ids, weights = pattern.node_ids(torch.from_numpy(surface.points[surface.valid]), cell)
            shown, sums = _sum_by_node(ids.flatten(), (weights[..., None] * torch.from_numpy(whitened)[:, None]))
            nodes.append(shown)
            values.append(sums)
        traces.append(_sum_by_node(torch.cat(nodes), torch.cat(values)))
    return traces


def _sum_by_node(nodes: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    distinct, inverse = nodes.unique(return_inverse=True)
    return distinct, torch.zeros(len(distinct), 3).index_add_(0, inverse, values.reshape(-1, 3))


def correlate(traces: dict[int, Trace], secret: Secret) -> RadianceEvidence:
    """The keyed half, at each rung that was traced; the strongest is returned, with p allowing for the choice."""
    lattices = [pattern.lattice(secret, index) for index in range(len(pattern.LATTICES))]
    results = []
    for rung, traced in traces.items():
        rows = []
        for (table, salts), (nodes, values) in zip(lattices, traced, strict=True):
            # Nodes that share a slot share a value, so they are summed before the norm is taken.
            slots = pattern.slots(nodes, salts).numpy()
            v = np.stack([np.bincount(slots, channel, len(table)) for channel in values.numpy().T], 1)
            rows.append(np.einsum("sc,sc->c", v, table.numpy()) / np.sqrt(np.einsum("sc,sc->c", v, v)).clip(1e-30))
        parts = np.array(rows)
        # The subset with the largest sum / sqrt(size) is always the k largest, for some k.
        best = (np.sort(parts, None)[::-1].cumsum() / np.sqrt(np.arange(1, parts.size + 1))).max()
        searched = math.log10(len(traces) * (2**parts.size - 1))
        results.append(
            (best, RadianceEvidence(float(parts.sum() / parts.size**0.5), log10_p(best, searched), parts, rung))
        )
    return max(results, key=lambda result: result[0])[1]
