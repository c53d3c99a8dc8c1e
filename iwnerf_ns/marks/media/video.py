"""A short clip. Its sound is dropped."""

from pathlib import Path

import numpy as np

from iwnerf_ns.capture import pictures
from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.capture.videos import open_media, shown, write_video
from iwnerf_ns.errors import InputError
from iwnerf_ns.marks.media import Function, Medium
from iwnerf_ns.marks.media.image import Picture, on_contrasting_background

MAX_SECONDS = 10
MAX_FRAMES = 24
PIXELS_PER_PARAMETER = 3


class Clip(Medium):
    suffixes = pictures.VIDEO_SUFFIXES
    output = "watermark.mp4"
    steps = 3000

    @classmethod
    def read(cls, path: Path, parameters: int) -> Medium:
        frames, times, end = [], [], 0.0
        with open_media(path, "video") as container:
            for frame in container.decode(video=0):
                times.append(frame.time or 0.0)
                end = times[-1] + float((frame.duration or 0) * (frame.time_base or 0))
                if times[-1] - times[0] > MAX_SECONDS or len(times) > 240 * MAX_SECONDS:
                    raise InputError(f"the watermark {path} is longer than {MAX_SECONDS} s, which is the limit")
                pixels = shown(frame, "rgba")
                frames.append(
                    pictures.resize(pixels, pictures.size_within(pixels.shape[1], len(pixels), parameters / 2))
                )
        if not frames:
            raise InputError(f"{path} holds no video frames")
        if len(frames) == 1:
            return Picture.of(on_contrasting_background(frames[0])[None])
        count, seconds = min(len(frames), MAX_FRAMES), max(end - times[0], 0.01)
        chosen = np.searchsorted(times, times[0] + seconds * (np.arange(count) + 0.5) / count) - 1
        height, width, _ = frames[0].shape
        size = pictures.size_within(width, height, parameters * PIXELS_PER_PARAMETER / count)
        strip = on_contrasting_background(np.concatenate([pictures.resize(frames[index], size) for index in chosen]))
        return cls.of(strip.reshape(count, size[1], size[0], 3), rate=count / seconds)

    def write(self, pixels: Pixels, function: Function, path: Path) -> None:
        write_video(path, pixels, self.content.rate, qp=10)


MEDIUM = Clip
