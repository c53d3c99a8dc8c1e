"""Image files to 8-bit arrays. Watermarks, photos, masks and suspects are all read here."""

import base64
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence, UnidentifiedImageError

from iwnerf_ns.errors import InputError, reading

Pixels = NDArray[np.uint8]
MAX_PIXELS = 170_000_000
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".avif", ".heic", ".heif")
VIDEO_SUFFIXES = (".gif", ".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi")
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF")
"""Listed because Pillow would otherwise hand a PostScript file, whatever its name, to Ghostscript."""
TURNED_BY_DECODER = ("TIFF", "HEIF")
"""These formats are always decoded as shown."""
UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}

pillow_heif.register_heif_opener()


def open_picture(path: Path) -> Image.Image:
    """The file with only its header read."""
    Image.init()
    with reading(path, "image"), warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        image = Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN])
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise InputError(f"{path} has more than {MAX_PIXELS // 10**6} megapixels, which is the limit")
    return image


def is_picture(path: Path) -> bool:
    """By its content. One that is recognised may still be damaged, or too large."""
    try:
        open_picture(path).close()
    except InputError as error:
        return not isinstance(error.__cause__, UnidentifiedImageError)
    return True


def read_pages(path: Path) -> Iterator[Pixels]:
    """Each picture in a file, as shown: the frames of an animation, the pages of a TIFF, or the only one."""
    with open_picture(path) as source, reading(path, "image"):
        for page in ImageSequence.Iterator(source):
            if page.width * page.height > MAX_PIXELS:
                raise ValueError(f"a page has more than {MAX_PIXELS // 10**6} megapixels, which is the limit")
            yield flatten(np.array(_to_eight_bits(_turned(page, as_shown=True))))


def _orientation(image: Image.Image) -> int:
    """The EXIF value, from 2 to 8, or 1 for a picture that is shown as it is stored."""
    # A PNG's getexif() decodes every pixel unless its EXIF came before them.
    tags = image.getexif() if image.format != "PNG" or "exif" in image.info else {}
    value = image.info.get("original_orientation") or tags.get(ExifTags.Base.Orientation, 1)
    return value if value in UNDO_ORIENTATION else 1


def sizes(path: Path) -> tuple[tuple[int, int], tuple[int, int] | None]:
    """(width, height) as stored and, if an EXIF tag turns or flips the picture, as shown."""
    with open_picture(path) as image, reading(path, "image"):
        orientation, decoded = _orientation(image), image.size
    if orientation == 1:
        return decoded, None
    other = (decoded[1], decoded[0]) if orientation > 4 else decoded
    return (other, decoded) if image.format in TURNED_BY_DECODER else (decoded, other)


def may_be_transparent(path: Path) -> bool:
    with open_picture(path) as image:
        return image.has_transparency_data


def read_picture(path: Path, size: tuple[int, int] | None = None, *, as_shown: bool = True) -> Pixels:
    """RGB, or RGBA where some pixel is transparent; optionally resized to (width, height)."""
    with open_picture(path) as source, reading(path, "image"):
        if size:
            # A JPEG is decoded at no less than twice the size wanted. Only the short side counts, whichever way up.
            source.draft(None, (2 * min(size),) * 2)
        image = _to_eight_bits(_turned(source, as_shown))
        if size and size != image.size:
            image = image.resize(size, Image.Resampling.LANCZOS)
        pixels = np.array(image)
    return np.ascontiguousarray(pixels[..., :3]) if image.mode == "RGBA" and pixels[..., 3].min() == 255 else pixels


def _turned(image: Image.Image, as_shown: bool) -> Image.Image:
    if image.format not in TURNED_BY_DECODER:
        return ImageOps.exif_transpose(image) if as_shown else image
    undo = UNDO_ORIENTATION.get(_orientation(image))
    return image if as_shown or undo is None else image.transpose(undo)


def read_levels(path: Path, *, as_shown: bool = True) -> NDArray:
    """One brightness a pixel at the file's own bit depth, and 0 where it is transparent."""
    with open_picture(path) as source, reading(path, "image"):
        image = _turned(source, as_shown)
        if image.mode.startswith("I") or image.mode == "F":
            return np.asarray(image)
        return flatten(np.asarray(_to_eight_bits(image)), 0.0).max(-1)


def _to_eight_bits(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image)
        grey = Image.fromarray(to_pixels(values / (1.0 if image.mode == "F" else 65535.0)))
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(to_pixels(values != image.info["transparency"])))
        image = grey
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def to_pixels(values: NDArray) -> Pixels:
    """Values in [0, 1] to bytes."""
    return np.rint(np.clip(values, 0, 1) * 255).astype(np.uint8)


def flatten(pixels: Pixels, background: float | NDArray = 1.0) -> Pixels:
    """RGBA over a background; RGB as it is."""
    if pixels.shape[-1] == 3:
        return pixels
    alpha = pixels[..., 3:] / np.float32(255)
    return to_pixels(pixels[..., :3] / np.float32(255) * alpha + background * (1 - alpha))


def resize(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    return np.array(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS))


def central(pixels: Pixels, side: int) -> Pixels:
    """The middle, at most `side` pixels each way."""
    top, left = (max(0, length - side) // 2 for length in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]


def size_within(width: int, height: int, area: float) -> tuple[int, int]:
    """The size with this aspect ratio and at most about `area` pixels. Never larger than the original."""
    scale = min(1.0, (area / (width * height)) ** 0.5)
    return max(1, round(width * scale)), max(1, round(height * scale))


def data_url(pixels: Pixels, kind: str = "png") -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind, compress_level=3, quality=85)
    return f"data:image/{kind};base64," + base64.b64encode(buffer.getvalue()).decode()
