"""PlayCanvas's compressed PLY: four words for each Gaussian, within ranges that chunks of 256 share."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from iwnerf_ns.points import harmonics
from iwnerf_ns.points.cloud import Gaussians, require_count
from iwnerf_ns.points.formats import packing, ply_tables
from iwnerf_ns.points.formats.ply import harmonics_in

CHUNK = 256
VECTOR_BITS, COLOR_BITS, ROTATION_BITS = (11, 10, 11), (8, 8, 8, 8), (2, 10, 10, 10)
"""From a word's highest bits to its lowest."""
PLACE, SCALE, COLOR = ("x", "y", "z"), ("scale_x", "scale_y", "scale_z"), ("r", "g", "b")
HARMONIC_RANGE = 8


def _shifts(bits: tuple[int, ...]) -> NDArray:
    return (32 - np.cumsum(bits)).astype(np.uint32)


def _unpack(words: NDArray, bits: tuple[int, ...]) -> NDArray[np.float32]:
    """Each field from 0 to 1."""
    tops = (2 ** np.array(bits) - 1).astype(np.uint32)
    return (words[:, None] >> _shifts(bits) & tops).astype(np.float32) / tops.astype(np.float32)


def _pack(shares: NDArray, bits: tuple[int, ...]) -> NDArray[np.uint32]:
    fields = [packing.to_levels(column, 2**count - 1) for column, count in zip(shares.T, bits, strict=True)]
    return np.bitwise_or.reduce(np.column_stack(fields) << _shifts(bits), 1)


def _from_ranges(shares: NDArray, chunks: NDArray, names: tuple[str, ...]) -> NDArray[np.float32]:
    low, high = (ply_tables.columns(chunks, *(f"{end}_{name}" for name in names)) for end in ("min", "max"))
    chunk = np.arange(len(shares)) // CHUNK
    return low[chunk] + shares * (high - low)[chunk]


def _to_ranges(values: NDArray, names: tuple[str, ...]) -> tuple[NDArray, dict[str, NDArray]]:
    """Each value's share of its chunk's range, and those ranges as columns."""
    values, starts = values.astype(np.float32), np.arange(0, len(values), CHUNK)
    ends = {"min": np.fmin.reduceat(values, starts), "max": np.fmax.reduceat(values, starts)}
    chunk = np.arange(len(values)) // CHUNK
    ranges = {f"{end}_{name}": ends[end][:, number] for end in ends for number, name in enumerate(names)}
    return packing.share_between(values, ends["min"][chunk], ends["max"][chunk]), ranges


def _has_color_ranges(chunks: NDArray) -> bool:
    """The format's first version has none."""
    return "min_r" in (chunks.dtype.names or ())


def decode(data: bytes) -> Gaussians:
    require_count(ply_tables.Header.of(data).count("vertex"))
    tables = ply_tables.read(data)
    chunks, words = tables["chunk"], tables["vertex"]
    if len(chunks) * CHUNK < len(words) or len(tables.get("sh", words)) != len(words):
        raise ValueError("its tables differ in length")
    rgba, rotation = _unpack(words["packed_color"], COLOR_BITS), words["packed_rotation"]
    quaternions = packing.from_smallest_three(rotation >> 30, 2 * _unpack(rotation, ROTATION_BITS)[:, 1:] - 1)
    levels = harmonics_in(tables["sh"]) if "sh" in tables else harmonics.none(len(words))
    return Gaussians(
        _from_ranges(_unpack(words["packed_position"], VECTOR_BITS), chunks, PLACE),
        _from_ranges(rgba[:, :3], chunks, COLOR) if _has_color_ranges(chunks) else rgba[:, :3].copy(),
        np.exp(_from_ranges(_unpack(words["packed_scale"], VECTOR_BITS), chunks, SCALE)),
        quaternions[:, packing.W_LAST],
        rgba[:, 3].copy(),
        (levels - 127.5) * np.float32(HARMONIC_RANGE / 256),
    )


def encode(gaussians: Gaussians) -> bytes:
    # In a k-d tree's order, each chunk spans little space.
    gaussians = gaussians[KDTree(gaussians.places, CHUNK).indices]
    places, place_ranges = _to_ranges(gaussians.places, PLACE)
    scales, scale_ranges = _to_ranges(np.log(gaussians.scales.clip(1e-9)), SCALE)
    colors, color_ranges = _to_ranges(gaussians.colors, COLOR)
    largest, three = packing.smallest_three(gaussians.unit_rotations()[:, packing.W_FIRST])
    words = {
        "packed_position": _pack(places, VECTOR_BITS),
        "packed_rotation": _pack(np.column_stack([largest / 3, (three + 1) / 2]), ROTATION_BITS),
        "packed_scale": _pack(scales, VECTOR_BITS),
        "packed_color": _pack(np.column_stack([colors, gaussians.opacities]), COLOR_BITS),
    }
    tables = {"chunk": place_ranges | scale_ranges | color_ranges, "vertex": words}
    if gaussians.harmonics.size:
        levels = (256 * (gaussians.harmonics.reshape(len(gaussians), -1) / HARMONIC_RANGE + 0.5)).clip(0, 255)
        tables["sh"] = {f"f_rest_{number}": column for number, column in enumerate(levels.astype(np.uint8).T)}
    return ply_tables.write(tables)


def recolor(data: bytes, colors: NDArray) -> bytes:
    """The chunks' colour ranges follow, or a chunk of one plain colour could hold no pattern."""
    tables = ply_tables.read(data)
    shares, ranges = _to_ranges(colors, COLOR) if _has_color_ranges(tables["chunk"]) else (colors, {})
    words = _pack(shares, COLOR_BITS[:3]) | tables["vertex"]["packed_color"] & 0xFF
    return ply_tables.changed(data, {"chunk": ranges, "vertex": {"packed_color": words}})
