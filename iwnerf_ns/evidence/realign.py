"""Undoing a shuffle of neurons from the secret alone, by solving each layer's assignment against `g`."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import gammaln

from iwnerf_ns.evidence.normal_form import Path, SuspectMLP, whiten_inputs

Order = NDArray[np.intp]
"""For each of the key's neurons, the suspect's."""
MAX_SWEEPS = 4


@dataclass(frozen=True)
class Alignment:
    path: Path
    orders: list[Order]
    log10_searched: float
    """How many alignments this one could have been."""

    def arrange(self, matrices: list[NDArray]) -> list[NDArray]:
        """The hidden-to-hidden matrices in the key's order of neurons."""
        return [
            matrix[rows][:, columns]
            for matrix, rows, columns in zip(matrices[1:], self.orders[1:], self.orders, strict=False)
        ]


def _assign(scores: NDArray) -> tuple[float, Order]:
    rows, order = linear_sum_assignment(scores, maximize=True)
    return float(scores[rows, order].sum()), order


def _match_first_layer(suspect: NDArray, wanted: NDArray, group: int, rounds: int) -> tuple[float, Order, NDArray]:
    """Match two whitened first layers that may differ by a rotation of each grid level's features.

    Start from the rows as they are and from their leverage in each level, which no rotation changes;
    then alternate between the best rotations and the best assignment. Returns the final scores too.
    """
    suspect_levels, wanted_levels = (rows.reshape(len(rows), -1, group).swapaxes(0, 1) for rows in (suspect, wanted))

    def refine(order: Order) -> tuple[float, Order, NDArray]:
        left, _, right = np.linalg.svd(suspect_levels[:, order].swapaxes(1, 2) @ wanted_levels)
        scores = wanted @ (suspect_levels @ (left @ right)).swapaxes(0, 1).reshape(suspect.shape).T
        return *_assign(scores), scores

    leverage = np.linalg.norm(wanted_levels, axis=2).T @ np.linalg.norm(suspect_levels, axis=2)
    best = max((refine(scores.argmax(1)) for scores in (wanted @ suspect.T, leverage)), key=lambda match: match[0])
    for _ in range(rounds):
        best = refine(best[1])
    return best


def _first_layer(mlp: SuspectMLP, first: NDArray, rounds: int) -> tuple[float, Order, NDArray, str] | None:
    group = mlp.carrier.input_group
    wanted = whiten_inputs(first, group)
    matches = [
        (*_match_first_layer(mlp.layer((name,)).normal, wanted, group, rounds), name) for name in mlp.candidates(())
    ]
    return max(matches, key=lambda match: match[0], default=None)


def first_layer_match(mlp: SuspectMLP, first: NDArray) -> float:
    """How well `g`'s first layer alone can be matched: a quick way to rank keys before realigning them."""
    match = _first_layer(mlp, first, rounds=0)
    return match[0] / first.size if match else 0.0


def realign(mlp: SuspectMLP, g: list[NDArray]) -> Alignment | None:
    """The order of each layer's neurons that makes a . g largest. None if the suspect has too few layers.

    Each layer is one assignment problem given its neighbours' orders. They are solved from first to last, and then in
    sweeps until none changes.

    Args:
        mlp: The suspect's.
        g: The key's layers at unit deviation: (width, inputs), and then each (width, width).
    """
    if (match := _first_layer(mlp, g[0], rounds=2)) is None:
        return None
    _, order, first_scores, name = match
    path: Path = (name,)
    orders = [order]
    for wanted in g[1:]:
        options = []
        for name in mlp.candidates(path):
            with_inputs_in_order = mlp.layer((*path, name)).normal[:, orders[-1]]
            options.append((*_assign(wanted @ with_inputs_in_order.T), name))
        if not options:
            return None
        _, order, name = max(options, key=lambda option: option[0])
        path, orders = (*path, name), [*orders, order]

    matrices = [layer.normal for layer in mlp.layers(path)]
    for _ in range(MAX_SWEEPS):
        before = list(orders)
        for index in range(len(g)):
            scores = g[index] @ matrices[index][:, orders[index - 1]].T if index else first_scores
            if index + 1 < len(g):
                scores = scores + g[index + 1].T @ matrices[index + 1][orders[index + 1]]
            orders[index] = _assign(scores)[1]
        if all(map(np.array_equal, before, orders)):
            break
    # Each choice of tensors gets an equal share of p, split among its ways to pick and order the key's neurons.
    widths = np.array([len(matrix) for matrix in matrices])
    ways = gammaln(widths + 1) - gammaln(widths - mlp.carrier.width + 1) + math.log(mlp.count)
    return Alignment(path, orders, float(ways.sum()) / math.log(10))
