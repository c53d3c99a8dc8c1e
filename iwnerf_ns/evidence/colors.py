"""From a suspect's traces and one pattern to z and p. Evidence is never added across patterns."""

import math
from dataclasses import dataclass

import numpy as np

from iwnerf_ns.color.pattern import Pattern
from iwnerf_ns.color.trace import Parts, Trace
from iwnerf_ns.evidence.verdict import log10_p

CHANNEL_SETS = np.array([[1, 1, 1], [1, 0, 0], [0, 1, 1]])
"""All, luma and chroma: a thief may have destroyed either."""
FILES_TO_PICK_FROM = 10_000


@dataclass(frozen=True)
class ColorEvidence:
    z: float
    """Over all lattices and channels: standard normal for a suspect that was made without the pattern."""
    log10_p: float
    """Of the strongest set of channels, allowing for that choice and for the choice of files."""
    parts: Parts
    """z for each lattice and channel."""
    views: tuple[int, ...]
    """Which of the traces were used."""


def log10_picks(files: int) -> float:
    """What evidence summed over this many files must allow for.

    A claimant chooses which files to show. Each of a stranger's pictures has a z of its own, so the luckiest dozen of
    thousands would add up to a proof. One file is like one more key to try; each further one is charged for.
    """
    return math.log10(math.comb(FILES_TO_PICK_FROM, files) / FILES_TO_PICK_FROM)


class ColorTest:
    """Tests each view alone, and all of them pooled. The work that needs no pattern is done once."""

    def __init__(self, traces: list[Trace], files: int = 1) -> None:
        """`files` is how many separate files the views came from."""
        self._traces = traces
        self._norms = np.array([trace.norms() for trace in traces])
        self._pooled_norms = Trace.pooled(traces).norms() if len(traces) > 1 else None
        self._log10_picks = log10_picks(files)

    def each_set(self, pattern: Pattern) -> list[ColorEvidence]:
        """The pooled one comes last. The caller allows for their number."""
        gains = np.array([lattice.gains for lattice in pattern.lattices])
        products = np.array([trace.products(pattern) for trace in self._traces])
        sets = [_evidence(products[view], norms, gains, (view,), 0.0) for view, norms in enumerate(self._norms)]
        if self._pooled_norms is not None:
            every = tuple(range(len(products)))
            sets.append(_evidence(products.sum(0), self._pooled_norms, gains, every, self._log10_picks))
        return sets


def _evidence(products: Parts, norms: Parts, gains: Parts, views: tuple[int, ...], log10_picks: float) -> ColorEvidence:
    """z = sum(gain product) / sqrt(sum((gain norm)^2)), over the lattices and a set of channels."""
    sums = CHANNEL_SETS @ (gains * products).sum(0)
    deviations = np.sqrt(CHANNEL_SETS @ np.square(gains * norms).sum(0))
    z = sums / deviations.clip(1e-100)
    searched = math.log10(len(CHANNEL_SETS)) + log10_picks
    return ColorEvidence(float(z[0]), log10_p(float(z.max()), searched), products / norms.clip(1e-100), views)
