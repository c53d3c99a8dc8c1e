"""What a watermark can be. To add a medium, add a file here with a `Medium` subclass named `MEDIUM`."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from iwnerf_ns.capture.pictures import Pixels, to_pixels
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.architecture import Space
from iwnerf_ns.geometry.camera import View

if TYPE_CHECKING:
    from torch import Tensor

Function = Callable[[Any], Any]
"""The watermark network with its weights: coordinates to channels."""
Objective = Callable[[Callable[[int], Function]], "Tensor"]
"""Given a maker of n damaged copies of the network, each copy's mean squared error on a fresh batch."""
Size = Annotated[int, Meta(ge=1, le=2**16)]


@dataclass(frozen=True)
class Content:
    """A watermark as the key file holds it."""

    kind: str
    shape: tuple[Size, Size, Size, Size]
    """Frames, height, width, channels."""
    data: bytes = field(repr=False)
    rate: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    """Frames or samples a second."""
    views: tuple[View, ...] = ()
    space: Space | None = None

    @property
    def pixels(self) -> Pixels:
        return np.frombuffer(self.data, np.uint8).reshape(self.shape)


class Medium:
    """A watermark that is a stack of pictures, each pixel a function of its position."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    output: ClassVar[str]
    """The name of the extracted file."""
    steps: ClassVar[int] = 1500
    """The default length of the fit."""

    def __init__(self, content: Content) -> None:
        self.content = content

    @classmethod
    def of(cls, pixels: Pixels, **details: Any) -> "Medium":
        """From pixels (frames, height, width, channels)."""
        frames, height, width, channels = pixels.shape
        kind = cls.__module__.rpartition(".")[2]
        return cls(Content(kind, (frames, height, width, channels), pixels.tobytes(), **details))

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return path.suffix.lower() in cls.suffixes

    @classmethod
    def read(cls, path: Path, parameters: int) -> "Medium":
        """Load a file at the size that a network with this many parameters can hold."""
        raise NotImplementedError

    def write(self, pixels: Pixels, function: Function, path: Path) -> None:
        """Save what `render` gave as a file that opens anywhere."""
        raise NotImplementedError

    @property
    def signature(self) -> tuple[int, int]:
        """The network's input dimensions and output channels."""
        return 2 if self.content.shape[0] == 1 else 3, self.content.shape[3]

    def coordinates(self) -> NDArray[np.float32]:
        """The network's input for each pixel, (pixels, dimensions): its row and column, after its frame if any."""
        return np.indices(self.content.shape[:3], np.float32).reshape(3, -1)[-self.signature[0] :].T

    def render(self, function: Function) -> Pixels:
        """The function's values at every pixel, in the content's shape."""
        coordinates = self.coordinates()
        parts = np.array_split(coordinates, 1 + len(coordinates) // 4096)
        return to_pixels(np.concatenate([function(part) for part in parts])).reshape(self.content.shape)

    def objective(self, device: str) -> Objective:
        """What the fit minimises: the error of each damaged copy of the network, on random pixels."""
        import torch

        coordinates = torch.tensor(self.coordinates(), device=device)
        targets = torch.tensor(self.content.pixels, device=device).flatten(0, 2) / 255

        def errors(copies: Callable[[int], Function]) -> "Tensor":
            chosen = torch.randint(len(targets), (4, 512 if device == "cpu" else 4096), device=device)
            output, target = copies(4)(coordinates[chosen]), targets[chosen]
            # Overshooting pure white or black is free, which keeps flat backgrounds flat under damage.
            clipped = ((target == 1) & (output > 1)) | ((target == 0) & (output < 0))
            return torch.where(clipped, 0, output - target).square().mean((1, 2))

        return errors


def kinds() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def medium_class(kind: str) -> type[Medium]:
    if kind not in kinds():
        raise ValueError(f"unknown kind of watermark {kind!r}")
    return importlib.import_module(f"{__name__}.{kind}").MEDIUM


def read_watermark(path: Path, parameters: int) -> Medium:
    """Anything that no other medium claims is tried as an image."""
    if not path.exists():
        raise InputError(f"the watermark {path} does not exist")
    chosen = next((medium for medium in map(medium_class, kinds()) if medium.accepts(path)), medium_class("image"))
    return chosen.read(path, parameters)
