"""Keeping both marks in a scene while it trains. This object is never part of a model or a checkpoint."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from iwnerf_ns.field.scene import Scene
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.pattern import Pattern

AMPLITUDE_PER_ERROR = {"bounded": 0.2, "forward": 0.2, "unbounded": 0.32, "framed": 0.4}
"""The pattern's amplitude as a share of the scene's own RMS error, which fixes its cost in decibels.

A real capture's grid is coarse beside its pixels and learns less of the pattern, so it is offered more. At 0.2,
smoothing removes the proof from pictures of fox for under 2 dB.
"""
AMPLITUDE_RANGE = (0.003, 0.01)
JITTER = 0.03


class Embedding:
    def __init__(self, key: Key, scene: Scene, strength: float, released: bool = False) -> None:
        """With `released`, the whole MLP stays as it is: the difference of two releases would show the frozen block."""
        device = scene.warp.corner.device
        self.scene = scene
        self.strength = strength
        self._released = [(weight, weight.detach().clone()) for weight in scene.mlp.parameters()] if released else None
        # A little off `g`, or a neuron that never fires would show its initial weights exactly.
        targets = {
            name: g + JITTER * key.data.carrier.sigma(name) * key.secret.normal(f"jitter/{name}", *g.shape)
            for name, g in key.secret.initial_weights(key.data.carrier).items()
        }
        frozen = {name: np.zeros(target.shape, bool) for name, target in targets.items()}
        for (name, index), matrix in zip(key.masks.blocks().items(), key.block, strict=True):
            targets[name][index], frozen[name][index] = matrix, True
        marked = list(key.masks.blocks())
        self._free = {
            n: (scene.mlp.weights[n], torch.tensor(g, device=device)) for n, g in targets.items() if n not in marked
        }
        self._marked = [scene.mlp.weights[name] for name in marked]
        self._targets = torch.tensor(np.stack([targets[name] for name in marked]), device=device)
        self._frozen = torch.tensor(np.stack([frozen[name] for name in marked]), device=device)
        self._norms = {axis: (self._targets * ~self._frozen).norm(dim=axis, keepdim=True) for axis in (1, 2)}
        self.pattern = Pattern(key.secret).to(device) if key.data.radiance else None
        self.rung: int | None = None
        self.boost: float | None = None
        # Tensors, so that a captured CUDA graph sees them change.
        self._gain = torch.zeros((), device=device)
        self.running_error = torch.full((), 1e-3, device=device)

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

    def set_pattern(self, rung: int, boost: float | None = None) -> None:
        if self.pattern is not None:
            self.rung, self.boost = rung, boost
            self.pattern.set_rung(rung)
            self._gain.fill_(self.strength * (boost or 1))

    @torch.no_grad()
    def offset(self, surface: Float[Tensor, "rays 3"], squared_error: Tensor) -> Float[Tensor, "rays 3"] | float:
        """What to add to the target colour of rays that end at these world points."""
        if self.pattern is None:
            return 0.0
        self.running_error.lerp_(squared_error, 0.02)
        share = AMPLITUDE_PER_ERROR[self.scene.warp.space.kind]
        amplitude = (share * self.running_error.sqrt()).clamp(*AMPLITUDE_RANGE)
        return self.pattern(self.scene.warp(surface)) * (amplitude * self._gain)
