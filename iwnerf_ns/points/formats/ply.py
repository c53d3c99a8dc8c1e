"""The 3DGS PLY: a row of floats for each Gaussian, with logarithms of scales and logits of opacities."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from iwnerf_ns.points import harmonics
from iwnerf_ns.points.cloud import Gaussians, require_count
from iwnerf_ns.points.formats import ply_tables
from iwnerf_ns.points.formats.packing import W_FIRST
from iwnerf_ns.points.formats.ply_tables import columns

FLAT = 1e-3
"""2D Gaussians have no third scale. They get this share of their smaller one."""


def _numbered(name: str, count: int) -> list[str]:
    return [f"{name}_{number}" for number in range(count)]


def harmonics_in(table: NDArray) -> NDArray[np.float32]:
    """(n, 3, k), up to degree 3."""
    stored = sum(name.startswith("f_rest_") for name in table.dtype.names or ()) // 3
    count = max(each for each in harmonics.COUNTS if each <= stored)
    names = [f"f_rest_{channel * stored + number}" for channel in range(3) for number in range(count)]
    return columns(table, *names).reshape(len(table), 3, count)


def decode(data: bytes) -> Gaussians:
    require_count(ply_tables.Header.of(data).count("vertex"))
    table = ply_tables.read(data)["vertex"]
    scales = np.exp(columns(table, *_numbered("scale", 3 if "scale_2" in (table.dtype.names or ()) else 2)))
    return Gaussians(
        columns(table, *"xyz", kind=np.result_type(table["x"], np.float32).type),
        harmonics.to_color(columns(table, *_numbered("f_dc", 3))),
        scales if scales.shape[1] == 3 else np.column_stack([scales, FLAT * scales.min(1)]),
        columns(table, "rot_1", "rot_2", "rot_3", "rot_0"),
        expit(table["opacity"].astype(np.float32)),
        harmonics_in(table),
    )


def _named(name: str, values: NDArray) -> dict[str, NDArray]:
    return dict(zip(_numbered(name, values.shape[1]), values.astype(np.float32).T, strict=True))


def encode(gaussians: Gaussians) -> bytes:
    vertices = dict(zip("xyz", gaussians.places.astype(np.float32).T, strict=True))
    vertices |= _named("f_dc", harmonics.from_color(gaussians.colors))
    vertices |= _named("f_rest", gaussians.harmonics.reshape(len(gaussians), -1))
    vertices["opacity"] = logit(gaussians.opacities.clip(1e-6, 1 - 1e-6)).astype(np.float32)
    vertices |= _named("scale", np.log(gaussians.scales.clip(1e-30))) | _named("rot", gaussians.rotations[:, W_FIRST])
    return ply_tables.write({"vertex": vertices})


def recolor(data: bytes, colors: NDArray) -> bytes:
    return ply_tables.changed(data, {"vertex": _named("f_dc", harmonics.from_color(colors))})
