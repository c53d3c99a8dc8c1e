"""The hash grid's CPU kernels. A thread owns a level in the backward pass, so no atomics are needed."""

import math
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from iwnerf_ns.field.architecture import PRIMES
from iwnerf_ns.field.cpu import kernel, prepare_cpu

BLOCK = 256
"""Points whose corners are worked out together, in loops simple enough to vectorise."""

LOOK_AHEAD = 8
"""How many points early a table's rows are asked for. A table is larger than the cache, and is read at random."""

Width = tuple[int, ...]
"""A tuple with one item for each feature. Its length is part of its type, so kernels are compiled for it."""


@intrinsic
def _add_row(context: Any, target: Any, target_row: Any, source: Any, source_row: Any, weight: Any, width: Any) -> Any:
    """target[target_row] += weight * source[source_row], for rows of len(width) floats, as one vector operation.

    Left to itself, numba moves a row one float at a time, which takes three times as long.
    """
    vector = ir.VectorType(ir.FloatType(), len(width))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def row(position: int) -> Any:
            data = context.make_array(signature.args[position])(context, builder, values[position]).data
            return builder.gep(builder.bitcast(data, vector.as_pointer()), [values[position + 1]])

        weights = ir.Constant(vector, None)
        for lane in range(vector.count):
            weights = builder.insert_element(weights, values[4], ir.IntType(32)(lane))
        added = builder.fmul(weights, builder.load(row(2), align=4), flags=["fast"])
        builder.store(builder.fadd(builder.load(row(0), align=4), added, flags=["fast"]), row(0), align=4)

    return numba.void(target, numba.intp, source, numba.intp, numba.float32, width), emit


@intrinsic
def _prefetch_row(context: Any, table: Any, row: Any, width: Any) -> Any:
    """Start to bring a row into the cache, without waiting for it. Tables of single floats gain nothing from that."""
    features, int32 = len(width), ir.IntType(32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if features == 1:
            return
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.gep(data, [builder.mul(values[1], values[1].type(features))])
        kind = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        to_read, every_cache, as_data = int32(0), int32(3), int32(1)
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(prefetch, [address, to_read, every_cache, as_data])

    return numba.void(table, numba.intp, width), emit


@kernel
def _locate(
    axes: NDArray, start: int, count: int, scale: float, level: NDArray, index: NDArray, fraction: NDArray
) -> None:
    """Fill `index` (8, n) with table rows and `fraction` (3, n) with positions in the cell."""
    u32 = np.uint32
    offset, size, resolution = u32(level[0]), u32(level[1]), u32(level[2])
    cell = np.empty((3, count), np.uint32)
    for axis in range(3):
        coordinates = axes[axis, start:]
        for n in range(count):
            position = coordinates[n] * scale + np.float32(0.5)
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


@kernel
def _weigh(fraction: NDArray, count: int, weights: NDArray) -> None:
    """Fill `weights` (8, n) with the corners' trilinear weights."""
    for corner in range(8):
        i, j, k = np.float32(corner & 1), np.float32(corner >> 1 & 1), np.float32(corner >> 2)
        one = np.float32(1)
        for n in range(count):
            x, y, z = fraction[0, n], fraction[1, n], fraction[2, n]
            weights[corner, n] = abs((one - i - x) * (one - j - y) * (one - k - z))


@kernel
def _scratch() -> tuple[NDArray, NDArray, NDArray]:
    return np.empty((8, BLOCK), np.uint32), np.empty((3, BLOCK), np.float32), np.empty((8, BLOCK), np.float32)


@kernel(parallel=True)
def _gather(axes: NDArray, table: NDArray, scales: NDArray, layout: NDArray, width: Width, out: NDArray) -> None:
    """Add each point's interpolated features into `out` (points, levels, features)."""
    points, levels = axes.shape[1], len(scales)
    for level in range(levels):
        for block in numba.prange(math.ceil(points / BLOCK)):
            index, fraction, weights = _scratch()
            start, count = block * BLOCK, min(BLOCK, points - block * BLOCK)
            _locate(axes, start, count, scales[level], layout[level], index, fraction)
            _weigh(fraction, count, weights)
            for n in range(count):
                for corner in range(8):
                    _prefetch_row(table, index[corner, min(n + LOOK_AHEAD, count - 1)], width)
                    _add_row(out, (start + n) * levels + level, table, index[corner, n], weights[corner, n], width)


@kernel(parallel=True)
def _scatter(axes: NDArray, grad: NDArray, scales: NDArray, layout: NDArray, width: Width, table_grad: NDArray) -> None:
    """Fill the table's gradient from `grad` (points, levels, features)."""
    points, levels = axes.shape[1], len(scales)
    for level in numba.prange(levels):
        index, fraction, weights = _scratch()
        table_grad[layout[level, 0] : layout[level, 0] + layout[level, 1]] = 0
        for start in range(0, points, BLOCK):
            count = min(BLOCK, points - start)
            _locate(axes, start, count, scales[level], layout[level], index, fraction)
            _weigh(fraction, count, weights)
            for n in range(count):
                for corner in range(8):
                    _prefetch_row(table_grad, index[corner, min(n + LOOK_AHEAD, count - 1)], width)
                    _add_row(
                        table_grad, index[corner, n], grad, (start + n) * levels + level, weights[corner, n], width
                    )


@kernel(parallel=True)
def _slopes(
    axes: NDArray, table: NDArray, grad: NDArray, scales: NDArray, layout: NDArray, width: Width, out: NDArray
) -> None:
    """Add the points' gradient into `out` (3, points)."""
    points = axes.shape[1]
    for level in range(len(scales)):
        for block in numba.prange(math.ceil(points / BLOCK)):
            index, fraction, values = _scratch()
            start, count = block * BLOCK, min(BLOCK, points - block * BLOCK)
            _locate(axes, start, count, scales[level], layout[level], index, fraction)
            for corner in range(8):
                for n in range(count):
                    value = np.float32(0)
                    for feature in range(len(width)):
                        value += table[index[corner, n], feature] * grad[start + n, level, feature]
                    values[corner, n] = value
            for axis in range(3):
                _add_slope(values, fraction, axis, scales[level], out[axis, start : start + count])


@kernel
def _add_slope(values: NDArray, fraction: NDArray, axis: int, scale: float, out: NDArray) -> None:
    """Along one axis: the differences across a cell's four edges, interpolated on the other two axes."""
    first, second, one = (axis + 1) % 3, (axis + 2) % 3, np.float32(1)
    for edge in range(4):
        i, j = edge & 1, edge >> 1
        low = i << first | j << second
        for n in range(len(out)):
            weight = abs((one - np.float32(i) - fraction[first, n]) * (one - np.float32(j) - fraction[second, n]))
            out[n] += scale * weight * (values[low | 1 << axis, n] - values[low, n])


class CpuLookup(torch.autograd.Function):
    """`hashgrid.lookup` for float32 CPU tensors and points inside the unit cube."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, table: Tensor, scales: Tensor, layout: Tensor) -> Tensor:
        prepare_cpu()
        axes, width = points.detach().T.contiguous(), (0,) * table.shape[1]
        out = torch.zeros(len(points), len(scales) * len(width))
        _gather(axes.numpy(), table.detach().numpy(), scales.numpy(), layout.numpy(), width, out.numpy())
        ctx.save_for_backward(axes, table, scales, layout)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        axes, table, scales, layout = (tensor.detach().numpy() for tensor in ctx.saved_tensors)
        width = (0,) * table.shape[1]
        grad = grads[0].contiguous().view(-1, len(scales), len(width)).numpy()
        points_grad = table_grad = None
        if ctx.needs_input_grad[0]:
            points_grad = torch.zeros(axes.shape).T
            _slopes(axes, table, grad, scales, layout, width, points_grad.T.numpy())
        if ctx.needs_input_grad[1]:
            table_grad = torch.empty(table.shape)
            _scatter(axes, grad, scales, layout, width, table_grad.numpy())
        return points_grad, table_grad, None, None
