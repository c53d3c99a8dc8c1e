"""The secret, and every value that is derived from it.

Only SHAKE-256 takes part, so a key gives the same values on any device and with any library version.
Test vectors pin each function here: changing one orphans every key in existence.
"""

import hashlib
import secrets
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from iwnerf_ns.field.architecture import Carrier

SECRET_BYTES = 32
Weights = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Secret:
    """256 bits from the operating system. They never appear in a repr."""

    value: bytes = field(repr=False, default_factory=lambda: secrets.token_bytes(SECRET_BYTES))

    def stream(self, label: str, size: int) -> bytes:
        """`size` bytes of SHAKE-256("iw-nerf/1" 0x00 secret label)."""
        return hashlib.shake_256(b"iw-nerf/1\0" + self.value + label.encode()).digest(size)

    def words(self, label: str, count: int) -> NDArray[np.uint64]:
        """`stream` as `count` little-endian 64-bit numbers."""
        return np.frombuffer(self.stream(label, 8 * count), "<u8")

    def uniform(self, label: str, *shape: int) -> NDArray[np.float64]:
        """Values in (0, 1) with 52 random bits each."""
        return ((self.words(label, int(np.prod(shape))) >> np.uint64(12)) + 0.5).reshape(shape) / 2.0**52

    def normal(self, label: str, *shape: int) -> NDArray[np.float32]:
        """Standard normal values. Any float32 can come up, so no public table of quantiles gives them away."""
        return ndtri(self.uniform(label, *shape)).astype(np.float32)

    def choose(self, label: str, count: int, out_of: int) -> NDArray[np.intp]:
        """`count` distinct indices below `out_of`, ascending."""
        return np.sort(np.argsort(self.words(label, out_of), kind="stable")[:count])

    def unit_weights(self, carrier: Carrier, name: str) -> NDArray[np.float32]:
        """One matrix of `g`, over its nominal deviation."""
        rows, columns = carrier.shapes()[name]
        return self.normal(f"weights/{name}/{rows}x{columns}", rows, columns)

    def initial_weights(self, carrier: Carrier) -> Weights:
        """The MLP's initial weights, `g`."""
        return {name: self.unit_weights(carrier, name) * np.float32(carrier.sigma(name)) for name in carrier.shapes()}
