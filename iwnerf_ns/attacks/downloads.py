"""Leaks as they are found: somewhere in a download, or somewhere in a long video."""

import io
import itertools
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta
from PIL import Image, ImageOps

from iwnerf_ns.attacks.base import Leak
from iwnerf_ns.attacks.footage import Screenshot, Video
from iwnerf_ns.attacks.reposts import other_picture
from iwnerf_ns.attacks.stolen import Stolen
from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.capture.videos import write_video

OTHER_SIZE = (640, 480)
SECONDS_PER_SHOT = 4


def _jpeg(pixels: Pixels) -> bytes:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


def hide_in_download(leaks: list[Pixels], others: int, folder: Path, generator: np.random.Generator) -> Path:
    """As JPEGs among `others` unrelated ones, in a zip inside a compressed tar."""
    inner, total = folder / "pictures.zip", others + len(leaks)
    hidden = dict(zip(generator.choice(total, len(leaks), replace=False).tolist(), leaks, strict=True))
    with zipfile.ZipFile(inner, "w") as archive:
        for number in range(total):
            pixels = hidden[number] if number in hidden else other_picture(*OTHER_SIZE, generator)
            archive.writestr(f"gallery/{number // 50:02d}/{number:05d}.jpg", _jpeg(pixels))
    with tarfile.open(folder / "download.tar.gz", "w:gz", compresslevel=1) as outer:
        outer.add(inner, "pack/extras/pictures.zip")
    inner.unlink()
    return folder / "download.tar.gz"


def cut_into_footage(
    clips: list[Iterable[Pixels]], others: int, size: tuple[int, int], fps: int, generator: np.random.Generator
) -> Iterator[Pixels]:
    """The clips, between bars, spread through `others` frames that pan over unrelated pictures."""
    per_shot = SECONDS_PER_SHOT * fps
    pictures = (other_picture(size[0] + 2 * per_shot, size[1], generator) for _ in itertools.count())
    pans = (picture[:, left : left + size[0]] for picture in pictures for left in range(0, 2 * per_shot, 2))
    before_each = round(others / (len(clips) + 0.6))
    for clip in clips:
        yield from itertools.islice(pans, before_each)
        yield from (np.array(ImageOps.pad(Image.fromarray(frame), size, color="black")) for frame in clip)
    yield from itertools.islice(pans, max(0, others - len(clips) * before_each))


@dataclass(frozen=True, kw_only=True)
class Download(Screenshot):
    """Hide one render among other pictures, as a JPEG in a zip inside a compressed tar."""

    pictures: Annotated[int, Meta(ge=0, le=100_000)] = 100
    """How many others."""

    def apply(self, stolen: Stolen, folder: Path) -> Leak:
        return Leak(hide_in_download([self.picture(stolen)], self.pictures, folder, self.generator()))


@dataclass(frozen=True, kw_only=True)
class LongVideo(Video):
    """Cut a short flight into a long video of other things, between bars."""

    seconds: Annotated[float, Meta(gt=0, le=600)] = 2.0
    """Of the flight."""
    length: Annotated[float, Meta(gt=0, le=7200)] = 60.0
    """Seconds of other things."""
    height: Annotated[int, Meta(ge=90, le=2160)] = 720
    """Of the video, which is 16:9."""

    def apply(self, stolen: Stolen, folder: Path) -> Leak:
        size, others = (self.height * 16 // 9, self.height), round(self.length * self.fps)
        frames = cut_into_footage([self.frames(stolen)], others, size, self.fps, self.generator())
        write_video(folder / "video.mp4", frames, self.fps, self.qp, preset="veryfast")
        return Leak(folder / "video.mp4")
