"""Video and sound files, through PyAV."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from iwnerf_ns.capture import hdr
from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.errors import InputError, reading

CONTAINERS = "mov,matroska,avi,gif,mpegts,mpeg,flv,asf,ogg,h264,hevc,apng,wav,flac,mp3,aiff,aac"
"""No playlists or scripts: those would make FFmpeg open whatever files and addresses they name."""
SECONDS_APART = 1.0
OPENING_SECONDS, OPENING_APART = 3.0, 0.25
"""The opening is looked at more closely, since it may be all that there is."""


def _open(path: Path) -> Any:
    return av.open(str(path.resolve()), options={"format_whitelist": CONTAINERS}, metadata_errors="replace")


def is_video(path: Path) -> bool:
    try:
        with _open(path) as container:
            return bool(container.streams.video)
    except av.FFmpegError:
        return False


@contextmanager
def open_media(path: Path, expected: str) -> Iterator[Any]:
    with reading(path, expected), _open(path) as container:
        if not (container.streams.audio if expected == "sound" else container.streams.video):
            raise InputError(f"{path} holds no {expected}")
        yield container


def shown(frame: Any, channels: str = "rgb24") -> Pixels:
    """A frame as a player shows it: turned as the camera was held, with square pixels assumed."""
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format=channels), round(frame.rotation / 90)))


def spaced_frames(path: Path) -> Iterator[tuple[float, Pixels]]:
    """(seconds, frame) from the start to the end: one in each second, and more of the opening.

    It never seeks, since many files state no length or have no index. A damaged part raises once the rest is read.
    """
    with open_media(path, "video") as container:
        stream = container.streams.best("video")
        stream.thread_type = "AUTO"
        start, slot, seconds, damage = None, None, 0.0, None
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError as error:
                frames, damage = [], error
            for frame in frames:
                start = (frame.time or 0.0) if start is None else start
                seconds = seconds + 1 / float(stream.guessed_rate or 25) if frame.time is None else frame.time - start
                spacing = OPENING_APART if seconds < OPENING_SECONDS else SECONDS_APART
                # Frames that no other is predicted from need not be decoded at all.
                stream.codec_context.skip_frame = "DEFAULT" if seconds < OPENING_SECONDS else "NONREF"
                if slot != (slot := spacing * int(seconds / spacing + 1e-6)):
                    yield seconds, _as_played(frame, stream.sample_aspect_ratio or 1)
        if damage or start is None:
            raise ValueError("some of its frames are damaged" if damage else "it holds no frames")


def _as_played(frame: Any, pixel_aspect: Fraction | int) -> Pixels:
    """Upright, with square pixels, and in standard dynamic range."""
    size = {"width": round(frame.width * pixel_aspect), "height": frame.height, "interpolation": "BICUBIC"}
    if frame.color_trc in hdr.TO_LINEAR:
        pixels = hdr.to_standard(frame.to_ndarray(format="rgb48le", **size), frame.color_trc)
    else:
        pixels = frame.to_ndarray(format="rgb24", **size)
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def write_video(
    path: Path, frames: Iterable[Pixels], rate: float, qp: int | None = None, preset: str = "medium"
) -> None:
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
                    "qp": str((20 if stream.height * stream.width <= 640 * 480 else 28) if qp is None else qp),
                    "preset": preset,
                }
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        container.mux(stream.encode())
