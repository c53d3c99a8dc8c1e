"""What a thief, or a website, does to a picture."""

import io
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray
from PIL import Image

from iwnerf_ns.attacks.base import Amount, Attack, Share
from iwnerf_ns.capture.pictures import Pixels, to_pixels
from iwnerf_ns.color.pattern import TO_RGB, TO_YCBCR
from iwnerf_ns.locate.flow import displaced

BEND_SPACING = 64
"""Pixels between places that move independently."""


def guided_filter(values: NDArray, guide: NDArray, sigma: float, floor: float) -> NDArray:
    """Each neighbourhood of `values` as a linear function of `guide` (He et al.). Detail under `floor` is lost."""

    def mean(image: NDArray) -> NDArray:
        return cv2.GaussianBlur(image, (0, 0), sigma).reshape(image.shape)

    guide_mean, values_mean = mean(guide), mean(values)
    slope = (mean(guide * values) - guide_mean * values_mean) / (mean(guide * guide) - guide_mean**2 + floor**2)
    return mean(slope) * guide + mean(values_mean - slope * guide_mean)


def bent(colors: NDArray, pixels: float, generator: np.random.Generator) -> NDArray:
    """`pixels` is the root mean square of the distances moved."""
    height, width = colors.shape[:2]
    knots = generator.standard_normal((2 + height // BEND_SPACING, 2 + width // BEND_SPACING, 2))
    flow = cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC)
    return displaced(colors.astype(np.float32), flow * pixels / np.sqrt(np.square(flow).sum(-1).mean()))


@dataclass(frozen=True, kw_only=True)
class Filters(Attack):
    smooth_chroma: Amount = 0.0
    """Rebuild chroma from luma over this many pixels, as a thief who knows the method would."""
    smooth_luma: Share = 0.0
    """Flatten luma detail fainter than this, sparing edges, as the same thief would."""
    blur: Amount = 0.0
    """Gaussian blur, in pixels."""
    bend: Amount = 0.0
    """Move each part of the picture by about this many pixels, smoothly and at random."""
    grade: Share = 0.0
    """Warm the colours and raise contrast and saturation; 1 is heavy."""
    noise: Share = 0.0
    """Gaussian noise's deviation."""
    jpeg: Annotated[int, Meta(ge=0, le=100)] = 0
    """JPEG quality; 0 for none."""

    def filtered(self, pixels: Pixels, generator: np.random.Generator) -> Pixels:
        # In lengths along RGB's grey axis.
        luma, chroma = np.split(pixels @ TO_YCBCR * 3**0.5 / 255, [1], -1)
        if self.smooth_chroma:
            chroma = guided_filter(chroma, luma, self.smooth_chroma, 0.03)
        if self.smooth_luma:
            luma = guided_filter(luma, luma, 2.0, self.smooth_luma)
        colors = (np.dstack([luma, chroma * (1 + 0.4 * self.grade)]) @ TO_RGB / 3**0.5).clip(0, 1)
        colors = colors ** (1 + self.grade * np.array([0.1, 0.3, 0.5]))
        if self.bend:
            colors = bent(colors, self.bend, generator)
        if self.blur:
            colors = cv2.GaussianBlur(colors, (0, 0), self.blur)
        if self.noise:
            colors = colors + self.noise * generator.standard_normal(colors.shape)
        if not self.jpeg:
            return to_pixels(colors)
        buffer = io.BytesIO()
        Image.fromarray(to_pixels(colors)).save(buffer, "JPEG", quality=self.jpeg)
        return np.array(Image.open(buffer))
