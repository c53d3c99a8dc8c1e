"""A picture's SIFT features."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture.pictures import Pixels

SMALLEST_SIDE = 256
"""A picture whose shorter side is under this is enlarged, at most twice, or it would have too few features."""
MAX_AREA = 6_000_000
MIRRORED = np.roll(np.arange(128).reshape(4, 4, 8)[::-1, :, ::-1], 1, axis=2).ravel()
"""Reorders a descriptor into that of the mirrored patch: its rows are reversed, and its angles negated."""


@dataclass(frozen=True)
class Effort:
    """How hard to look. Smooth things have few features, and need the faint ones and more scales."""

    short_side: int
    """The picture is shrunk to this."""
    scales_per_octave: int
    contrast: float
    most: int
    """Beyond this many, the faintest are dropped."""


STILL = Effort(800, 5, 0.008, 20_000)
FRAME = Effort(432, 3, 0.008, 2_500)
RENDER = Effort(512, 3, 0.008, 2_000)
LANDMARKS = Effort(1024, 5, 0.008, 1_200)
SPLAT_LANDMARKS = Effort(1024, 3, 0.008, 600)
EDGE_THRESHOLD = 20


@dataclass(frozen=True)
class Features:
    places: NDArray[np.float64]
    """(n, 2), with pixel centres at half-integers."""
    descriptors: NDArray[np.uint8]

    @classmethod
    def of(cls, pixels: Pixels, effort: Effort, mask: NDArray[np.bool_] | None = None) -> "Features":
        """Only those within `mask`, if there is one."""
        height, width = pixels.shape[:2]
        wanted = min(max(min(width, height), SMALLEST_SIDE), effort.short_side)
        scale = min(wanted / min(width, height), 2, (MAX_AREA / (width * height)) ** 0.5)
        size = max(1, round(width * scale)), max(1, round(height * scale))
        resampling = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), size, interpolation=resampling)
        allowed = None if mask is None else cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST)
        sift = cv2.SIFT.create(effort.most, effort.scales_per_octave, effort.contrast, EDGE_THRESHOLD)
        keypoints, descriptors = sift.detectAndCompute(grey, allowed)
        # OpenCV doubles the picture first, which shifts its features by a quarter of a pixel.
        places = (np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2) + 0.25) * (width, height) / size
        return cls(places, (np.zeros((0, 128)) if descriptors is None else descriptors).astype(np.uint8))

    def mirrored(self, width: int) -> "Features":
        """Those of the picture with left and right exchanged."""
        return Features(self.places * (-1, 1) + (width, 0), self.descriptors[:, MIRRORED])


def root_sift(descriptors: NDArray) -> NDArray[np.float32]:
    """Unit vectors whose dot product is the Hellinger kernel."""
    values = descriptors.astype(np.float32)
    return np.sqrt(values / values.sum(1, keepdims=True).clip(1))
