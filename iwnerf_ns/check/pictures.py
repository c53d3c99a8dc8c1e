"""A suspect's pictures and videos, as pictures to search."""

from collections.abc import Iterator
from pathlib import Path

from iwnerf_ns.capture import videos
from iwnerf_ns.capture.pictures import Pixels, open_picture, read_pages, resize, size_within
from iwnerf_ns.errors import InputError
from iwnerf_ns.locate.sightings import Picture
from iwnerf_ns.report.words import clock

MAX_SHORT_SIDE = 1600
MAX_AREA = 16_000_000
"""A larger picture is shrunk to these as it is read."""
MAX_PAGES = 2000


def _within_limits(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[:2]
    area = min(MAX_AREA, width * height * (MAX_SHORT_SIDE / min(width, height)) ** 2)
    return resize(pixels, size_within(width, height, area)) if area < width * height else pixels


def frames_of(path: Path) -> Iterator[Picture]:
    for seconds, pixels in videos.spaced_frames(path):
        yield Picture(_within_limits(pixels), seconds, f"at {clock(seconds)}")


def pages_of(path: Path) -> Iterator[Picture]:
    with open_picture(path) as image:
        several, played = getattr(image, "is_animated", False), image.format in ("GIF", "PNG")
    if several and played:
        yield from frames_of(path)
        return
    for number, pixels in enumerate(read_pages(path), 1):
        if number > MAX_PAGES:
            raise InputError(f"{path} has more than {MAX_PAGES:,} pictures, which is the limit")
        yield Picture(_within_limits(pixels), None, f"picture {number}" if several else "")
