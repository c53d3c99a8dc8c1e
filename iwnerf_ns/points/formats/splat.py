""".splat: 32 bytes for each Gaussian, with no header and no harmonics."""

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.points import harmonics
from iwnerf_ns.points.cloud import Gaussians, require_count
from iwnerf_ns.points.formats.packing import W_FIRST, W_LAST, to_levels

ROW = np.dtype([("place", "<f4", 3), ("scale", "<f4", 3), ("color", "u1", 3), ("opacity", "u1"), ("rotation", "u1", 4)])


def decode(data: bytes) -> Gaussians:
    if len(data) % ROW.itemsize:
        raise ValueError(f"it is cut short: its size is no multiple of {ROW.itemsize} bytes")
    rows: NDArray = np.frombuffer(data, ROW)
    require_count(len(rows))
    colors, opacities = (rows[name] / np.float32(255) for name in ("color", "opacity"))
    rotations = rows["rotation"][:, W_LAST] / np.float32(128) - 1
    return Gaussians(
        rows["place"].copy(), colors, rows["scale"].copy(), rotations, opacities, harmonics.none(len(rows))
    )


def encode(gaussians: Gaussians) -> bytes:
    rows = np.empty(len(gaussians), ROW)
    rows["place"], rows["scale"] = gaussians.places, gaussians.scales
    rows["color"], rows["opacity"] = to_levels(gaussians.colors), to_levels(gaussians.opacities)
    rows["rotation"] = np.rint(128 * (gaussians.unit_rotations()[:, W_FIRST] + 1)).clip(0, 255)
    return rows.tobytes()


def recolor(data: bytes, colors: NDArray) -> bytes:
    rows = np.frombuffer(data, ROW).copy()
    rows["color"] = to_levels(colors)
    return rows.tobytes()
