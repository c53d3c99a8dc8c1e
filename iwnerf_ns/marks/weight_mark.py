"""The weight mark: the secret's initial weights, and the watermark that is frozen among them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.field.architecture import Carrier
from iwnerf_ns.marks.layout import Layout, Masks
from iwnerf_ns.marks.media import Content, Function, Medium, medium_class
from iwnerf_ns.marks.network import Network
from iwnerf_ns.marks.secret import Secret, Weights


@dataclass(frozen=True)
class WeightData:
    """Its part of a key file. Only `carrier` bears on a verdict."""

    carrier: Carrier
    layout: Layout
    watermark: Content
    block: bytes = field(repr=False)
    """The fitted weights, little-endian float32."""

    def validate(self) -> None:
        carrier, content = self.carrier, self.watermark
        whole = len(self.block) == 4 * self.layout.parameters and len(content.data) == math.prod(content.shape)
        shaped = carrier.inputs % carrier.input_group == 0 and carrier.density_depth < carrier.depth
        viewed = len(content.views) == (content.shape[0] if content.kind == "scene" else 0)
        if not (whole and shaped and viewed and content.shape[3] in (1, 3) and self.layout.fits(carrier)):
            raise ValueError("its parts do not fit together")
        medium_class(content.kind)


class WeightMark:
    def __init__(self, secret: Secret, data: WeightData) -> None:
        self.secret, self.data = secret, data
        self.carrier, self.layout, self.watermark = data.carrier, data.layout, data.watermark

    @classmethod
    def fitted(
        cls, carrier: Carrier, layout: Layout, medium: Medium, steps: int | None = None, device: str = "cpu"
    ) -> "WeightMark":
        """Draw a new secret and fit the watermark for it.

        Args:
            carrier: The MLP that will hold it.
            layout: The watermark network's size.
            medium: The watermark.
            steps: Of the fit. By default, the medium's own.
            device: Where to fit.
        """
        from iwnerf_ns.marks.fit import fit

        blank = cls(Secret(), WeightData(carrier, layout, medium.content, b""))
        block = fit(
            blank.network, blank.initial_block(), carrier.sigma("layer1"), medium, steps or medium.steps, device
        )
        return cls(blank.secret, replace(blank.data, block=block.astype("<f4").tobytes()))

    @cached_property
    def masks(self) -> Masks:
        return self.layout.masks(self.secret, self.carrier)

    @cached_property
    def medium(self) -> Medium:
        return medium_class(self.watermark.kind)(self.watermark)

    @cached_property
    def network(self) -> Network:
        return Network.derive(self.secret, self.layout, *self.medium.signature)

    @property
    def block(self) -> NDArray[np.float32]:
        return np.frombuffer(self.data.block, "<f4").reshape(self.layout.shape)

    @property
    def expansion_rates(self) -> dict[str, float]:
        return self.layout.expansion_rates(self.carrier)

    def initial_block(self) -> NDArray[np.float32]:
        """`g`'s own values at the block's place, (matrices, width, width)."""
        return np.stack(self.masks.take(self.secret.initial_weights(self.carrier)))

    def is_frozen_in(self, mlp: Weights) -> bool:
        """Whether this MLP holds the block bit for bit."""
        shapes = {name: matrix.shape for name, matrix in mlp.items()}
        return shapes == self.carrier.shapes() and np.array_equal(self.masks.take(mlp), self.block)

    def function(self, block: NDArray) -> Function:
        """The watermark network with these weights."""
        peaks = np.abs(block).max((1, 2), keepdims=True)
        values = self.network.read(4 * (block / np.where(peaks > 0, peaks, 1))).astype(np.float32)
        return lambda coordinates: self.network.run(values, self.network.encode(coordinates))
