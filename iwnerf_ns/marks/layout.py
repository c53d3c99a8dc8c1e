"""Where in the carrier the watermark network sits: the paper's key K = {k0, k1, ..., km}."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from iwnerf_ns.errors import InputError
from iwnerf_ns.field.architecture import MAX_DEPTH, MAX_WIDTH, Carrier
from iwnerf_ns.marks.secret import Secret, Weights

Expansion = Literal["horizontal", "vertical", "mixed"]
MIN_WIDTH = 16


@dataclass(frozen=True)
class Layout:
    """The watermark network's size: `depth` consecutive carrier layers each lend it `width` neurons."""

    depth: Annotated[int, Meta(ge=3, le=MAX_DEPTH)]
    width: Annotated[int, Meta(ge=MIN_WIDTH, le=MAX_WIDTH)]

    @classmethod
    def plan(cls, carrier: Carrier, expansion: Expansion | None, depth: int | None, width: int | None) -> "Layout":
        """Fill in what the user left open, and refuse what does not fit.

        Args:
            carrier: The MLP that holds it.
            expansion: By default, mixed for a deep carrier and vertical for any other.
            depth: Layers of the watermark network.
            width: Neurons in each.
        """
        deep = carrier.depth > 8
        kind = expansion or ("mixed" if deep else "vertical")
        fewer_layers = carrier.depth * 6 // 11 if deep else carrier.depth - 1
        fewer_neurons = carrier.width // 2 if deep else carrier.width * 3 // 5
        if depth is None:
            depth = carrier.depth if kind == "vertical" else fewer_layers
        if width is None:
            width = carrier.width if kind == "horizontal" else fewer_neurons
        layout = cls(depth, width)
        sizes = f"a {layout.depth} x {layout.width} watermark network in a {carrier.depth} x {carrier.width} carrier"
        if not layout.fits(carrier):
            raise InputError(
                f"{sizes} does not fit: it needs at least 3 x {MIN_WIDTH}, and less than the whole carrier"
            )
        if expansion and layout.expansion(carrier) != expansion:
            raise InputError(f"{sizes} is a {layout.expansion(carrier)} expansion, not a {expansion} one")
        return layout

    def fits(self, carrier: Carrier) -> bool:
        """Whether it lies within the carrier, and leaves some of that free."""
        inside = 3 <= self.depth <= carrier.depth and MIN_WIDTH <= self.width <= carrier.width
        return inside and (self.depth, self.width) != (carrier.depth, carrier.width)

    def expansion(self, carrier: Carrier) -> Expansion:
        """What the carrier adds to it: layers, neurons or both."""
        return "horizontal" if self.width == carrier.width else "vertical" if self.depth == carrier.depth else "mixed"

    @property
    def shape(self) -> tuple[int, int, int]:
        """The frozen block's (matrices, rows, columns)."""
        return self.depth - 1, self.width, self.width

    @property
    def parameters(self) -> int:
        return (self.depth - 1) * self.width**2

    def expansion_rates(self, carrier: Carrier) -> dict[str, float]:
        """e = carrier / watermark - 1, counting parameters and counting neurons."""
        parameters = sum(rows * columns for rows, columns in carrier.shapes().values())
        neurons = carrier.depth * carrier.width / (self.depth * self.width)
        return {"parameters": parameters / self.parameters - 1, "neurons": neurons - 1}

    def masks(self, secret: Secret, carrier: Carrier) -> "Masks":
        """Which consecutive layers hold the watermark network, and which neurons of each, as the secret draws them."""
        first = int(secret.choose("masks/layers", 1, carrier.depth - self.depth + 1)[0])
        layers = range(first, first + self.depth)
        neurons = {layer: secret.choose(f"masks/neurons/{layer}", self.width, carrier.width) for layer in layers}
        return Masks([carrier.width] * carrier.depth, neurons)


@dataclass(frozen=True, repr=False)
class Masks:
    widths: list[int]
    """Of every carrier layer."""
    neurons: dict[int, NDArray[np.intp]]
    """The watermark's neurons in each layer that holds some."""

    def blocks(self) -> dict[str, tuple[NDArray[np.intp], ...]]:
        """For each matrix with frozen weights, their index."""
        return {
            f"layer{layer}": np.ix_(self.neurons[layer], self.neurons[before])
            for before, layer in pairwise(self.neurons)
        }

    def take(self, weights: Weights) -> list[NDArray[np.float32]]:
        """The frozen part of each matrix that has one, each (width, width)."""
        return [weights[name][index] for name, index in self.blocks().items()]

    def bits(self, layer: int) -> NDArray[np.bool_]:
        """Which of this layer's neurons are the watermark network's, (width,)."""
        return np.isin(np.arange(self.widths[layer]), self.neurons[layer])

    def notation(self) -> str:
        """As the paper writes it: a bit for each layer, then a bit for each neuron of each chosen layer."""
        masks = [np.isin(np.arange(len(self.widths)), list(self.neurons)), *map(self.bits, self.neurons)]
        return "{" + ", ".join("".join(str(int(bit)) for bit in mask) for mask in masks) + "}"
