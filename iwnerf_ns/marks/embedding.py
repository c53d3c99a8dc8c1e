"""Keeping both marks in a scene while it trains. This object is never part of a model or a checkpoint."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from iwnerf_ns.field.scene import Scene
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.pattern import Pattern

AMPLITUDE_PER_ERROR = 0.2
"""The pattern's amplitude as a share of the scene's own RMS error, which fixes its cost in decibels."""
AMPLITUDE_RANGE = (0.003, 0.012)


class Embedding:
    def __init__(self, key: Key, scene: Scene, strength: float) -> None:
        device = scene.warp.corner.device
        self.scene = scene
        self.strength = strength
        targets = key.secret.initial_weights(key.data.carrier)
        frozen = {name: np.zeros(target.shape, bool) for name, target in targets.items()}
        for (name, index), matrix in zip(key.masks.blocks().items(), key.block, strict=True):
            targets[name][index], frozen[name][index] = matrix, True
        self._weights = [scene.mlp.weights[name] for name in targets]
        self._targets = [torch.from_numpy(target).to(device) for target in targets.values()]
        self._frozen = [torch.from_numpy(mask).to(device) for mask in frozen.values()]
        self.pattern = Pattern(key.secret).to(device) if key.data.radiance else None
        self.rung: int | None = None
        # Tensors, so that a captured CUDA graph sees them change.
        self._gain = torch.zeros((), device=device)
        self._error = torch.full((), 1e-3, device=device)

    @torch.no_grad()
    def hold(self, pull: Tensor | float) -> None:
        """Restore the frozen block bit for bit, and move the free weights this share of the way to `g`."""
        for weight, target, frozen in zip(self._weights, self._targets, self._frozen, strict=True):
            weight.copy_(torch.where(frozen, target, weight.lerp(target, pull)))

    def start_pattern(self, rung: int) -> None:
        if self.pattern is not None:
            self.rung = rung
            self.pattern.set_rung(rung)
            self._gain.fill_(self.strength)

    @torch.no_grad()
    def offset(self, surface: Float[Tensor, "rays 3"], squared_error: Tensor) -> Float[Tensor, "rays 3"] | float:
        """What to add to the target colour of rays that end at these world points."""
        if self.pattern is None:
            return 0.0
        self._error.lerp_(squared_error, 0.02)
        amplitude = (AMPLITUDE_PER_ERROR * self._error.sqrt()).clamp(*AMPLITUDE_RANGE)
        return self.pattern(self.scene.warp(surface)) * (amplitude * self._gain)
