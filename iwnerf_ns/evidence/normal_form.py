"""A suspect's MLP in a form that is the same after any free edit, and that is computed without any key.

That independence is what makes the weight test's z standard normal.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.field.architecture import Carrier
from iwnerf_ns.marks.balance import balance

CLIP = 2.0
MAX_CANDIDATES = 96
MAX_WIDTH = 2048
Path = tuple[str, ...]
"""The names of the tensors taken as layers 0, 1, ..."""


@dataclass(frozen=True)
class Layer:
    raw: NDArray[np.float32]
    """The suspect's own values, with duplicated neurons merged, and empty ones added up to the key's width."""
    normal: NDArray[np.float32]
    merge: NDArray[np.float32] | None
    """Sums the next layer's columns over this layer's duplicates."""


def whiten_inputs(matrix: NDArray, group: int) -> NDArray[np.float32]:
    """A first layer with unit rows and each grid level's columns orthonormal: unique up to a rotation per level.

    Args:
        matrix: (neurons, inputs), as the result is.
        group: How many neighbouring inputs come from one level.
    """
    levels = matrix.astype(np.float64).reshape(len(matrix), -1, group).transpose(1, 0, 2)
    for _ in range(4):
        levels = levels / np.sqrt(np.square(levels).sum((0, 2), keepdims=True)).clip(1e-100)
        left, values, right = np.linalg.svd(levels, full_matrices=False)
        levels = (left * (values > 1e-9 * values[:, :1])[:, None]) @ right
    rows = levels.transpose(1, 0, 2).reshape(matrix.shape)
    return (rows / np.sqrt(np.square(rows).mean(1, keepdims=True)).clip(1e-9)).astype(np.float32)


def _merge_duplicates(matrix: NDArray) -> tuple[NDArray, NDArray]:
    """Keep one of each set of parallel rows. Since relu(c x) = c relu(x), the rest fold into its outgoing weights."""
    norms = np.linalg.norm(matrix.astype(np.float64), axis=1)
    unit = matrix / norms.clip(1e-100)[:, None]
    first = (unit @ unit.T > 1 - 1e-5).argmax(1)
    live = np.flatnonzero(norms > 0)
    kept, column = np.unique(first[live], return_inverse=True)
    merge = np.zeros((len(matrix), len(kept)))
    merge[live, column] = norms[live] / norms[first[live]].clip(1e-100)
    return matrix[kept], merge


class SuspectMLP:
    """The matrices of a checkpoint that could be this carrier's layers, whatever they are called."""

    def __init__(self, tensors: dict[str, NDArray], carrier: Carrier) -> None:
        self.carrier = carrier
        self._matrices = {
            name: values
            for name, values in sorted(tensors.items())
            if values.ndim == 2 and carrier.width // 2 <= len(values) <= MAX_WIDTH and 0 < values.shape[1] <= MAX_WIDTH
        }
        self._layers: dict[Path, Layer] = {}
        by_suffix = {name.rpartition(".")[2]: name for name in self._matrices}
        named = tuple(by_suffix.get(name, "") for name in carrier.layer_names)
        chained = all(name in self._fitting(named[:index]) for index, name in enumerate(named))
        self.named: Path | None = named if chained else None
        """The layers, if they still have their names and their shapes chain."""

    def _fitting(self, path: Path) -> list[str]:
        columns = len(self._matrices[path[-1]]) if path else self.carrier.inputs
        return [name for name, values in self._matrices.items() if values.shape[1] == columns and name not in path]

    def candidates(self, path: Path) -> list[str]:
        """The tensors that could come next. Names may lie, so all that fit are offered."""
        return self._fitting(path)[:MAX_CANDIDATES]

    @property
    def count(self) -> int:
        return len(self._matrices)

    def layer(self, path: Path) -> Layer:
        # Unless the layer before it was merged, only its own tensor matters, and whether it is the first.
        """The last matrix of `path`, given the neurons that were merged before it."""
        if len(path) > 2 and self.layer(path[:-1]).merge is None:
            return self._layer(path, ("", path[-1]))
        return self._layer(path, path)

    def _layer(self, path: Path, known_as: Path) -> Layer:
        if known_as not in self._layers:
            raw, merge, width = self._matrices[path[-1]], None, self.carrier.width
            if len(path) > 1 and (before := self.layer(path[:-1]).merge) is not None:
                raw = raw @ before
            # Only a widened layer is merged: pruning too can make rows parallel.
            if len(raw) > width:
                raw, merge = _merge_duplicates(raw)
            missing_rows = max(0, width - len(raw))
            missing_columns = max(0, width - raw.shape[1]) if len(path) > 1 else 0
            raw = np.pad(raw, ((0, missing_rows), (0, missing_columns)))
            raw = raw.clip(-3e38, 3e38).astype(np.float32)
            normal = balance(raw).clip(-CLIP, CLIP) if len(path) > 1 else whiten_inputs(raw, self.carrier.input_group)
            self._layers[known_as] = Layer(raw, normal, merge)
        return self._layers[known_as]

    def layers(self, path: Path) -> list[Layer]:
        """Each matrix of `path`, from the first."""
        return [self.layer(path[: index + 1]) for index in range(len(path))]
