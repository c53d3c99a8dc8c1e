"""Reading the watermark back. It says who; it has no part in the verdict."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.evidence.normal_form import SuspectMLP
from iwnerf_ns.evidence.realign import Alignment
from iwnerf_ns.marks.balance import balance
from iwnerf_ns.marks.media import Function
from iwnerf_ns.marks.weight_mark import WeightMark


@dataclass(frozen=True)
class Extracted:
    function: Function
    pixels: Pixels
    lossless: bool
    psnr: float
    ssim: float


def _unscaled(matrix: NDArray, initial: NDArray) -> NDArray:
    """A fitted matrix has the row and column norms of `g`'s, so restoring those undoes any rescaling of neurons."""
    if np.array_equal(np.sort(matrix, None), np.sort(initial, None)):
        return matrix
    restored = balance(matrix, initial, rounds=30)
    heavily_pruned = np.median(np.abs(restored)) < 0.3 * initial.std()
    return matrix if heavily_pruned else restored


def extract(mlp: SuspectMLP, mark: WeightMark, alignment: Alignment) -> Extracted:
    """The watermark in a suspect's `mlp`, once its neurons are in the order of `alignment`."""
    arranged = alignment.arrange([layer.raw for layer in mlp.layers(alignment.path)])
    return read_block(mark, np.stack(mark.masks.take(dict(zip(mlp.carrier.layer_names[1:], arranged, strict=True)))))


def read_block(mark: WeightMark, block: NDArray) -> Extracted:
    """The watermark that `block` (matrices, width, width) holds, scored against the original."""
    function = mark.function(np.stack(list(map(_unscaled, block, mark.initial_block()))))
    pixels, original = mark.medium.render(function), mark.watermark.pixels
    return Extracted(
        function, pixels, block.tobytes() == mark.data.block, psnr(pixels, original), ssim(pixels, original)
    )


def psnr(pixels: Pixels, original: Pixels) -> float:
    """-10 log10 of the mean squared difference, for bytes of one shape taken from 0 to 1. It is 100 at most."""
    return float(-10 * np.log10(max(np.mean(np.square((pixels.astype(float) - original) / 255)), 1e-10)))


def ssim(frames: Pixels, originals: Pixels) -> float:
    """Wang et al.'s, averaged over (frames, height, width, channels). scikit-image's loads without torch."""
    from skimage.metrics import structural_similarity

    grow = [(0, 0), *((0, max(0, 11 - side)) for side in frames.shape[1:3]), (0, 0)]
    pairs = zip(np.pad(frames, grow, "edge"), np.pad(originals, grow, "edge"), strict=True)
    options = {"channel_axis": 2, "data_range": 255, "gaussian_weights": True, "use_sample_covariance": False}
    return float(np.mean([structural_similarity(frame, original, **options) for frame, original in pairs]))
