"""Reconciling a photo and its mask with the size that their camera declares."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture import pictures
from iwnerf_ns.capture.layouts import Orientation
from iwnerf_ns.errors import InputError

MAX_SIDE = 1600
"""Unless told otherwise, photos are halved until they fit, as in nerfstudio."""


@dataclass(frozen=True)
class Photo:
    """A file, which way up to read it, and at what (width, height)."""

    path: Path
    as_shown: bool
    size: tuple[int, int]

    @classmethod
    def fit(cls, path: Path, declared: tuple[int, int], orientation: Orientation) -> "Photo":
        """The way of reading `path` that has the declared aspect ratio, at the file's own resolution."""
        stored, shown = pictures.sizes(path)
        options = [cls(path, True, shown)] if shown else []
        options = [photo for photo in [*options, cls(path, False, stored)] if _same_aspect(photo.size, declared)]
        if not options:
            raise InputError(
                f"{path} is {stored[0]} x {stored[1]} but its camera is {declared[0]} x {declared[1]}, another shape"
            )
        if len(options) > 1 and orientation == "unknown":
            raise InputError(
                f"{path} has an EXIF rotation and fits its camera either way; save it as the poses saw it, untagged"
            )
        return options[-1 if orientation == "stored" else 0]

    def read(self) -> pictures.Pixels:
        return pictures.read_picture(self.path, self.size, as_shown=self.as_shown)

    def read_mask(self) -> NDArray[np.bool_]:
        """True where the mask is bright and not transparent. A mask of zeros and ones counts too."""
        levels = pictures.flatten(self.read(), 0.0).max(-1)
        return levels > int(levels.max()) // 2


def _same_aspect(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Equal but for rounding at the smaller size."""
    small, large = sorted([size, other], key=max)
    scale = max(small) / max(large)
    return all(abs(side - scale * full) <= 1.5 for side, full in zip(small, large, strict=True))


def training_size(size: tuple[int, int], downscale: int | None = None, scale: float = 1.0) -> tuple[int, int]:
    factor = downscale or 1
    while not downscale and max(size) / factor > MAX_SIDE:
        factor *= 2
    return max(1, int(size[0] * scale / factor)), max(1, int(size[1] * scale / factor))
