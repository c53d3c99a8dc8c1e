"""`mlp.heads` as CPU kernels. The activations are a step's largest tensor, and these pass over it a third as often."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload
from numpy.typing import NDArray
from torch import Tensor

from iwnerf_ns.field.cpu import kernel, prepare_cpu
from iwnerf_ns.field.mlp import ONEDNN_BATCH, Mix

SAMPLES_PER_CHUNK = 8192
"""Few enough that their activations stay in the processor's cache from one pass to the next."""
RAYS_PER_BLOCK = 32
ZERO = np.float32(0)


def _array(values: Tensor) -> NDArray:
    """numpy has no bfloat16, so that comes as its bits: the upper half of a float32's."""
    return (values.view(torch.uint16) if values.dtype == torch.bfloat16 else values).detach().numpy()


def _relu(stored: Any) -> Any:
    """max(0, an item of `_array`), as a float32. Only in kernels."""


def _like(stored: Any, value: Any) -> Any:
    """A float32 in the form of an item of `_array`. Only in kernels."""


@overload(_relu, strict=False, jit_options={"fastmath": True})
def _typed_relu(stored: Any) -> Any:
    if stored == numba.float32:
        return lambda stored: max(stored, ZERO)
    return lambda stored: max(np.uint32(np.uint32(stored) << 16).view(np.float32), ZERO)


@overload(_like, strict=False)
def _typed_like(stored: Any, value: Any) -> Any:
    if stored == numba.float32:
        return lambda stored, value: value
    return lambda stored, value: np.uint16(np.uint32(np.float32(value).view(np.uint32) + 0x8000) >> 16)


@kernel(parallel=True)
def _project(activations: NDArray, head: NDArray, outputs: NDArray) -> None:
    """outputs = relu(activations) head^T, for a head of four rows."""
    rays, samples, width = activations.shape
    for ray in numba.prange(rays):
        for sample in range(samples):
            density = red = green = blue = ZERO
            for neuron in range(width):
                feature = _relu(activations[ray, sample, neuron])
                density += feature * head[0, neuron]
                red += feature * head[1, neuron]
                green += feature * head[2, neuron]
                blue += feature * head[3, neuron]
            outputs[ray, sample] = density, red, green, blue


@kernel(parallel=True)
def _mix(activations: NDArray, shares: NDArray, mixed: NDArray) -> None:
    """Add each ray's sum of shares times relu(activations) into `mixed` (rays, width)."""
    rays, samples, width = activations.shape
    for ray in numba.prange(rays):
        for sample in range(samples):
            share = shares[ray, sample]
            for neuron in range(width):
                mixed[ray, neuron] += share * _relu(activations[ray, sample, neuron])


@kernel(parallel=True)
def _shares_gradient(activations: NDArray, mixed_grad: NDArray, shares_grad: NDArray) -> None:
    rays, samples, width = activations.shape
    for ray in numba.prange(rays):
        for sample in range(samples):
            total = ZERO
            for neuron in range(width):
                total += mixed_grad[ray, neuron] * _relu(activations[ray, sample, neuron])
            shares_grad[ray, sample] = total


@kernel(parallel=True)
def _activations_gradient(
    activations: NDArray, head: NDArray, outputs_grad: NDArray, shares: NDArray, mixed_grad: NDArray, head_grad: NDArray
) -> None:
    """Overwrite `activations` with their gradient, and add each block of rays' into `head_grad` (blocks, 4, width)."""
    rays, samples, width = activations.shape
    for block in numba.prange(len(head_grad)):
        for ray in range(block * RAYS_PER_BLOCK, min((block + 1) * RAYS_PER_BLOCK, rays)):
            for sample in range(samples):
                density, red, green, blue = outputs_grad[ray, sample]
                share = shares[ray, sample]
                for row in range(4):
                    slope = outputs_grad[ray, sample, row]
                    for neuron in range(width):
                        head_grad[block, row, neuron] += slope * _relu(activations[ray, sample, neuron])
                for neuron in range(width):
                    stored = activations[ray, sample, neuron]
                    by_color = red * head[1, neuron] + green * head[2, neuron] + blue * head[3, neuron]
                    gradient = density * head[0, neuron] + by_color + share * mixed_grad[ray, neuron]
                    activations[ray, sample, neuron] = _like(stored, gradient if _relu(stored) > 0 else ZERO)


class _Project(torch.autograd.Function):
    """Gives the outputs, and two placeholders through which `_Mix` sends back its gradient's two factors."""

    @staticmethod
    def forward(ctx: Any, activations: Tensor, head: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        prepare_cpu()
        rays, samples, width = activations.shape
        outputs = torch.empty(rays, samples, 4)
        _project(_array(activations), _array(head), outputs.numpy())
        ctx.save_for_backward(activations, head)
        return outputs, torch.zeros(()).expand(rays, samples), torch.zeros(()).expand(rays, width)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor]:
        activations, head = (each.detach() for each in ctx.saved_tensors)
        outputs_grad, shares, mixed_grad = (each.contiguous().numpy() for each in grads)
        head_grad = torch.zeros(math.ceil(len(activations) / RAYS_PER_BLOCK), *head.shape)
        _activations_gradient(_array(activations), head.numpy(), outputs_grad, shares, mixed_grad, head_grad.numpy())
        # They are overwritten, so a second backward pass must fail.
        torch.autograd.graph.increment_version(activations)
        return activations, head_grad.sum(0)


class _Mix(torch.autograd.Function):
    """The features' gradient is the outer product of the shares and the result's gradient. It is never formed here."""

    @staticmethod
    def forward(ctx: Any, shares: Tensor, activations: Tensor, *placeholders: Tensor) -> Tensor:
        mixed = torch.zeros(len(activations), activations.shape[-1])
        _mix(_array(activations), _array(shares), mixed.numpy())
        ctx.save_for_backward(activations, shares)
        return mixed

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (activations, shares), mixed_grad = ctx.saved_tensors, grads[0].contiguous()
        shares_grad = torch.empty(shares.shape)
        _shares_gradient(_array(activations), mixed_grad.numpy(), shares_grad.numpy())
        return shares_grad, None, shares.detach(), mixed_grad


def cpu_heads(trunk: Callable[[Tensor], Tensor], encoded: Tensor, head: Tensor) -> tuple[Tensor, Mix]:
    """`mlp.heads(trunk(encoded), head)`, for float32 or bfloat16. Its mix may be called once."""
    rays = ONEDNN_BATCH * max(1, SAMPLES_PER_CHUNK // (ONEDNN_BATCH * encoded.shape[1]))
    outputs, chunks = [], []
    for part in encoded.split(rays):
        activations = trunk(part).contiguous()
        projected, *placeholders = _Project.apply(activations, head)
        outputs.append(projected)
        chunks.append((activations.detach(), *placeholders))

    def mix(shares: Tensor) -> Tensor:
        parts = zip(shares.contiguous().split(rays), chunks, strict=True)
        return torch.cat([_Mix.apply(part, *chunk) for part, chunk in parts]).to(encoded.dtype)

    return torch.cat(outputs), mix
