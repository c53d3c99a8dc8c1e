"""Gaussians to pixels on a CPU, by the equations of Kerbl et al. 2023. No library does this without a GPU."""

import functools
import math

import numba
import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.points import harmonics

DILATION = 0.3
"""Added to each footprint's variance, in square pixels."""
FAINTEST, MOST_OPAQUE = 1 / 255, 0.999
NO_LIGHT = 1e-3
BEYOND_PICTURE = 0.15
"""The projection is linearised no further outside the picture than this share of its size."""
TILE = 4
"""Pixels each way. A Gaussian is skipped at once where no light is left in any of its tiles."""
FOOTPRINT = np.dtype(
    [(name, "f4") for name in ("x", "y", "xx", "shear", "yy", "opacity", "reach_x", "reach_y", "red", "green", "blue")]
)
"""A Gaussian in the picture. Its opacity falls with exp(-(xx (dx + shear dy)^2 + yy dy^2) / 2) from its centre."""
FALLOFF_STEPS = 512
FALLOFF = np.exp(-0.5 * (np.arange(12 * FALLOFF_STEPS) + 0.5) / FALLOFF_STEPS).astype(np.float32)
"""exp(-d / 2), at that many steps for each unit of the squared distance d, until it is below `FAINTEST`."""

_kernel = functools.partial(numba.njit, cache=True, nogil=True, error_model="numpy")
_basis = _kernel(harmonics.basis)


@_kernel
def project(
    shapes: tuple[NDArray, NDArray, NDArray], camera: NDArray, lens: NDArray, footprints: NDArray, depths: NDArray
) -> None:
    """Fill `footprints`, but for their colours, and `depths`. Those that are not seen keep a depth of 0.

    Args:
        shapes: Centres (n, 3); scaled axes as columns (n, 3, 3), whose covariance is axes axes^T; opacities (n,).
        camera: World to camera, (3, 4), with x right, y down and z ahead.
        lens: fx, fy, cx, cy, width, height, and the near plane's depth.
        footprints: Of `FOOTPRINT`, (n,).
        depths: (n,).
    """
    places, axes, opacities = shapes
    fx, fy, cx, cy, width, height, near = lens[0], lens[1], lens[2], lens[3], lens[4], lens[5], lens[6]
    for n in range(len(places)):
        x = y = z = 0.0
        for axis in range(4):
            value = places[n, axis] if axis < 3 else 1.0
            x, y, z = x + camera[0, axis] * value, y + camera[1, axis] * value, z + camera[2, axis] * value
        if not (z > near and opacities[n] > FAINTEST):
            continue
        column, row = fx * x / z + cx, fy * y / z + cy
        slope_x = (min(max(column, -BEYOND_PICTURE * width), (1 + BEYOND_PICTURE) * width) - cx) / fx
        slope_y = (min(max(row, -BEYOND_PICTURE * height), (1 + BEYOND_PICTURE) * height) - cy) / fy
        xx, xy, yy = DILATION, 0.0, DILATION
        for own_axis in range(3):
            across = down = 0.0
            for axis in range(3):
                across += (camera[0, axis] - slope_x * camera[2, axis]) * axes[n, axis, own_axis] * (fx / z)
                down += (camera[1, axis] - slope_y * camera[2, axis]) * axes[n, axis, own_axis] * (fy / z)
            xx, xy, yy = xx + across * across, xy + across * down, yy + down * down
        determinant = xx * yy - xy * xy
        # As in Mip-Splatting (Yu et al. 2024), or a small render would not look like a large one that was shrunk.
        opacity = opacities[n] * math.sqrt(max((xx - DILATION) * (yy - DILATION) - xy * xy, 0.0) / determinant)
        if not opacity > FAINTEST:
            continue
        squared_reach = 2 * math.log(opacity / FAINTEST)
        reach_x, reach_y = math.sqrt(squared_reach * xx), math.sqrt(squared_reach * yy)
        if -reach_x < column < width + reach_x and -reach_y < row < height + reach_y and 0 < determinant < 1e18:
            seen, depths[n] = footprints[n], z
            seen.x, seen.y, seen.opacity, seen.reach_x, seen.reach_y = column, row, opacity, reach_x, reach_y
            seen.xx, seen.shear, seen.yy = yy / determinant, -xy / yy, 1 / yy


@_kernel(fastmath=True)
def paint(looks: tuple[NDArray, NDArray, NDArray], eye: NDArray, footprints: NDArray, depths: NDArray) -> None:
    """Fill the colours of the footprints that are seen from `eye`.

    `looks` are the Gaussians' base colours (n, 3), harmonics (n, 3, k) and centres (n, 3).
    """
    base, coefficients, places = looks
    values = np.empty(15, np.float32)
    for n in range(len(places)):
        if not depths[n]:
            continue
        red, green, blue = base[n]
        if coefficients.shape[2]:
            x, y, z = places[n, 0] - eye[0], places[n, 1] - eye[1], places[n, 2] - eye[2]
            length = math.sqrt(x * x + y * y + z * z)
            values[:] = _basis(x / length, y / length, z / length)
            for k in range(coefficients.shape[2]):
                red += values[k] * coefficients[n, 0, k]
                green += values[k] * coefficients[n, 1, k]
                blue += values[k] * coefficients[n, 2, k]
        seen = footprints[n]
        seen.red, seen.green, seen.blue = max(red, 0.0), max(green, 0.0), max(blue, 0.0)


@_kernel(inline="always")
def _pixels_within(centre: float, reach: float, count: int) -> tuple[int, int]:
    """The first and the end of those, among `count` in a line, whose middles are within `reach` of `centre`."""
    return int(min(max(centre - reach + 0.5, 0), count)), int(max(min(centre + reach + 0.5, count), 0))


@_kernel(inline="always")
def _is_any_lit(lit_pixels: NDArray, rows: tuple[int, int], columns: tuple[int, int]) -> bool:
    for row in range(rows[0] // TILE, (rows[1] - 1) // TILE + 1):
        for column in range(columns[0] // TILE, (columns[1] - 1) // TILE + 1):
            if lit_pixels[row, column]:
                return True
    return False


@_kernel(fastmath=True)
def blend(footprints: NDArray, depths: NDArray, top: int, out: NDArray) -> None:
    """Composite front to back into one band of rows.

    Args:
        footprints: Those that are seen, the nearest first.
        depths: Theirs.
        top: The band's first row.
        out: (rows, width, 5): colour times opacity; the light that is left, from 1; the depth at which that halves.
    """
    height, width = out.shape[:2]
    lit_pixels = np.full((height // TILE + 1, width // TILE + 1), TILE * TILE, np.uint8)
    for rank in range(len(footprints)):
        seen = footprints[rank]
        rows = _pixels_within(seen.y - top, seen.reach_y, height)
        if rows[0] >= rows[1] or not _is_any_lit(lit_pixels, rows, _pixels_within(seen.x, seen.reach_x, width)):
            continue
        squared_reach = seen.yy * seen.reach_y**2
        for row in range(*rows):
            # The row's chord through the ellipse within which the Gaussian is not too faint.
            dy = top + row + 0.5 - seen.y
            middle, closest = seen.x - seen.shear * dy, seen.yy * dy * dy
            half_chord = math.sqrt(max(squared_reach - closest, 0) / seen.xx)
            for column in range(*_pixels_within(middle, half_chord, width)):
                light = out[row, column, 3]
                if light < NO_LIGHT:
                    continue
                distance = closest + seen.xx * (column + 0.5 - middle) ** 2
                falloff = FALLOFF[int(min(distance * FALLOFF_STEPS, len(FALLOFF) - 1))]
                weight = light * min(seen.opacity * falloff, np.float32(MOST_OPAQUE))
                out[row, column, 0] += weight * seen.red
                out[row, column, 1] += weight * seen.green
                out[row, column, 2] += weight * seen.blue
                out[row, column, 3] = light - weight
                if light > 0.5:
                    out[row, column, 4] = depths[rank]
                if light - weight < NO_LIGHT:
                    lit_pixels[row // TILE, column // TILE] -= 1
