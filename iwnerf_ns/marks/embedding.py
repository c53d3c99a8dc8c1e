"""Keeping the weight mark in a scene while it trains. This object is never part of a model or a checkpoint."""

import numpy as np
import torch
from torch import Tensor

from iwnerf_ns.field.scene import Scene
from iwnerf_ns.marks.weight_mark import WeightMark

JITTER = 0.03


class Embedding:
    def __init__(self, mark: WeightMark, scene: Scene, released: bool = False) -> None:
        """With `released`, the whole MLP stays as it is: the difference of two releases would show the frozen block."""
        device = scene.warp.corner.device
        self._released = [(weight, weight.detach().clone()) for weight in scene.mlp.parameters()] if released else None
        # A little off `g`, or a neuron that never fires would show its initial weights exactly.
        targets = {
            name: g + JITTER * mark.carrier.sigma(name) * mark.secret.normal(f"jitter/{name}", *g.shape)
            for name, g in mark.secret.initial_weights(mark.carrier).items()
        }
        frozen = {name: np.zeros(target.shape, bool) for name, target in targets.items()}
        for (name, index), matrix in zip(mark.masks.blocks().items(), mark.block, strict=True):
            targets[name][index], frozen[name][index] = matrix, True
        marked = list(mark.masks.blocks())
        self._free = {
            n: (scene.mlp.weights[n], torch.tensor(g, device=device)) for n, g in targets.items() if n not in marked
        }
        self._marked = [scene.mlp.weights[name] for name in marked]
        self._targets = torch.tensor(np.stack([targets[name] for name in marked]), device=device)
        self._frozen = torch.tensor(np.stack([frozen[name] for name in marked]), device=device)
        self._norms = {axis: (self._targets * ~self._frozen).norm(dim=axis, keepdim=True) for axis in (1, 2)}

    @torch.no_grad()
    def initialize(self) -> None:
        """Start the MLP from `g`, with the fitted block in it."""
        for weight, target in (*self._free.values(), *zip(self._marked, self._targets, strict=True)):
            weight.copy_(target)

    @torch.no_grad()
    def hold(self, pull: Tensor | float) -> None:
        """Restore the frozen block bit for bit, and move the free weights this share of the way to `g`."""
        if self._released is not None:
            for weight, released in self._released:
                weight.copy_(released)
            return
        for name, (weight, target) in self._free.items():
            # The heads and side inputs are no part of the weight test.
            if name.startswith("layer"):
                weight.lerp_(target, pull)
        free = torch.stack(self._marked).lerp(self._targets, pull).masked_fill(self._frozen, 0)
        # Trained weights grow and frozen ones do not, so row and column norms would show which are which.
        for axis, norms in self._norms.items():
            free = free * (norms / free.norm(dim=axis, keepdim=True).clamp(min=1e-12))
        for weight, held in zip(self._marked, torch.where(self._frozen, self._targets, free), strict=True):
            weight.copy_(held)
