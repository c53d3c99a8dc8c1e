"""A picture, or text drawn as one."""

import textwrap
import unicodedata
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from iwnerf_ns.capture import pictures
from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.errors import InputError
from iwnerf_ns.marks.media import Function, Medium

PIXELS_PER_PARAMETER = 0.5
MAX_CHARACTERS = 120


class Picture(Medium):
    output = "watermark.png"

    @classmethod
    def read(cls, path: Path, parameters: int) -> Medium:
        stored, shown = pictures.sizes(path)
        size = pictures.size_within(*(shown or stored), parameters * PIXELS_PER_PARAMETER)
        pixels = on_contrasting_background(pictures.read_picture(path, size))
        if (pixels == pixels[0, 0]).all():
            raise InputError(f"the watermark {path} is one flat colour, so it would show nobody's name")
        return cls.of(pixels[None])

    @classmethod
    def from_text(cls, text: str, parameters: int) -> Medium:
        from matplotlib import ft2font, get_data_path

        text = unicodedata.normalize("NFC", " ".join(text.split()))
        if not 0 < len(text) <= MAX_CHARACTERS:
            raise InputError(f"the watermark text needs 1 to {MAX_CHARACTERS} characters; it has {len(text)}")
        font_file = str(Path(get_data_path(), "fonts", "ttf", "DejaVuSans-Bold.ttf"))
        glyphs = ft2font.FT2Font(font_file).get_charmap()
        # Right-to-left scripts need shaping that Pillow has only on some systems.
        if missing := [c for c in text if ord(c) not in glyphs or unicodedata.bidirectional(c) in ("R", "AL")]:
            raise InputError(f"the built-in font cannot draw {missing[0]!r}; pass the text as an image to --watermark")
        lines = textwrap.fill(text, max(12, round(2.2 * len(text) ** 0.5)))
        font = ImageFont.truetype(font_file, 48)
        box = ImageDraw.Draw(Image.new("L", (1, 1))).textbbox((0, 0), lines, font, align="center")
        page = Image.new("RGB", (int(box[2] - box[0]) + 32, int(box[3] - box[1]) + 32), "white")
        ImageDraw.Draw(page).text((16 - box[0], 16 - box[1]), lines, "black", font, align="center")
        size = pictures.size_within(*page.size, parameters * PIXELS_PER_PARAMETER)
        return cls.of(pictures.resize(np.array(page), size)[None])

    def write(self, pixels: Pixels, function: Function, path: Path) -> None:
        Image.fromarray(pixels[0]).save(path)


def on_contrasting_background(pixels: Pixels) -> Pixels:
    """Flatten onto white, black or grey: the first that hides next to none of the outline, else the best."""
    if pixels.shape[-1] == 3:
        return pixels
    from scipy.ndimage import binary_erosion

    solid = pixels[..., 3] > pixels[..., 3].max() / 2
    outline = pixels[solid & ~binary_erosion(solid, border_value=1), :3] / 255
    backgrounds = (1.0, 0.0, 0.5)
    hidden = [(np.abs(outline - grey).max(-1, initial=0) < 0.2).sum() / max(len(outline), 1) for grey in backgrounds]
    return pictures.flatten(pixels, backgrounds[int(np.maximum(hidden, 0.05).argmin())])


MEDIUM = Picture
