"""The watermark network: a bias-free ReLU MLP whose weights are the frozen block.

The key supplies its input frequencies, its readout, and the order and signs in which it reads each matrix.
Read that way a fitted block may be as structured as it likes, while in the carrier it stays white noise.
Each weight is the signed square of the stored value, so the largest tenth, which pruning spares, carries the picture.

The same code runs on numpy arrays, to extract, and on torch tensors, to fit.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from iwnerf_ns.marks.layout import Layout
from iwnerf_ns.marks.secret import Secret

Array = Any
MAX_FREQUENCY = 0.2
"""Cycles per unit of the coordinates, which are in pixels or the like."""
PLAIN_MATRICES = 4
"""Matrices after this many are residual, or a deep network would neither train nor survive pruning."""


@dataclass(frozen=True, repr=False)
class Network:
    frequencies: Array
    phases: Array
    order: Array
    signs: Array
    readout: Array

    @classmethod
    def derive(cls, secret: Secret, layout: Layout, dimensions: int, channels: int) -> "Network":
        """From the secret, for inputs of this many dimensions and outputs of this many channels."""
        matrices, width, _ = layout.shape
        headings = secret.normal("network/headings", dimensions, width)
        lengths = MAX_FREQUENCY * ((np.arange(width) + secret.uniform("network/lengths", width)) / width) ** 1.5
        order = np.argsort(secret.words("network/order", layout.parameters).reshape(matrices, -1), kind="stable")
        return cls(
            frequencies=(2 * np.pi * lengths * headings / np.linalg.norm(headings, axis=0)).astype(np.float32),
            phases=(2 * np.pi * secret.uniform("network/phases", width)).astype(np.float32),
            order=(order + width**2 * np.arange(matrices)[:, None]).reshape(layout.shape),
            signs=np.sign(secret.normal("network/signs", *layout.shape)),
            readout=secret.normal("network/readout", width, channels) * np.float32(0.4 / width**0.5),
        )

    def map(self, convert: Callable[[Array], Array]) -> "Network":
        """With each array converted, such as into a tensor."""
        return replace(self, **{part.name: convert(getattr(self, part.name)) for part in fields(self)})

    def read(self, block: Array) -> Array:
        """The block's values in the network's order."""
        return block.reshape(-1)[self.order] * self.signs

    def encode(self, coordinates: Array) -> Array:
        """sin(coordinates frequencies + phases): (..., n, dimensions) to (..., n, width)."""
        phases = coordinates @ self.frequencies + self.phases
        return np.sin(phases) if isinstance(phases, np.ndarray) else phases.sin()

    def run(self, values: Array, hidden: Array) -> Array:
        """The watermark at some points, (..., n, channels), from about 0 to 1.

        Each layer is h -> unit(centred(relu(h W))), where W = values |values|, so no matrix's overall scale matters.

        Args:
            values: From `read`, (matrices, ..., width, width).
            hidden: From `encode`, (..., n, width).
        """
        weights = values * abs(values)
        for index, matrix in enumerate(weights[:-1]):
            active = (hidden @ matrix).clip(0)
            active = _unit(active - active.mean(-1)[..., None])
            hidden = active if index < PLAIN_MATRICES - 1 else hidden + 0.3 * active
        return _unit(hidden @ weights[-1]) @ self.readout + 0.5


def _unit(values: Array) -> Array:
    return values * ((values * values).mean(-1)[..., None] + 1e-12) ** -0.5
