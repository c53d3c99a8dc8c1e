"""Edits that leave every render unchanged."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from iwnerf_ns.attacks.base import Attack
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.errors import InputError


@dataclass(frozen=True, kw_only=True)
class _EachLayer(Attack):
    def maps(self, width: int, generator: np.random.Generator) -> tuple[NDArray, NDArray]:
        """(A, B) with B relu(A x) = relu(x): A makes the new neurons from the old, and B reads them back."""
        raise NotImplementedError

    def apply(self, model: Model, folder: Path) -> Model:
        carrier, weights, generator = model.saved.header.architecture.carrier, model.saved.mlp, self.generator()
        maps = [self.maps(len(weights[name]), generator) for name in carrier.layer_names]
        for name, (rows, columns) in carrier.wiring().items():
            if rows is not None:
                weights[name] = maps[rows][0] @ weights[name]
            if columns is not None:
                weights[name] = weights[name] @ maps[columns][1]
        return model.with_mlp(weights)


@dataclass(frozen=True, kw_only=True)
class Permute(_EachLayer):
    """Shuffle the neurons of every layer."""

    def maps(self, width: int, generator: np.random.Generator) -> tuple[NDArray, NDArray]:
        shuffle = generator.permutation(np.eye(width))
        return shuffle, shuffle.T


@dataclass(frozen=True, kw_only=True)
class Rescale(_EachLayer):
    """Scale each neuron's incoming weights up and its outgoing ones down."""

    factor: Annotated[float, Meta(ge=1, le=1e6)] = 4.0
    """The largest scaling, either way."""

    def maps(self, width: int, generator: np.random.Generator) -> tuple[NDArray, NDArray]:
        scales = self.factor ** generator.uniform(-1, 1, width)
        return np.diag(scales), np.diag(1 / scales)


@dataclass(frozen=True, kw_only=True)
class Pad(_EachLayer):
    """Widen every layer with neurons that change nothing, at random places."""

    kind: Literal["dead", "duplicate", "split"] = "dead"
    """Dead ones are silent or unheard. Duplicates share their outgoing weights evenly, split ones unevenly."""
    neurons: Annotated[int, Meta(ge=1, le=1024)] = 32
    """How many to add to each layer."""

    def maps(self, width: int, generator: np.random.Generator) -> tuple[NDArray, NDArray]:
        make, read = np.eye(width + self.neurons, width), np.eye(width, width + self.neurons)
        for new in range(width, width + self.neurons):
            if self.kind == "dead":
                side = make[new] if new % 2 else read[:, new]
                side[:] = generator.standard_normal(width) / width**0.5
                continue
            old = generator.integers(width)
            make[new, old] = 1 if self.kind == "duplicate" else generator.uniform(0.5, 2)
            share = read[:, old] / 2 if self.kind == "duplicate" else generator.standard_normal(width) / width**0.5
            read[:, new] = share / make[new, old]
            read[:, old] -= share
        added = np.sort(generator.integers(width + 1, size=self.neurons))
        order = np.insert(np.arange(width), added, np.arange(width, width + self.neurons))
        return make[order], read[:, order]


@dataclass(frozen=True, kw_only=True)
class Mix(Attack):
    """Mix each grid level's features with a random matrix, and compensate in the first layer."""

    def apply(self, model: Model, folder: Path) -> Model:
        grid, generator = model.scene.grid, self.generator()
        if grid is None:
            raise InputError(f"{model.saved.source} has no hash grid to mix")
        table = model.saved.tensors["scene.grid.table"].copy()
        readers = {name: matrix.copy() for name, matrix in model.saved.mlp.items() if name in ("layer0", "skip")}
        size = table.shape[1]
        for level, (start, entries, _) in enumerate(grid.layout.tolist()):
            left, _, right = np.linalg.svd(generator.standard_normal((size, size)))
            mixer = left * 2 ** generator.uniform(-1, 1, size) @ right
            table[start : start + entries] = table[start : start + entries] @ mixer.T
            for matrix in readers.values():
                matrix[:, level * size : (level + 1) * size] @= np.linalg.inv(mixer).astype(np.float32)
        return model.with_tensors({"scene.grid.table": table}).with_mlp(readers)


@dataclass(frozen=True, kw_only=True)
class Rename(Attack):
    """Give the tensors meaningless names, in a new order. Only the copy's config.yml knows which is which."""

    def apply(self, model: Model, folder: Path) -> Model:
        generator = self.generator()
        return replace(model, aliases={name: f"t{generator.bytes(4).hex()}" for name in model.saved.tensors})
