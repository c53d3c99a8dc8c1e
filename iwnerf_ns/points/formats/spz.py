"""Niantic's SPZ: one stream of bytes for each property. Versions 2 and 3 are one gzip file; 4 has Zstandard frames."""

import gzip
import io
import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.geometry.similarity import Similarity
from iwnerf_ns.intake.archives import zstd
from iwnerf_ns.points import harmonics
from iwnerf_ns.points.cloud import Gaussians, require_count
from iwnerf_ns.points.formats import packing

HEADER = struct.Struct("<4sIIBBBB")
"""Magic, version, count, degree, fractional bits, flags and, from version 4, the number of streams."""
MAX_EXTENSION_BYTES = 2**24
COLORS = 2
"""The streams are places, opacities, colours, scales, rotations and harmonics."""
COLOR_SCALE = 0.15
FLIP = Similarity(np.diag([1.0, -1.0, -1.0]))
"""Between the file's frame and the 3DGS PLY's, either way."""
ROTATION_SHIFTS = np.array([20, 10, 0], np.uint32)


@dataclass(frozen=True)
class _Contents:
    version: int
    count: int
    fractional_bits: int
    header: bytes
    streams: list[bytes]
    trailer: bytes = b""
    """Extensions, before version 4."""

    @classmethod
    def of(cls, data: bytes) -> "_Contents":
        is_gzip = not data.startswith(b"NGSP")
        file = gzip.GzipFile(fileobj=io.BytesIO(data)) if is_gzip else io.BytesIO(data)
        _, version, count, degree, bits, _, stream_count = HEADER.unpack(header := _exactly(file, HEADER.size))
        if version not in (2, 3, 4) or degree > 4:
            raise ValueError(f"it has version {version} and degree {degree}; iw-nerf reads versions 2 to 4")
        require_count(count)
        widths = (9, 1, 3, 3, 3 if version == 2 else 4, 3 * degree * (degree + 2))
        sizes = [count * width for width in widths if width]
        if version < 4:
            streams, trailer = [_exactly(file, size) for size in sizes], file.read(MAX_EXTENSION_BYTES)
            return cls(version, count, bits, header, streams, trailer + _exactly(file, 0, is_last=True))
        (table_start,) = struct.unpack_from("<I", data, HEADER.size)
        file.seek(table_start)
        table = np.frombuffer(_exactly(file, 16 * stream_count), "<u8").reshape(-1, 2).tolist()
        if [size for _, size in table] != sizes:
            raise ValueError("its streams are not of the sizes that its header claims")
        frames = [io.BytesIO(_exactly(file, min(packed, len(data)))) for packed, _ in table]
        streams = [_exactly(zstd.open(frame), size) for frame, size in zip(frames, sizes, strict=True)]
        return cls(version, count, bits, data[:table_start], streams)

    def to_bytes(self) -> bytes:
        if self.version < 4:
            return gzip.compress(b"".join([self.header, *self.streams, self.trailer]), 6, mtime=0)
        frames = [zstd.compress(stream) for stream in self.streams]
        table = np.array([list(map(len, frames)), list(map(len, self.streams))], "<u8").T
        return b"".join([self.header, table.tobytes(), *frames])


def _exactly(file: io.BufferedIOBase, size: int, is_last: bool = False) -> bytes:
    if len(data := file.read(size)) < size:
        raise ValueError("it is cut short")
    if is_last and file.read(1):
        raise ValueError("it holds far more than its header claims")
    return data


def _rotations(packed: NDArray) -> NDArray[np.float32]:
    if packed.shape[1] == 3:
        vectors = packed / np.float32(127.5) - 1
        return np.column_stack([vectors, np.sqrt((1 - np.square(vectors).sum(1)).clip(0))])
    words = packed.view("<u4")
    fields = words >> ROTATION_SHIFTS
    return packing.from_smallest_three(words[:, 0] >> 30, np.where(fields & 512, -1, 1) * (fields & 511) / 511)


def decode(data: bytes) -> Gaussians:
    contents = _Contents.of(data)
    count = contents.count
    places, opacities, colors, scales, rotations, *rest = (
        np.frombuffer(stream, np.uint8).reshape(count, -1) for stream in contents.streams
    )
    # Each coordinate is a signed 24-bit number, read as the top of a 32-bit one.
    fixed_point = np.pad(places.reshape(count, 3, 3), [(0, 0), (0, 0), (1, 0)]).view("<i4")[..., 0] >> 8
    levels: NDArray = (
        rest[0].reshape(count, -1, 3)[:, : harmonics.COUNTS[-1]].swapaxes(1, 2) if rest else harmonics.none(count)
    )
    return Gaussians(
        fixed_point.astype(np.float32) * np.float32(0.5**contents.fractional_bits),
        harmonics.to_color((colors / np.float32(255) - 0.5) / COLOR_SCALE),
        np.exp(scales / np.float32(16) - 10),
        _rotations(rotations),
        opacities[:, 0] / np.float32(255),
        levels / np.float32(128) - 1,
    ).moved(FLIP)


def _color_stream(colors: NDArray) -> bytes:
    return packing.to_levels(0.5 + COLOR_SCALE * harmonics.from_color(colors)).astype(np.uint8).tobytes()


def encode(gaussians: Gaussians) -> bytes:
    """As version 3, which most viewers open."""
    gaussians = gaussians.moved(FLIP)
    bits = int(np.clip(22 - np.ceil(np.log2(np.abs(gaussians.places).max() + 1)), 0, 12))
    fixed_point = np.ascontiguousarray(np.rint(gaussians.places * 2**bits), "<i4")
    largest, three = packing.smallest_three(gaussians.unit_rotations())
    fields = packing.to_levels(np.abs(three), 511) | (three < 0).astype(np.uint32) << 9
    words = largest.astype(np.uint32) << 30 | np.bitwise_or.reduce(fields << ROTATION_SHIFTS, 1)
    streams = [
        fixed_point.view(np.uint8).reshape(-1, 4)[:, :3].tobytes(),
        packing.to_levels(gaussians.opacities).astype(np.uint8).tobytes(),
        _color_stream(gaussians.colors),
        packing.to_levels((np.log(gaussians.scales.clip(1e-30)) + 10) * 16 / 255).astype(np.uint8).tobytes(),
        words.astype("<u4").tobytes(),
        packing.to_levels((gaussians.harmonics.swapaxes(1, 2) + 1) * 128 / 255).astype(np.uint8).tobytes(),
    ]
    header = HEADER.pack(b"NGSP", 3, len(gaussians), harmonics.COUNTS.index(gaussians.harmonics.shape[2]), bits, 0, 0)
    return _Contents(3, len(gaussians), bits, header, streams).to_bytes()


def recolor(data: bytes, colors: NDArray) -> bytes:
    contents = _Contents.of(data)
    contents.streams[COLORS] = _color_stream(colors)
    return contents.to_bytes()
