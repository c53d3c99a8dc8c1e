"""Licensees who put their copies together, to hide among each other or to put the blame on one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from iwnerf_ns.attacks.base import Attack
from iwnerf_ns.attacks.footage import Images
from iwnerf_ns.attacks.stolen import Model, Stolen, open_stolen
from iwnerf_ns.capture.pictures import Pixels, to_pixels
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import GRID

Pooling = Literal["mean", "median", "patchwork"]
PATCH = 32
"""Pixels on a side."""


def copies_of_one_capture(model: Model, others: tuple[Path, ...]) -> list[Model]:
    models, header = [Model.open(other) for other in others], model.saved.header
    for other in models:
        if (other.saved.header.space, other.saved.header.test) != (header.space, header.test):
            raise InputError(f"{other.saved.source} was not trained on the same capture")
    return [model, *models]


def copies_of_one_scene(stolen: Stolen, others: tuple[Path, ...]) -> list[Stolen]:
    if isinstance(stolen, Model):
        return [*copies_of_one_capture(stolen, others)]
    copies = [open_stolen(other) for other in others]
    if any(copy.test_cameras != stolen.test_cameras for copy in copies):
        raise InputError("these files are not copies of one splat")
    return [stolen, *copies]


def pooled(values: NDArray, method: Pooling, patches: NDArray, generator: np.random.Generator) -> NDArray:
    """`values` are (copies, ..., channels). A patchwork takes all that share a number in `patches` from one copy."""
    if method == "patchwork":
        chosen = generator.integers(len(values), size=patches.max() + 1)[patches]
        return np.take_along_axis(values, chosen[None, ..., None], 0)[0]
    return np.mean(values, 0) if method == "mean" else np.median(values, 0)


@dataclass(frozen=True, kw_only=True)
class ColludeGrids(Attack):
    """Pool several licensees' hash grids into one model."""

    others: tuple[Path, ...]
    """The other copies."""
    method: Pooling = "mean"
    """A patchwork takes each entry from one copy, at random."""

    def apply(self, model: Model, folder: Path) -> Model:
        grids = [each.saved.tensors.get(GRID, np.zeros(0)) for each in copies_of_one_capture(model, self.others)]
        if not grids[0].size or any(grid.shape != grids[0].shape for grid in grids):
            raise InputError("these models do not all have a hash grid of one shape; try collude-renders")
        return model.with_tensors(
            {GRID: pooled(np.stack(grids), self.method, np.arange(len(grids[0])), self.generator())}
        )


@dataclass(frozen=True, kw_only=True)
class ColludeRenders(Images):
    """Pool several licensees' renders of the same views."""

    others: tuple[Path, ...]
    """The other copies."""
    method: Pooling = "mean"
    """A patchwork takes each square of each picture from one copy, at random."""

    def sources(self, stolen: Stolen) -> list[Stolen]:
        return copies_of_one_scene(stolen, self.others)

    def blend(self, renders: list[Pixels], generator: np.random.Generator) -> Pixels:
        rows, columns = np.indices(renders[0].shape[:2]) // PATCH
        patches = rows * (columns.max() + 1) + columns
        return to_pixels(pooled(np.stack(renders), self.method, patches, generator) / 255)


@dataclass(frozen=True, kw_only=True)
class Frame(Images):
    """Plant another licensee's pattern, by moving one's own renders towards that licensee's."""

    other: Path
    """The other copy, of which only pictures are used."""
    share: Annotated[float, Meta(ge=0, le=4)] = 0.75
    """How far. At 1 the pictures are the other's own, and nothing is left of the framer's pattern."""

    def sources(self, stolen: Stolen) -> list[Stolen]:
        return copies_of_one_scene(stolen, (self.other,))

    def blend(self, renders: list[Pixels], generator: np.random.Generator) -> Pixels:
        return to_pixels(((1 - self.share) * renders[0] + self.share * renders[1]) / 255)


@dataclass(frozen=True, kw_only=True)
class Average(Images):
    """Average the renders of two models of one capture, which need not share a master."""

    other: Path
    """The second model."""

    def sources(self, stolen: Stolen) -> list[Stolen]:
        return copies_of_one_scene(stolen, (self.other,))

    def blend(self, renders: list[Pixels], generator: np.random.Generator) -> Pixels:
        return to_pixels(np.mean(renders, 0) / 255)
