"""A suspect that is an image, a folder of images with or without poses, or a video."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from iwnerf_ns.capture import pictures
from iwnerf_ns.capture.layouts import find_layout, list_pictures, read_capture
from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.check.landmarks import Query
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.camera import View

MAX_PICTURES = 12
"""Spread evenly over the folder or the video."""


@dataclass(frozen=True, eq=False)
class Picture:
    name: str
    pixels: Pixels
    hint: View | None = None
    """The camera that the suspect declares, in the suspect's own frame."""

    @cached_property
    def query(self) -> Query:
        return Query(self.pixels)


def read_footage(path: Path) -> tuple[list[Picture], list[Path]]:
    """The pictures to test, and the files that they came from."""
    hints: dict[Path, View | None]
    if find_layout(path):
        hints = {frame.photo: View.of(frame) for frame in read_capture(path).frames}
    elif path.is_dir():
        folders = [path, *sorted(child for child in path.glob("[!.]*") if child.is_dir())]
        hints = dict.fromkeys(next(filter(None, map(list_pictures, folders)), []))
        videos = [child for child in path.glob("[!.]*") if child.suffix.lower() in pictures.VIDEO_SUFFIXES]
        if not hints and len(videos) == 1 and videos[0].is_file():
            return read_footage(videos[0])
    elif path.suffix.lower() in pictures.SUFFIXES:
        hints = {path: None}
    else:
        from iwnerf_ns.capture.videos import sample_frames

        try:
            frames = sample_frames(path, MAX_PICTURES)
        except InputError as error:
            raise InputError(f"{path} is not a model, an image or a video ({error})") from error
        return [Picture(f"{path.name} at {seconds:.2f} s", pixels) for seconds, pixels in frames], [path]
    if not hints:
        raise InputError(f"{path} holds no checkpoint and no images")
    listed = list(hints)
    files = [listed[index] for index in np.unique(np.linspace(0, len(listed) - 1, MAX_PICTURES).round().astype(int))]
    found = []
    for file in files:
        pixels, hint = pictures.flatten(pictures.read_picture(file)), hints[file]
        name = f"{file.parent.name}/{file.name}" if path.is_dir() else file.name
        name = name.encode(errors="replace").decode()
        found.append(Picture(name, pixels, hint.resized(*pixels.shape[1::-1]) if hint else None))
    return found, files
