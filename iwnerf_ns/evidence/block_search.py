"""How well a thief without the key could tell the watermark's neurons from the rest."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import kurtosis, rankdata

from iwnerf_ns.marks.layout import Masks
from iwnerf_ns.marks.secret import Weights


def _statistics(rows: NDArray) -> dict[str, NDArray]:
    left = np.linalg.svd(rows, full_matrices=False)[0]
    _, inverse, counts = np.unique(np.abs(rows), return_inverse=True, return_counts=True)
    return {
        "norm": np.linalg.norm(rows, axis=1),
        "median": np.median(np.abs(rows), axis=1),
        "kurtosis": np.nan_to_num(kurtosis(rows, axis=1)),
        "spectrum": np.square(left[:, :8]).sum(1),
        "repeats": (counts[inverse].reshape(rows.shape) > 1).sum(1),
    }


def neuron_scores(weights: Weights, depth: int) -> list[dict[str, NDArray]]:
    """For each hidden layer, each statistic of every neuron's incoming and outgoing weights. Needs no key."""
    matrices = [weights[f"layer{index}"] for index in range(depth)]
    scores = []
    for layer in range(depth):
        incoming = [matrices[layer]] if layer > 0 else []
        outgoing = [matrices[layer + 1].T] if layer + 1 < depth else []
        measured = [_statistics(side) for side in incoming + outgoing]
        scores.append({name: np.sum([rankdata(side[name]) for side in measured], 0) for name in measured[0]})
    return scores


def auc(scores: NDArray, truth: NDArray[np.bool_]) -> float:
    """The area under the ROC curve, taken whichever way round suits the thief: 0.5 is a blind guess.

    Args:
        scores: One for each neuron, (neurons,).
        truth: Which are the watermark's, (neurons,).
    """
    inside, outside = truth.sum(), (~truth).sum()
    area = (rankdata(scores)[truth].sum() - inside * (inside + 1) / 2) / (inside * outside)
    return float(max(area, 1 - area))


def search_auc(weights: Weights, masks: Masks) -> dict[int, dict[str, float]]:
    """By layer and statistic. Layers that are frozen whole have nothing to tell apart, and are left out."""
    scores = neuron_scores(weights, len(masks.widths))
    return {
        layer: {name: auc(values, masks.bits(layer)) for name, values in scores[layer].items()}
        for layer in masks.neurons
        if not masks.bits(layer).all()
    }
