"""Undoing the scaling of a matrix's rows and columns, which a ReLU network lets anyone change for free."""

import numpy as np
from numpy.typing import NDArray


def balance(matrix: NDArray, like: NDArray | None = None, rounds: int = 8) -> NDArray[np.float32]:
    """Sinkhorn's scaling: diag(r) matrix diag(c), whose rows and columns have the RMS values wanted. Empty ones stay.

    Args:
        matrix: (rows, columns).
        like: A matrix of the same shape whose RMS values are wanted. By default they are 1.
        rounds: Of scaling the rows, and then the columns.
    """
    energy = np.square(matrix, dtype=np.float64)
    wanted_rows, wanted_columns = (1.0, 1.0) if like is None else (np.mean(like**2, 1), np.mean(like**2, 0))
    rows, columns = np.ones(matrix.shape[0]), np.ones(matrix.shape[1])
    for _ in range(rounds):
        rows = _ratio(wanted_rows * len(columns), energy @ columns)
        columns = _ratio(wanted_columns * len(rows), rows @ energy)
    return (np.sqrt(rows)[:, None] * matrix * np.sqrt(columns)).astype(np.float32)


def _ratio(wanted: NDArray | float, actual: NDArray) -> NDArray:
    return np.divide(wanted, actual, out=np.zeros_like(actual), where=actual > 1e-200)
