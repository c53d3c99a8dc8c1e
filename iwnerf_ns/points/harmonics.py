"""The real spherical harmonics by which a Gaussian's colour depends on the direction of view (Kerbl et al. 2023)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

COUNTS = (0, 3, 8, 15)
"""Coefficients for each channel, by degree, without the constant one."""
CONSTANT = np.float32(0.28209479177387814)
"""The harmonic of degree 0."""


def to_color(coefficients: NDArray) -> NDArray[np.float32]:
    return (0.5 + CONSTANT * coefficients).astype(np.float32)


def from_color(colors: NDArray) -> NDArray:
    return (colors - 0.5) / CONSTANT


def basis(x: Any, y: Any, z: Any) -> tuple:
    """Degrees 1 to 3 along the unit direction (x, y, z), for numbers or arrays."""
    xx, yy, zz = x * x, y * y, z * z
    return (
        -0.48860251 * y,
        0.48860251 * z,
        -0.48860251 * x,
        1.09254843 * x * y,
        -1.09254843 * y * z,
        0.31539157 * (2 * zz - xx - yy),
        -1.09254843 * x * z,
        0.54627422 * (xx - yy),
        -0.59004359 * y * (3 * xx - yy),
        2.89061144 * x * y * z,
        -0.45704580 * y * (4 * zz - xx - yy),
        0.37317633 * z * (2 * zz - 3 * xx - 3 * yy),
        -0.45704580 * x * (4 * zz - xx - yy),
        1.44530572 * z * (xx - yy),
        -0.59004359 * x * (xx - 3 * yy),
    )


def none(count: int) -> NDArray[np.float32]:
    return np.zeros((count, 3, 0), np.float32)


def padded(harmonics: NDArray, count: int) -> NDArray:
    return np.pad(harmonics, [(0, 0), (0, 0), (0, count - harmonics.shape[2])])


def turned(harmonics: NDArray, turn: NDArray) -> NDArray[np.float32]:
    """The coefficients (n, 3, k) that show along `turn d` what these show along d."""
    if not (count := harmonics.shape[2]):
        return harmonics
    directions = np.random.default_rng(0).normal(size=(3, 64))
    directions /= np.linalg.norm(directions, axis=0)
    before, after = (np.array(basis(*each)[:count]).T for each in (directions, turn @ directions))
    mixture = np.linalg.lstsq(after, before, rcond=None)[0].astype(np.float32)
    return (harmonics.reshape(-1, count) @ mixture.T).reshape(harmonics.shape)
