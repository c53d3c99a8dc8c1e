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
FOOTPRINT = np.dtype([(name, "f4") for name in ("x", "y", "xx", "xy", "yy", "opacity", "reach", "depth")])
"""A Gaussian in the picture: its centre, the inverse of its covariance, and how many rows it reaches each way."""

_kernel = functools.partial(numba.njit, cache=True, nogil=True, error_model="numpy")
_basis = _kernel(harmonics.basis)


@_kernel
def project(
    places: NDArray, axes: NDArray, opacities: NDArray, camera: NDArray, lens: NDArray, footprints: NDArray
) -> None:
    """Fill `footprints`. Those that are not seen keep a depth of 0.

    Args:
        places: Centres, (n, 3).
        axes: Each Gaussian's scaled axes as columns, (n, 3, 3). Its covariance is axes axes^T.
        opacities: (n,).
        camera: World to camera, (3, 4), with x right, y down and z ahead.
        lens: fx, fy, cx, cy, width, height, and the near plane's depth.
        footprints: Of `FOOTPRINT`, (n,).
    """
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
            seen = footprints[n]
            seen.x, seen.y, seen.opacity, seen.reach, seen.depth = column, row, opacity, reach_y, z
            seen.xx, seen.xy, seen.yy = yy / determinant, -xy / determinant, xx / determinant


@_kernel
def _color(base: NDArray, coefficients: NDArray, place: NDArray, eye: NDArray) -> tuple[float, float, float]:
    red, green, blue = float(base[0]), float(base[1]), float(base[2])
    if coefficients.shape[1]:
        x, y, z = place[0] - eye[0], place[1] - eye[1], place[2] - eye[2]
        length = math.sqrt(x * x + y * y + z * z)
        values = _basis(x / length, y / length, z / length)
        for k in range(coefficients.shape[1]):
            red += values[k] * coefficients[0, k]
            green += values[k] * coefficients[1, k]
            blue += values[k] * coefficients[2, k]
    return max(red, 0.0), max(green, 0.0), max(blue, 0.0)


@_kernel
def blend(
    footprints: NDArray, order: NDArray, looks: tuple[NDArray, NDArray, NDArray], eye: NDArray, top: int, out: NDArray
) -> None:
    """Composite front to back into one band of rows.

    Args:
        footprints: Those that are seen, the nearest first.
        order: The number of each one's Gaussian.
        looks: The Gaussians' base colours (n, 3), harmonics (n, 3, k) and centres (n, 3).
        eye: The camera's place.
        top: The band's first row.
        out: (rows, width, 5): colour times opacity; the light that is left, from 1; the depth at which that halves.
    """
    bottom, width = top + out.shape[0], out.shape[1]
    for rank in range(len(footprints)):
        seen = footprints[rank]
        first_row, end_row = int(max(seen.y - seen.reach + 0.5, top)), int(min(seen.y + seen.reach + 0.5, bottom))
        if first_row >= end_row:
            continue
        squared_reach, red, green, blue = 2 * math.log(seen.opacity / FAINTEST), -1.0, 0.0, 0.0
        for row in range(first_row, end_row):
            # The row's chord through the ellipse within which the Gaussian is not too faint.
            dy = row + 0.5 - seen.y
            middle, closest = seen.x - seen.xy * dy / seen.xx, (seen.yy - seen.xy * seen.xy / seen.xx) * dy * dy
            half = math.sqrt(max(squared_reach - closest, 0.0) / seen.xx)
            for column in range(int(max(middle - half + 0.5, 0)), int(min(middle + half + 0.5, width))):
                light = out[row - top, column, 3]
                if light < NO_LIGHT:
                    continue
                if red < 0:  # Most Gaussians are hidden, and never need a colour.
                    n = order[rank]
                    red, green, blue = _color(looks[0][n], looks[1][n], looks[2][n], eye)
                exponent = np.float32(-0.5 * (closest + seen.xx * (column + 0.5 - middle) ** 2))
                weight = light * min(seen.opacity * math.exp(exponent), MOST_OPAQUE)
                out[row - top, column, 0] += weight * red
                out[row - top, column, 1] += weight * green
                out[row - top, column, 2] += weight * blue
                out[row - top, column, 3] = light - weight
                if light > 0.5:
                    out[row - top, column, 4] = seen.depth
