"""The hash grid's CPU kernels. A thread owns a level in the backward pass, so no atomics are needed."""

import ctypes
import functools
import platform
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from iwnerf_ns.field.hashgrid import PRIMES

BLOCK = 256
"""Points whose corners are worked out together, in loops simple enough to vectorise."""

_kernel = functools.partial(numba.njit, cache=True, fastmath=True, error_model="numpy")


@_kernel
def _locate(axes: NDArray, scale: float, level: NDArray, index: NDArray, fraction: NDArray) -> None:
    """Fill `index` (8, n) with table rows and `fraction` (3, n) with positions in the cell."""
    u32 = np.uint32
    offset, size, resolution = u32(level[0]), u32(level[1]), u32(level[2])
    count = axes.shape[1]
    cell = np.empty((3, count), np.uint32)
    for axis in range(3):
        for n in range(count):
            position = axes[axis, n] * scale + np.float32(0.5)
            whole = np.int32(position)
            cell[axis, n] = whole
            fraction[axis, n] = position - np.float32(whole)
    for corner in range(8):
        di, dj, dk = u32(corner & 1), u32(corner >> 1 & 1), u32(corner >> 2)
        if resolution:
            for n in range(count):
                row = u32(cell[0, n] + di + (cell[1, n] + dj + (cell[2, n] + dk) * resolution) * resolution)
                # The far faces wrap around once; the last bound keeps even a NaN point inside the table.
                index[corner, n] = offset + min(min(row, u32(row - size)), u32(size - 1))
        else:
            for n in range(count):
                row = u32(cell[0, n] + di) ^ u32((cell[1, n] + dj) * u32(PRIMES[0]))
                index[corner, n] = offset + ((row ^ u32((cell[2, n] + dk) * u32(PRIMES[1]))) & u32(size - 1))


@_kernel
def _weigh(fraction: NDArray, corner: int, slope_axis: int, count: int, weight: NDArray) -> None:
    """A corner's trilinear weight or, with `slope_axis` >= 0, its derivative along that axis."""
    weight[:count] = 1
    for axis in range(3):
        upper = corner >> axis & 1
        start, slope = np.float32(1 - upper), np.float32(2 * upper - 1)
        if axis == slope_axis:
            start, slope = slope, np.float32(0)
        for n in range(count):
            weight[n] *= start + slope * fraction[axis, n]


@_kernel
def _scratch() -> tuple[NDArray, NDArray, NDArray]:
    return np.empty((8, BLOCK), np.uint32), np.empty((3, BLOCK), np.float32), np.empty(BLOCK, np.float32)


@_kernel(parallel=True)
def _gather(points: NDArray, table: NDArray, scales: NDArray, layout: NDArray, out: NDArray, slopes: NDArray) -> None:
    """Interpolate into `out` (levels, features, points); into `slopes` its derivative on each axis, if it has rows."""
    blocks = -(-len(points) // BLOCK)
    for block in numba.prange(blocks):
        index, fraction, weight = _scratch()
        start = block * BLOCK
        axes = np.ascontiguousarray(points[start : start + BLOCK].T)
        count = axes.shape[1]
        values = np.empty(BLOCK, np.float32)
        for level in range(len(scales)):
            _locate(axes, scales[level], layout[level], index, fraction)
            for corner in range(8):
                for feature in range(table.shape[1]):
                    for n in range(count):
                        values[n] = table[index[corner, n], feature]
                    for axis in range(-1, len(slopes)):
                        if feature == 0 or len(slopes):
                            _weigh(fraction, corner, axis, count, weight)
                        total = out[level, feature, start:] if axis < 0 else slopes[axis, level, feature, start:]
                        for n in range(count):
                            total[n] += weight[n] * values[n]


@_kernel(parallel=True)
def _scatter(points: NDArray, grad: NDArray, scales: NDArray, layout: NDArray, table_grad: NDArray) -> None:
    """Add `grad` (levels, features, points) into the table's gradient."""
    for level in numba.prange(len(scales)):
        index, fraction, weight = _scratch()
        for start in range(0, len(points), BLOCK):
            axes = np.ascontiguousarray(points[start : start + BLOCK].T)
            count = axes.shape[1]
            _locate(axes, scales[level], layout[level], index, fraction)
            for corner in range(8):
                _weigh(fraction, corner, -1, count, weight)
                for feature in range(table_grad.shape[1]):
                    incoming = grad[level, feature, start:]
                    for n in range(count):
                        table_grad[index[corner, n], feature] += weight[n] * incoming[n]


@functools.cache
def _keep_freed_memory() -> None:
    """Otherwise glibc returns each step's large tensors to the kernel, and a fifth of the time is page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def _follow_torch_threads() -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    # The two share one OpenMP runtime, whose thread count numba resets when it starts.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


class CpuLookup(torch.autograd.Function):
    """`hashgrid.lookup` for float32 CPU tensors and points inside the unit cube."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, table: Tensor, scales: Tensor, layout: Tensor) -> Tensor:
        _keep_freed_memory()
        _follow_torch_threads()
        points = points.detach().contiguous()
        out = torch.zeros(len(scales), table.shape[1], len(points))
        slopes = torch.zeros(3 if ctx.needs_input_grad[0] else 0, *out.shape)
        _gather(points.numpy(), table.detach().numpy(), scales.numpy(), layout.numpy(), out.numpy(), slopes.numpy())
        ctx.save_for_backward(points, scales, layout, slopes)
        ctx.table_shape = table.shape
        return out.flatten(0, 1).T

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        points, scales, layout, slopes = ctx.saved_tensors
        grad = grads[0].T.contiguous().view(len(scales), -1, len(points))
        table_grad = None
        if ctx.needs_input_grad[1]:
            table_grad = torch.zeros(ctx.table_shape)
            _scatter(points.numpy(), grad.numpy(), scales.numpy(), layout.numpy(), table_grad.numpy())
        points_grad = (slopes * (grad * scales[:, None, None])).sum((1, 2)).T if len(slopes) else None
        return points_grad, table_grad, None, None
