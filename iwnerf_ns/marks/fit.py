"""Fitting the watermark network in place, under noise and pruning, with the values of `g`'s own block."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from iwnerf_ns.field.mlp import fast_dtype
from iwnerf_ns.marks.balance import balance
from iwnerf_ns.marks.media import Medium
from iwnerf_ns.marks.network import Network

RATE = 0.2
"""Adam's peak step, in deviations of the weights."""
PULL = 0.015
"""Towards `g`, so that the block too counts in the weight test."""
NOISE = 0.3


def _damaged(values: Tensor, copies: int) -> Tensor:
    """(matrices, copies, width, width): one copy whole, the last pruned by about 90%, the rest noisy and pruned."""
    draws = torch.rand(2, copies, 1, 1, device=values.device)
    noise, rates = draws[0] * NOISE, draws[1] * 0.9
    noise[0], rates[0] = 0, 0
    if copies > 2:
        noise[-1], rates[-1] = noise[-1] * 0.3, 0.84 + draws[1, -1] * 0.08
    noisy = values[:, None] + noise * torch.randn_like(values)[:, None]
    return noisy * (noisy.abs() >= math.sqrt(2) * rates.erfinv())


def _disguise(block: NDArray, initial: NDArray, ranked: NDArray) -> NDArray[np.float32]:
    """Give each matrix the row and column norms of `initial`'s, then exactly its values, by rank."""
    flat = np.stack([balance(matrix, like, rounds=1) for matrix, like in zip(block, initial, strict=True)])
    flat = flat.reshape(len(block), -1)
    np.put_along_axis(flat, flat.argsort(1), ranked, 1)
    return flat.reshape(block.shape)


def fit(network: Network, initial: NDArray, sigma: float, medium: Medium, steps: int, device: str) -> NDArray:
    """The fitted block, of `initial`'s shape. Each matrix is a rearrangement of the same matrix of `initial`.

    It minimises the sum, over damaged copies of the block, of the root of each one's error on the watermark.

    Args:
        network: The keyed parts of the watermark network.
        initial: `g`'s own block, (matrices, width, width).
        sigma: The nominal deviation of those weights.
        medium: The watermark.
        steps: Of Adam.
        device: Where to fit.
    """
    network = network.map(lambda part: torch.tensor(part, device=device))
    dtype = fast_dtype(torch.device(device))
    network = replace(network, readout=network.readout.to(dtype))
    start = torch.tensor(initial / sigma, device=device)
    block = start.clone().requires_grad_()
    ranked = np.sort(initial.reshape(len(initial), -1))
    optimizer = torch.optim.Adam([block], betas=(0.9, 0.99), fused=True)

    def evaluate(copies: int) -> Callable[[Tensor], Tensor]:
        values = _damaged(network.read(block), copies).to(dtype)
        return lambda coordinates: network.run(values, network.encode(coordinates).to(dtype)).float()

    errors_of = medium.objective(device)
    for step in range(steps):
        rate = optimizer.param_groups[0]["lr"] = RATE * min(1, (step + 1) / 20) * (1 - step / steps)
        optimizer.zero_grad()
        # Roots, so that the badly damaged copies do not drown the whole one.
        (errors_of(evaluate) + 1e-5).sqrt().sum().backward()
        optimizer.step()
        with torch.no_grad():
            block.lerp_(start, PULL * rate)
            if step % 4 == 3:
                block.copy_(torch.from_numpy(_disguise(block.detach().cpu().numpy(), initial, ranked) / sigma))
    fitted = block.detach().cpu().numpy()
    for _ in range(4):
        fitted = _disguise(fitted, initial, ranked)
    return fitted
