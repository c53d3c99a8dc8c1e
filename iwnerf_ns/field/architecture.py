"""A model's shape as plain values. The bounds are enforced wherever these are read from a file."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

MAX_DEPTH = 32
MAX_WIDTH = 1024
DIRECTION_OCTAVES = 2
PRIMES = (2654435761, 805459861)
"""Of the hash grid's hash (Müller et al. 2022)."""


def frequency_width(octaves: int) -> int:
    """Width of the frequency encoding of a 3D vector: a constant, the vector, and its sines and cosines."""
    return 4 + 6 * octaves


@dataclass(frozen=True)
class GridShape:
    """A multiresolution hash grid in tinycudann's parameter layout."""

    levels: Annotated[int, Meta(ge=1, le=32)] = 16
    """Number of resolutions."""
    features: Literal[1, 2, 4, 8] = 2
    """Features per level."""
    log2_size: Annotated[int, Meta(ge=4, le=24)] = 19
    """Each level holds at most 2**log2_size entries."""
    min_resolution: Annotated[int, Meta(ge=2, le=1024)] = 16
    """Cells across the coarsest level."""
    max_resolution: Annotated[float, Meta(ge=2, le=65536)] = 2048
    """Cells across the finest level."""

    @property
    def growth(self) -> float:
        return math.pow(self.max_resolution / self.min_resolution, 1 / max(self.levels - 1, 1))


@dataclass(frozen=True)
class Carrier:
    """The shape of the expandable MLP: bias-free ReLU layers with two side inputs and two heads."""

    inputs: Annotated[int, Meta(ge=1, le=256)]
    input_group: Annotated[int, Meta(ge=1, le=8)]
    """How many neighbouring inputs come from one grid level."""
    width: Annotated[int, Meta(ge=4, le=MAX_WIDTH)]
    depth: Annotated[int, Meta(ge=2, le=MAX_DEPTH)]
    density_depth: Annotated[int, Meta(ge=1, lt=MAX_DEPTH)]
    """Layers before the density is read. The view direction joins the next one."""

    @property
    def skip_layer(self) -> int | None:
        """The layer that a deep trunk feeds the input into again."""
        return self.density_depth // 2 if self.density_depth > 5 else None

    @property
    def layer_names(self) -> list[str]:
        return [f"layer{index}" for index in range(self.depth)]

    def wiring(self) -> dict[str, tuple[int | None, int | None]]:
        """For each matrix, the hidden layer that its rows feed and the one that its columns read."""
        wiring: dict[str, tuple[int | None, int | None]] = {
            name: (index, index - 1 if index else None) for index, name in enumerate(self.layer_names)
        }
        if self.skip_layer is not None:
            wiring["skip"] = (self.skip_layer, None)
        wiring["view"] = (self.density_depth, None)
        wiring["density"] = (None, self.density_depth - 1)
        wiring["color"] = (None, self.depth - 1)
        return wiring

    def shapes(self, widths: list[int] | None = None) -> dict[str, tuple[int, int]]:
        """Each matrix's shape; `widths` overrides the width layer by layer."""
        widths = widths or [self.width] * self.depth
        outer = {"layer0": self.inputs, "skip": self.inputs, "view": frequency_width(DIRECTION_OCTAVES)}
        outer |= {"density": 4, "color": 3}
        return {
            name: (outer[name] if rows is None else widths[rows], outer[name] if columns is None else widths[columns])
            for name, (rows, columns) in self.wiring().items()
        }

    def sigma(self, name: str) -> float:
        """The nominal deviation of a matrix's weights: He's for hidden layers, less for side inputs and heads."""
        gain = 2.0 if name.startswith("layer") else 0.25
        return math.sqrt(gain / self.shapes()[name][1])


@dataclass(frozen=True)
class Architecture:
    """Everything needed to rebuild a field, apart from its weights and its scene."""

    encoding: Literal["hash", "frequency"] = "hash"
    """How positions enter the MLP."""
    grid: GridShape = GridShape()
    """The hash grid, when `encoding` is hash."""
    octaves: Annotated[int, Meta(ge=1, le=16)] = 10
    """Octaves of the positional encoding, when `encoding` is frequency."""
    width: Annotated[int, Meta(ge=4, le=MAX_WIDTH)] = 160
    """Neurons in each hidden layer of the carrier MLP."""
    depth: Annotated[int, Meta(ge=2, le=MAX_DEPTH)] = 5
    """Hidden layers of the carrier MLP."""
    ray_depth: Annotated[int, Meta(ge=1, lt=MAX_DEPTH)] = 4
    """How many of the last layers run once a ray, on composited features, instead of once a sample."""
    proposal: GridShape = GridShape(levels=4, features=1, log2_size=20, min_resolution=32, max_resolution=256)
    """The grid of log densities that places the samples."""
    proposal_samples: Annotated[int, Meta(ge=4, le=1024)] = 160
    """Evenly spread samples of the proposal grid along each ray."""
    samples: Annotated[int, Meta(ge=2, le=256)] = 40
    """Samples of the MLP along each ray."""
    dilation: Annotated[int, Meta(ge=0, le=16)] = 0
    """How many proposal samples beyond a surface they reach. Without a grid, a wrong surface needs that to move."""

    @property
    def carrier(self) -> Carrier:
        hashed = self.encoding == "hash"
        return Carrier(
            inputs=self.grid.levels * self.grid.features if hashed else frequency_width(self.octaves),
            input_group=self.grid.features if hashed else 1,
            width=self.width,
            depth=self.depth,
            density_depth=max(self.depth - self.ray_depth, 1),
        )


Point = tuple[float, float, float]
Length = Annotated[float, Meta(ge=1e-6, lt=1e9)]
MAX_STATIONS = 64


@dataclass(frozen=True)
class Station:
    """A place that photos were taken from, and how far its view is clear."""

    position: Point
    facing: Point
    near: float
    """How far ahead its near plane is."""


@dataclass(frozen=True)
class Framing:
    """How a real capture's depths shape its space."""

    centre: Point
    radius: Length
    """Half the side of the cube around `centre` that is not contracted."""
    depth: Length
    """The median distance from the cameras to what they see. Half of the samples lie beyond it."""
    stations: Annotated[tuple[Station, ...], Meta(min_length=1, max_length=MAX_STATIONS)]


@dataclass(frozen=True)
class Space:
    """Where the scene is: its warp, and the cube in warped space that the field covers."""

    kind: Literal["bounded", "framed", "unbounded", "forward"]
    """An object in a box, or a real capture. Format 1 held real captures as the last two; a hidden one is unbounded."""
    corner: tuple[float, float, float]
    size: Annotated[float, Meta(gt=1e-6, lt=1e9)]
    near: Annotated[float, Meta(ge=1e-6, lt=1e9)] = 0.05
    baseline: Annotated[float, Meta(ge=0, lt=1e9)] = 0.0
    """Forward-facing scenes: the cameras' spread, which makes the third warped axis a disparity."""
    opaque: bool = False
    """Whether a ray's last sample takes all the light that is left, as in a real capture of opaque photos.

    Otherwise the first thing learned is to be opaque anywhere, which leaves a haze in front of the cameras.
    """
    framing: Framing | None = None

    def __post_init__(self) -> None:
        if (self.kind == "framed") != (self.framing is not None):
            raise ValueError("a framed space needs a framing, and no other has one")


BLENDER_SPACE = Space("bounded", (-1.5, -1.5, -1.5), 3.0)
UNBOUNDED_SPACE = Space("unbounded", (-2.0, -2.0, -2.0), 4.0)
