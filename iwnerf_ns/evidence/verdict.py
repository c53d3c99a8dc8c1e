"""From z to p to a verdict, in logarithms throughout."""

import math

from scipy.special import log_ndtr

PROVEN_LOG10_P = -64 * math.log10(2)
"""At 2^-64, trying keys until one fits is out of reach."""
DECISIVE_LOG10_P = 3 * PROVEN_LOG10_P
"""Past this, more views would add time and nothing else."""
SUGGESTIVE_LOG10_P = -3
"""Past this, a pattern deserves a closer look."""
NAMED_LOG10_P = -9
"""Beside a proof, a licensee is named at this, after allowing for the number of labels."""
TESTS = 2
"""The weights and the colours: counted even if one is not run."""


def log10_p(z: float, log10_searched: float = 0.0) -> float:
    """log10 of min(1, N Phi(-z)): a bound on the chance that any of N standard normal values reaches z.

    Args:
        z: The largest that was found. If it is not finite, p is 1.
        log10_searched: log10 N.
    """
    if not math.isfinite(z):
        return 0.0
    return min(0.0, float(log_ndtr(-z)) / math.log(10) + log10_searched)


def corrected(log10_p_of_test: float, keys: int) -> float:
    """log10 of min(1, p keys TESTS): one test's p, allowing for every key and test that might have been tried."""
    return min(0.0, log10_p_of_test + math.log10(keys * TESTS))


def is_proven(log10_p_of_test: float, keys: int = 1) -> bool:
    """Whether the corrected p is 2^-64 or less."""
    return corrected(log10_p_of_test, keys) <= PROVEN_LOG10_P
