"""Pruning, quantising and noise."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils import prune

from iwnerf_ns.attacks.base import Amount, Attack, Share
from iwnerf_ns.attacks.stolen import Asset, Model
from iwnerf_ns.field.checkpoint import MLP


@dataclass(frozen=True, kw_only=True)
class _EachTensor(Attack):
    target: Literal["mlp", "grid", "all"] = "mlp"
    """Which weights to change."""

    def change(self, values: NDArray, generator: np.random.Generator) -> NDArray:
        raise NotImplementedError

    def apply(self, model: Model, folder: Path) -> Model:
        prefixes = {"mlp": (MLP,), "grid": ("scene.grid.",), "all": (MLP, "scene.grid.")}[self.target]
        generator, tensors = self.generator(), model.saved.tensors
        return model.with_tensors({n: self.change(v, generator) for n, v in tensors.items() if n.startswith(prefixes)})


@dataclass(frozen=True, kw_only=True)
class Prune(_EachTensor):
    """Zero a share of each matrix with torch.nn.utils.prune."""

    method: Literal["l1-unstructured", "ln-structured", "random-unstructured", "random-structured"] = "l1-unstructured"
    """Structured methods remove whole neurons, or whole grid entries."""
    rate: Share = 0.5
    """The share to remove."""

    def change(self, values: NDArray, generator: np.random.Generator) -> NDArray:
        # A head's few rows are the outputs themselves, so its inputs are pruned instead.
        axis = int(len(values) <= 4)
        method = {
            "l1-unstructured": prune.L1Unstructured(self.rate),
            "ln-structured": prune.LnStructured(self.rate, n=2, dim=axis),
            "random-unstructured": prune.RandomUnstructured(self.rate),
            "random-structured": prune.RandomStructured(self.rate, dim=axis),
        }[self.method]
        return method.prune(torch.tensor(values)).numpy()


@dataclass(frozen=True, kw_only=True)
class Refill(Prune):
    """Prune, then refill with tiny weights of the opposite sign, to cancel a count of matching signs."""

    def change(self, values: NDArray, generator: np.random.Generator) -> NDArray:
        pruned = super().change(values, generator)
        return np.where(pruned == 0, -1e-4 * values.std() * np.sign(values), pruned)


@dataclass(frozen=True, kw_only=True)
class Quantize(_EachTensor):
    """Round the weights, or a 3D file's colours, to fewer bits."""

    to: Literal["fp16", "int8", "int4"] = "int8"
    """Integers are symmetric, with a scale for each neuron or grid feature."""

    def change(self, values: NDArray, generator: np.random.Generator) -> NDArray:
        if self.to == "fp16":
            return values.astype(np.float16)
        axis = 0 if values.shape[1] <= 8 else 1
        step = np.abs(values).max(axis, keepdims=True).clip(1e-30) / (127 if self.to == "int8" else 7)
        return np.rint(values / step) * step

    def apply_to_asset(self, asset: Asset, folder: Path) -> Asset:
        colors, top = asset.cloud.colors, {"int8": 255, "int4": 15}.get(self.to)
        rounded = np.rint(colors.clip(0, 1) * top) / top if top else colors.astype(np.float16)
        return asset.with_cloud(replace(asset.cloud, colors=rounded.astype(np.float32)))


@dataclass(frozen=True, kw_only=True)
class Noise(_EachTensor):
    """Add Gaussian noise to the weights, or to a 3D file's colours."""

    level: Amount = 0.1
    """As a share of each matrix's deviation, or of the colours'."""

    def change(self, values: NDArray, generator: np.random.Generator) -> NDArray:
        return values + self.level * values.std() * generator.standard_normal(values.shape, np.float32)

    def apply_to_asset(self, asset: Asset, folder: Path) -> Asset:
        return asset.with_cloud(replace(asset.cloud, colors=self.change(asset.cloud.colors, self.generator())))
