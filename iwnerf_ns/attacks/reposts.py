"""What people do to a render as they repost it."""

from collections.abc import Callable
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from iwnerf_ns.capture.pictures import Pixels, resize, to_pixels

Repost = Literal[
    "none", "page", "collage", "mirror", "turn", "stretch", "corner", "caption", "grey", "filter", "bars", "screen"
]
Generator = np.random.Generator
WORDS = ("scene", "download", "free", "model", "photoreal", "licence", "review", "price", "format", "preview", "new")


def other_picture(width: int, height: int, generator: Generator) -> Pixels:
    """Something unrelated, with edges, corners and texture at every scale, as a photo has."""
    colors = np.zeros((height, width, 3), np.float32)
    for cells in (3, 12, 48):
        colors += (
            cv2.resize(generator.random((cells, cells, 3), np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
            / 3
        )
    pixels = to_pixels(colors)
    for _ in range(150):
        centre, size = generator.random(2) * (width, height), width * 0.15 * generator.random() ** 3 + 3
        corners = centre + size * generator.standard_normal((generator.integers(3, 6), 2))
        cv2.fillPoly(pixels, [corners.astype(np.int32)], generator.integers(256, size=3).tolist(), cv2.LINE_AA)
    return pixels


def _text(generator: Generator, words: int) -> str:
    return " ".join(generator.choice(WORDS, words))


def _page(pixels: Pixels, generator: Generator) -> Pixels:
    height, width = pixels.shape[:2]
    page = Image.new("RGB", (max(1280, 2 * width), max(900, 2 * height)), "#f4f4f4")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(16)
    draw.rectangle((0, 0, page.width, 60), "#203040")
    for top in range(90, page.height - 220, 26):
        draw.text((width + 110, top), _text(generator, 11), "#222", font)
    for left in range(60, page.width - 200, 200):
        page.paste(Image.fromarray(other_picture(170, 130, generator)), (left, page.height - 170))
    page.paste(Image.fromarray(pixels), (60, 90))
    return np.array(page)


def _collage(pixels: Pixels, generator: Generator) -> Pixels:
    others = [other_picture(pixels.shape[1], len(pixels), generator) for _ in range(3)]
    return np.vstack([np.hstack(others[:2]), np.hstack([others[2], pixels])])


def _turn(pixels: Pixels, _: Generator) -> Pixels:
    return np.array(Image.fromarray(pixels).rotate(105, Image.Resampling.BICUBIC, expand=True))


def _corner(pixels: Pixels, _: Generator) -> Pixels:
    """A little more than the lower left quarter."""
    return pixels[round(0.4 * len(pixels)) :, : round(0.6 * pixels.shape[1])]


def _caption(pixels: Pixels, generator: Generator) -> Pixels:
    image = Image.fromarray(pixels)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(max(8, image.height // 12))
    draw.rectangle((0, 0.85 * image.height, image.width, image.height), "black")
    for top in (0.42, 0.87):
        draw.text(
            (8, top * image.height), _text(generator, 6).upper(), "white", font, stroke_width=2, stroke_fill="black"
        )
    return np.array(image)


def _filter(pixels: Pixels, _: Generator) -> Pixels:
    """Sharpened, warmed, with more contrast and darker corners."""
    colors = np.array(Image.fromarray(pixels).filter(ImageFilter.UnsharpMask(2, 80))) / 255
    curved = (colors + colors**2 * (3 - 2 * colors)) / 2
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, side) for side in pixels.shape[:2]), indexing="ij")
    return to_pixels(curved ** np.array([0.85, 1.0, 1.25]) * (1 - 0.2 * (rows**2 + columns**2))[..., None])


def _bars(pixels: Pixels, _: Generator) -> Pixels:
    return np.array(ImageOps.pad(Image.fromarray(pixels), (1280, 720), Image.Resampling.LANCZOS, color="black"))


def _screen(pixels: Pixels, generator: Generator) -> Pixels:
    """From one side, with the screen's pixel grid, glare, blur and sensor noise."""
    height, width = (2 * side for side in pixels.shape[:2])
    lit = resize(pixels, (width, height)) / np.float32(255)
    lit[::2] *= 0.9
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32) * (width, height)
    seen = np.array([[0.12, 0.08], [0.9, 0.17], [0.86, 0.88], [0.08, 0.95]]) * (width, height)
    homography = cv2.getPerspectiveTransform(corners.astype(np.float32), seen.astype(np.float32))
    photo = cv2.warpPerspective(lit, homography, (width, height), flags=cv2.INTER_LINEAR, borderValue=(0.1,) * 3)
    photo = 0.85 * cv2.GaussianBlur(photo, (0, 0), 1.0) ** 1.15 + np.linspace(0.02, 0.12, width)[:, None]
    return to_pixels(photo + 0.01 * generator.standard_normal(photo.shape))


REPOSTS: dict[str, Callable[[Pixels, Generator], Pixels]] = {
    "none": lambda pixels, _: pixels,
    "page": _page,
    "collage": _collage,
    "mirror": lambda pixels, _: pixels[:, ::-1],
    "turn": _turn,
    "stretch": lambda pixels, _: resize(pixels, (round(4 / 3 * pixels.shape[1]), len(pixels))),
    "corner": _corner,
    "caption": _caption,
    "grey": lambda pixels, _: np.array(Image.fromarray(pixels).convert("L").convert("RGB")),
    "filter": _filter,
    "bars": _bars,
    "screen": _screen,
}
