"""Reconciling a photo and its mask with the size that their camera declares."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture import pictures
from iwnerf_ns.capture.layouts import Orientation
from iwnerf_ns.errors import InputError

MAX_SIDE = 1600
"""Unless told otherwise, photos are halved until they fit, as in nerfstudio."""
MAX_LABELS = 64
"""A mask with more levels than this is a soft one."""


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
        """True where a pixel is kept: any label but 0 or, in a soft or lossy mask, the brighter half."""
        levels = pictures.read_levels(self.path, as_shown=self.as_shown)
        lossless = self.path.suffix.lower() not in (".jpg", ".jpeg")
        black_is_zero = levels.min() == 0 or levels.max() < 128
        # A soft edge shows on every few rows, and sorting all of a large mask takes longer than decoding it.
        labelled = lossless and black_is_zero and len(np.unique(levels[:: 1 + len(levels) // 200])) <= MAX_LABELS
        kept = levels > (0 if labelled else levels.max() / 2)
        return pictures.resize(pictures.to_pixels(kept), self.size) > 127


@dataclass(frozen=True)
class PhotoFile:
    """A photo as a checkpoint remembers it."""

    path: str
    as_shown: bool = True
    mask: str | None = None
    circle: float | None = None
    """The radius of a fisheye's image, as a share of the picture's width."""

    @classmethod
    def of(cls, photo: Photo, mask: Path | None, circle: float | None = None) -> "PhotoFile":
        return cls(str(photo.path.absolute()), photo.as_shown, str(mask.absolute()) if mask else None, circle)

    def photo(self, size: tuple[int, int]) -> Photo:
        return Photo(Path(self.path), self.as_shown, size)

    def kept(self, size: tuple[int, int]) -> NDArray[np.bool_] | None:
        """The pixels to train on and to score, at this (width, height); None for all of them."""
        kept = None
        if self.mask:
            mask = Photo.fit(Path(self.mask), size, "shown" if self.as_shown else "stored")
            kept = replace(mask, size=size).read_mask()
        if self.circle:
            width, height = size
            down, across = np.ogrid[:height, :width]
            inside = np.hypot(across + 0.5 - width / 2, down + 0.5 - height / 2) <= self.circle * width
            kept = inside if kept is None else kept & inside
        return kept


def _same_aspect(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Equal but for rounding at the smaller size."""
    small, large = sorted([size, other], key=max)
    scale = max(small) / max(large)
    return all(abs(side - scale * full) <= 1.5 for side, full in zip(small, large, strict=True))


def training_size(size: tuple[int, int], downscale: float | None = None, scale: float = 1.0) -> tuple[int, int]:
    factor = downscale or 1
    while not downscale and max(size) / factor > MAX_SIDE:
        factor *= 2
    return max(1, int(size[0] * scale / factor)), max(1, int(size[1] * scale / factor))
