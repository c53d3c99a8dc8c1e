"""The colour test's statistic: z = pattern . v / |v|, for each lattice and channel.

`v` is a suspect's weighted residual, carried back to the lattice nodes. It is computed without any pattern, so for a
suspect that was made without this one, each z is standard normal, and they are independent.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.color.lattice import Nodes, interpolation, sum_by_node
from iwnerf_ns.color.pattern import Lattices, Pattern

Parts = NDArray[np.float64]
"""One number for each lattice (rows) and channel (columns)."""


@dataclass(frozen=True)
class Trace:
    """`v`: for each lattice, the nodes that the suspect shows, and (nodes, 3) values."""

    nodes: list[Nodes]
    values: list[NDArray[np.float64]]

    @classmethod
    def of(cls, points: NDArray, residual: NDArray, lattices: Lattices) -> "Trace":
        """From `points` (n, 3) of the unit cube, and the weighted `residual` (n, 3) in luma and chroma at each."""
        between = [interpolation(points, lattice.cell) for lattice in lattices]
        finite = np.nan_to_num(residual, posinf=0, neginf=0).astype(np.float64)
        return cls([each.nodes for each in between], [each.weights.T @ finite for each in between])

    @classmethod
    def pooled(cls, traces: list["Trace"]) -> "Trace":
        """Several views as one. A node that two of them show has one pattern value, so it must count once."""
        sums = [
            sum_by_node(
                np.concatenate([trace.nodes[lattice] for trace in traces]),
                np.concatenate([trace.values[lattice] for trace in traces]),
            )
            for lattice in range(len(traces[0].nodes))
        ]
        return cls([nodes for nodes, _ in sums], [values for _, values in sums])

    def norms(self) -> Parts:
        """|v|."""
        return np.array([np.linalg.norm(values, axis=0) for values in self.values])

    def products(self, pattern: Pattern) -> Parts:
        """pattern . v. That of pooled views is the sum of theirs."""
        rows = zip(self.nodes, self.values, strict=True)
        return np.array([(pattern.values(index, nodes).T @ v).diagonal() for index, (nodes, v) in enumerate(rows)])
