"""A picture's detail, weighted so that a faint added pattern stands out from the scene's own texture.

With D the derivative along one axis and C the local 3 x 3 covariance of Dx, it is the sum over both axes of
D' C^-1 D x: the matched filter for a picture whose gradients are locally Gaussian. An edge is strong along one
axis and in one colour, so it hides the pattern in that direction only.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

NOISE_FLOOR = np.diag([1.3, 0.5, 0.5]).astype(np.float32) ** 2
"""In 8-bit levels of luma and chroma. Detail fainter than this is rounding, and must not be whitened up."""
SHRINKAGE = (0.97 + 0.03 * np.eye(3)).astype(np.float32)
"""Keeps a covariance of a few pixels well conditioned."""
NEIGHBOURHOOD = 1.3
_SMOOTH = cv2.getGaussianKernel(7, 0.85).ravel()
_SLOPE = _SMOOTH * np.arange(-3, 4) / (_SMOOTH @ np.abs(np.arange(-3, 4)))


def solve(matrices: NDArray, vectors: NDArray) -> NDArray:
    """A^-1 b for symmetric (3, 3, ...) and (3, ...), by the adjugate: many times faster than LAPACK at this size."""
    adjugate = np.array([np.cross(matrices[row - 2], matrices[row - 1], axis=0) for row in range(3)])
    return (adjugate * vectors).sum(1) / (adjugate[0] * matrices[0]).sum(0)


def whiten(colors: NDArray[np.float32], valid: NDArray[np.bool_]) -> NDArray[np.float32]:
    """(height, width, 3) luma and chroma in 8-bit levels, to the same shape."""
    total = np.zeros_like(colors)
    for across, down in ((_SLOPE, _SMOOTH), (_SMOOTH, _SLOPE)):
        slopes = np.moveaxis(cv2.sepFilter2D(colors, -1, across, down), -1, 0).copy()
        local = np.array([[cv2.GaussianBlur(a * b, (0, 0), NEIGHBOURHOOD) for a in slopes] for b in slopes])
        weighted = solve(local * SHRINKAGE[..., None, None] + NOISE_FLOOR[..., None, None], slopes) * valid
        total -= cv2.sepFilter2D(np.dstack(list(weighted)), -1, across, down)
    return total


class Pyramid:
    """A picture whitened at each halving of its size. Level n keeps every 2^n-th pixel's place."""

    def __init__(self, colors: NDArray, valid: NDArray[np.bool_]) -> None:
        self._colors: list[NDArray] = [colors.astype(np.float32)]
        self._valid = valid
        self._whitened: dict[int, NDArray[np.float32]] = {}

    def whitened(self, level: int) -> NDArray[np.float32]:
        while len(self._colors) <= level:
            self._colors.append(cv2.pyrDown(self._colors[-1]))
        if level not in self._whitened:
            self._whitened[level] = whiten(self._colors[level], self._valid[:: 2**level, :: 2**level])
        return self._whitened[level]
