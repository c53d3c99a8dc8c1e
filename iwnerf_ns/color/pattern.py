"""A copy's pattern: keyed Gaussian values on 3D lattices, in luma and two chroma channels.

Test vectors pin the derivation: changing it orphans every copy in existence.
"""

import functools
import hashlib
import unicodedata
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from msgspec import Meta
from numpy.typing import NDArray
from scipy.special import ndtri

from iwnerf_ns.color.lattice import Nodes, interpolation

TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]).T
"""RGB times this is JPEG's luma and chroma. Any other luma would take in the coarse errors of a codec's chroma."""
TO_RGB = np.linalg.inv(TO_YCBCR)
POINTS_PER_CHUNK = 2**18
Gain = Annotated[float, Meta(ge=0, le=100)]


@dataclass(frozen=True)
class Lattice:
    cell: Annotated[float, Meta(ge=2e-6, le=4)]
    """Its width in the unit cube."""
    gains: tuple[Gain, Gain, Gain]
    """The pattern's deviation at a node, in luma and in each chroma channel."""


Lattices = Annotated[tuple[Lattice, ...], Meta(max_length=4)]
"""The finest first."""


@functools.cache
def _quantiles() -> NDArray[np.float32]:
    return ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


class Pattern:
    """One copy's pattern. Each node's values come from enciphering its place, so no two nodes share any."""

    def __init__(self, seed: bytes, lattices: Lattices) -> None:
        self.lattices = lattices
        self._cipher = Cipher(algorithms.AES(seed), modes.ECB())

    def values(self, lattice: int, nodes: Nodes) -> NDArray[np.float32]:
        """Independent standard normal values, (nodes, 3)."""
        blocks = np.empty((len(nodes), 2), "<i8")
        blocks[:, 0], blocks[:, 1] = nodes, lattice
        draws = np.frombuffer(self._cipher.encryptor().update(blocks.reshape(-1).view(np.uint8).data), "<u2")
        return _quantiles().take(draws.reshape(-1, 8)[:, :3])

    def offsets(self, points: NDArray) -> NDArray[np.float32]:
        """The RGB offset (..., 3) at points (..., 3) of the unit cube. Its mean square, over all of space, is 1."""
        shape, points = points.shape, points.reshape(-1, 3)
        offsets = np.zeros((len(points), 3), np.float32)
        # Trilinear interpolation keeps (2/3)^3 of the nodes' variance.
        power = (2 / 3) ** 3 * sum(np.square(np.diag(each.gains) @ TO_RGB).sum() / 3 for each in self.lattices)
        for start in range(0, len(points), POINTS_PER_CHUNK):
            chunk = slice(start, start + POINTS_PER_CHUNK)
            for index, lattice in enumerate(self.lattices):
                between = interpolation(points[chunk], lattice.cell)
                colors = self.values(index, between.nodes) * lattice.gains @ TO_RGB / np.sqrt(power)
                offsets[chunk] += between.weights @ colors.astype(np.float32)
        return offsets.reshape(shape)


@dataclass(frozen=True)
class ColorMark:
    """The patterns of one master's copies."""

    secret: bytes = field(repr=False)
    reference_sha256: bytes
    """Covers all that the detector takes from the claimant, so none of that can be tuned to a pattern."""
    lattices: Lattices

    def pattern(self, label: str) -> Pattern:
        name = unicodedata.normalize("NFC", label).encode()
        seed = hashlib.shake_256(b"iw-nerf/2/pattern\0" + self.secret + self.reference_sha256 + name).digest(32)
        return Pattern(seed, self.lattices)
