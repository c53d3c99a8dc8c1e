"""What the compact splat formats share."""

import numpy as np
from numpy.typing import NDArray

OTHER_THREE = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])
W_FIRST, W_LAST = [3, 0, 1, 2], [1, 2, 3, 0]
"""Reorder a quaternion from (x, y, z, w) to (w, x, y, z), and back."""


def to_levels(values: NDArray, top: int = 255) -> NDArray[np.uint32]:
    """Values from 0 to 1, as whole numbers from 0 to `top`."""
    return np.rint(np.nan_to_num(values).clip(0, 1) * top).astype(np.uint32)


def share_between(values: NDArray, low: NDArray, high: NDArray) -> NDArray:
    return (values - low) / np.where(high > low, high - low, 1)


def smallest_three(quaternions: NDArray) -> tuple[NDArray, NDArray]:
    """Which part of each unit quaternion is largest, and the others from -1 to 1, with the largest made positive."""
    largest = np.abs(quaternions).argmax(1)
    signs = np.sign(np.take_along_axis(quaternions, largest[:, None], 1))
    return largest, 2**0.5 * signs * np.take_along_axis(quaternions, OTHER_THREE[largest], 1)


def from_smallest_three(largest: NDArray, three: NDArray) -> NDArray[np.float32]:
    quaternions = np.empty((len(three), 4), np.float32)
    np.put_along_axis(quaternions, OTHER_THREE[largest], three / 2**0.5, 1)
    quaternions[np.arange(len(three)), largest] = np.sqrt((1 - np.square(three).sum(1) / 2).clip(0))
    return quaternions
