"""Video and sound files, through PyAV."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.errors import InputError, reading

CONTAINERS = "mov,matroska,avi,gif,mpegts,mpeg,flv,ogg,wav,flac,mp3,aiff,aac"
"""No playlists or scripts: those would make FFmpeg open whatever files and addresses they name."""


@contextmanager
def open_media(path: Path, expected: str) -> Iterator[Any]:
    with reading(path, expected), av.open(str(path.resolve()), options={"format_whitelist": CONTAINERS}) as container:
        if not (container.streams.audio if expected == "sound" else container.streams.video):
            raise InputError(f"{path} holds no {expected}")
        yield container


def shown(frame: Any, channels: str = "rgb24") -> Pixels:
    """A frame as a player shows it: turned as the camera was held, with square pixels assumed."""
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format=channels), round(frame.rotation / 90)))


def sample_frames(path: Path, count: int) -> list[tuple[float, Pixels]]:
    """Up to `count` (seconds, frame) pairs spread over a video. It seeks, so the video's length costs nothing."""
    frames: dict[float, Pixels] = {}
    with open_media(path, "video") as container:
        start, length = (container.start_time or 0) / av.time_base, (container.duration or 0) / av.time_base
        for index in range(count):
            wanted = start + length * index / count
            if index and length:
                container.seek(int(wanted * av.time_base))
            # A file that states no length, as screen recorders write, is read forwards a second at a time.
            wanted += 0 if length else index
            frame = next((f for f in container.decode(video=0) if (f.time or 0) >= wanted - 1e-3), None)
            if frame is None:
                break
            frames[frame.time or 0.0] = shown(frame)
    if not frames:
        raise InputError(f"{path} holds no video frames")
    return list(frames.items())


def write_video(path: Path, frames: Iterable[Pixels], rate: float, qp: int | None = None) -> None:
    """H.264 in 4:2:0, which every player opens. An odd last row or column is repeated.

    The default quantiser is that of `ns-render`, which takes it from mediapy.
    """
    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream("libx264", Fraction(rate).limit_denominator(1001))
        for index, pixels in enumerate(frames):
            even = np.pad(pixels, ((0, len(pixels) % 2), (0, pixels.shape[1] % 2), (0, 0)), mode="edge")
            if index == 0:
                stream.height, stream.width, stream.pix_fmt = len(even), even.shape[1], "yuv420p"
                stream.options = {
                    "qp": str((20 if stream.height * stream.width <= 640 * 480 else 28) if qp is None else qp)
                }
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        container.mux(stream.encode())
