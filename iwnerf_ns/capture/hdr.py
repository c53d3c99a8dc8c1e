"""High dynamic range video (ITU-R BT.2100) as ordinary pixels. FFmpeg's scaler leaves its transfer curves alone."""

import functools
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture.pictures import Pixels, to_pixels

WHITE_NITS = 203
"""Where ordinary white lies in an HDR picture (BT.2408)."""
BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def _pq_nits(signal: NDArray) -> NDArray:
    root = signal ** (1 / 78.84375)
    return 10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)


def _hlg_nits(signal: NDArray) -> NDArray:
    """On a display of 1,000 nits, with its gamma applied to each channel."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return 1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2


TO_LINEAR: dict[int, Callable[[NDArray], NDArray]] = {16: _pq_nits, 18: _hlg_nits}
"""By the transfer curve's code in H.273."""


@functools.cache
def _light_by_level(curve: int) -> NDArray[np.float32]:
    return (TO_LINEAR[curve](np.linspace(0, 1, 2**16)) / WHITE_NITS).astype(np.float32)


def to_standard(levels: NDArray[np.uint16], curve: int) -> Pixels:
    """16-bit RGB to 8-bit. Whatever is brighter than white is clipped."""
    light = cv2.transform(_light_by_level(curve)[levels], BT2020_TO_BT709).clip(0, 1)
    return to_pixels(cv2.pow(light, 1 / 2.4))
