"""What a suspect's picture holds that the master's does not, weighted so that a faint pattern stands out.

In each octave b and channel, the suspect is taken to be g_b (master + pattern) + noise of density n_b, where g_b and
n_b vary slowly across the picture. The matched filter is then the sum over b of g_b residual_b / n_b.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from iwnerf_ns.color.pattern import TO_YCBCR

Image = NDArray[np.float32]
"""(height, width, 3) luma and chroma, in 8-bit levels."""
Plane = NDArray[np.float32]
"""One channel of an `Image`."""
Mask = NDArray[np.bool_]
BLURS = (0.8, 1.6, 3.2, 6.4)
"""Of the master, in pixels. Their mixtures stand for whatever resizing and sharpening the suspect went through."""
FITTED_PIXELS = 20_000
FOREIGN_LEVELS = 20
"""Where luma is further than this from the master's, and from what is usual, the suspect shows something else."""
OCTAVES = 6
NOISE_FLOOR = 1.5
"""The deviation of white noise, in 8-bit levels. A residual fainter than this is rounding, and is not weighted up."""
FAINT_DETAIL = 0.15
"""Where the master's detail is fainter than this many levels, it says nothing of g_b."""
MARGIN = 16
"""Pixels between the picture and its repeats in a Fourier transform."""


@dataclass(frozen=True)
class Residual:
    weighted: Image
    """The matched filter's output."""
    luma: NDArray[np.float32]
    """The plain difference, in levels."""
    agrees: Mask
    """Where the suspect shows what the master does."""


def residual_of(suspect: NDArray, master: NDArray, opaque: Mask, matched: Mask, inside: Mask) -> Residual:
    """
    Args:
        suspect: RGB from 0 to 1, (height, width, 3), aligned with the master.
        master: The master's render, in the same form.
        opaque: Where that shows a surface, and not its backdrop.
        matched: Where the two are known to show the same surfaces, for the most part.
        inside: Where the suspect has pixels at all.
    """
    suspect, master = in_levels(suspect), in_levels(master)
    fitted = _graded(master, suspect, matched)
    errors = _blur(np.square(suspect[..., 0] - fitted[..., 0]), 2)
    agrees = inside & (errors < FOREIGN_LEVELS**2 + 9 * np.median(errors[matched]))
    # A hard edge would spread the finest noise into every octave.
    softly_agrees = _blur(cv2.erode(agrees.astype(np.float32), np.ones((5, 5))), 1.5)
    # The backdrop has no pattern and no say in the grading, so its misfit would only be noise along the outline.
    kept = (softly_agrees * opaque)[..., None]
    rest = _less_local_smoothing(kept * (suspect - fitted), fitted)
    agrees = kept[..., 0] > 0.5
    matched_filter = _MatchedFilter(agrees & matched, agrees)
    weighted = cv2.merge(list(map(matched_filter, cv2.split(rest), cv2.split(fitted), cv2.split(master))))
    return Residual(weighted, rest[..., 0], agrees)


def _blur(values: NDArray, sigma: float) -> NDArray:
    return cv2.GaussianBlur(values, (0, 0), sigma).reshape(values.shape)


def in_levels(colors: NDArray) -> Image:
    """RGB from 0 to 1, as luma and chroma."""
    return colors.astype(np.float32) @ (255 * TO_YCBCR).astype(np.float32)


def _likeness(first: NDArray, second: NDArray) -> NDArray:
    """The local correlation of two planes' detail, from 0 to 1."""
    first, second = (_blur(plane, 1.5) - _blur(plane, 4) for plane in (first, second))
    return (_blur(first * second, 4) / np.sqrt(_blur(first**2, 4) * _blur(second**2, 4) + 0.01)).clip(0, 1)


def _grading_terms(master: Image) -> NDArray[np.float32]:
    """(terms, height, width): the planes whose mixtures are filtered, graded and shaded copies of `master`."""
    planes = np.stack(cv2.split(master))
    smooth, *smoother = (np.stack([_blur(plane, sigma) for plane in planes]) for sigma in BLURS)
    details = [planes - smooth, *(smooth - each for each in smoother)]
    luma = smooth[:1] / 255
    curves = [smooth * luma, smooth * luma**2, np.square(smooth[1:]) / 255, np.ones_like(luma)]
    # Fine detail goes through a tone curve too, by the curve's slope and bend at that brightness.
    fine = details[0][:1] + details[1][:1]
    curves += [fine * luma, fine * luma**2, fine**2 / 255]
    x, y = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in master.shape[1::-1]))
    shading = np.stack([x, y, x * x, x * y, y * y])
    return np.concatenate([smooth, *details, *curves, shading, shading * luma])


def _graded(master: Image, suspect: Image, matched: Mask) -> Image:
    """The filtered, graded and shaded copy of `master` that is closest to `suspect`.

    It is fitted by least squares, reweighted so that captions and the like have no say.
    """
    terms = _grading_terms(master).reshape(-1, matched.size).T
    chosen = np.flatnonzero(matched)[:: 1 + matched.sum() // FITTED_PIXELS]
    inputs, wanted = (each[chosen].astype(np.float64) for each in (terms, suspect.reshape(-1, 3)))
    trust = _likeness(master[..., 0], suspect[..., 0]).reshape(-1, 1)[chosen] ** 4 + 1e-4
    for _ in range(4):
        weighted = (inputs * trust).T
        mixture = np.linalg.solve(weighted @ inputs + 1e-3 * np.eye(len(weighted)), weighted @ wanted)
        errors = np.square(inputs @ mixture - wanted).sum(1, keepdims=True)
        trust = 1 / (1 + errors / (4 * np.median(errors) + 1e-3)) ** 2
    return (terms @ mixture.astype(np.float32)).reshape(master.shape)


def _less_local_smoothing(rest: Image, fitted: Image) -> Image:
    """Takes out what a local gain on the master's detail explains, as an edge-preserving filter leaves."""
    detail = fitted - _blur(fitted, 2)
    gain = _blur((rest - _blur(rest, 2)) * detail, 3) / (_blur(detail * detail, 3) + 0.5)
    return rest - gain * detail


def _local_mean(values: NDArray, reach: float) -> NDArray:
    """A Gaussian blur, done at a size at which it is cheap."""
    height, width = values.shape[:2]
    step = max(1.0, reach / 1.5)
    small = cv2.resize(values, (math.ceil(width / step), math.ceil(height / step)), interpolation=cv2.INTER_AREA)
    return cv2.resize(_blur(small, reach / step), (width, height)).reshape(values.shape)


def _octaves(height: int, width: int) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """Each octave's wavelength in pixels, and its response for `rfft2`. The responses' squares sum to 1."""
    frequency = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width)).clip(1e-6, 0.5)
    place = -np.log2(2 * frequency).astype(np.float32)
    for octave in range(OCTAVES):
        distance = np.abs(place - octave)
        yield 2 ** (octave + 1), np.cos(distance * np.float32(np.pi / 2)) * (distance < 1)


class _MatchedFilter:
    """It takes one channel at a time. The masks are those of `residual_of` and `Residual`."""

    def __init__(self, matched: Mask, agrees: Mask) -> None:
        self._size = [fft.next_fast_len(side + MARGIN, real=True) for side in agrees.shape]
        self._padding = [(0, padded - side) for padded, side in zip(self._size, agrees.shape, strict=True)]
        self._mask = np.pad(agrees.astype(np.float32), self._padding)
        rows, columns = np.nonzero(matched[::2, ::2])
        self._typical = np.ravel_multi_index((2 * rows, 2 * columns), self._size)
        """The flat indices of the pixels that stand for the whole picture."""
        self._octaves = [
            (wavelength, response, _local_mean(self._mask, wavelength) + 1e-3)
            for wavelength, response in _octaves(*self._size)
        ]

    def __call__(self, rest: Plane, fitted: Plane, master: Plane) -> Plane:
        if not len(self._typical):
            return np.zeros_like(rest)
        padded = [np.pad(rest, self._padding), *(np.pad(each, self._padding, "reflect") for each in (fitted, master))]
        spectra = [fft.rfft2(plane) for plane in padded]
        total = np.zeros_like(spectra[0])
        for wavelength, response, coverage in self._octaves:
            left, explained, original = (fft.irfft2(spectrum * response, self._size) for spectrum in spectra)
            overall_gain = self._overall_gain(left + explained, original)
            explained *= self._mask
            detail = _local_mean(explained**2, wavelength) + FAINT_DETAIL**2
            excess_gain = _local_mean(left * explained, wavelength) / detail
            left = (left - excess_gain * explained) * self._mask
            variance = _local_mean(left**2, wavelength) / coverage
            # With some of the picture's own level, since a codec's flat blocks have no noise and no pattern either.
            variance += np.median(variance.take(self._typical)) / 2
            noise_density = variance / np.square(response).mean() + NOISE_FLOOR**2
            gain = overall_gain * (1 + excess_gain).clip(0, 1.5)
            total += fft.rfft2(gain * left / noise_density) * response
        return fft.irfft2(total, self._size)[: rest.shape[0], : rest.shape[1]]

    def _overall_gain(self, shown: Plane, original: Plane) -> float:
        """The least-squares multiple of `original` in `shown`."""
        shown, original = shown.take(self._typical), original.take(self._typical)
        return float(np.clip(shown @ original / (original @ original + 1e-6), 0, 1.5))


def pattern_amplitude(luma: NDArray, pattern_luma: NDArray, shown: Mask) -> tuple[float, float]:
    """The numerator and denominator of the least-squares multiple of a pattern in a residual's middle octaves."""
    ours, theirs = (_blur(image * shown, 1.5) - _blur(image * shown, 8) for image in (luma, pattern_luma))
    return float(ours[shown] @ theirs[shown]), float(theirs[shown] @ theirs[shown])
