"""What attacks take and give."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from msgspec import Meta

from iwnerf_ns.attacks.stolen import Asset, Model, Stolen
from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.errors import InputError

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1000)]
Count = Annotated[int, Meta(ge=1, le=10**6)]
TestRender = Callable[[int, int], Pixels]
"""As `Stolen.test_render`."""


class Leak:
    """Pictures or a video that an attack has already written."""

    def __init__(self, path: Path, test_render: TestRender | None = None) -> None:
        self.path = path
        self.test_render = test_render

    def write(self, folder: Path) -> Path:
        return self.path


@dataclass(frozen=True, kw_only=True)
class Attack:
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    """For the attack's random choices."""

    @classmethod
    def parse(cls, options: dict[str, Any]) -> "Attack":
        """Build from plain values, checking their ranges."""
        return msgspec.convert(options, cls, strict=False, dec_hook=lambda kind, value: kind(value))

    def apply(self, model: Model, folder: Path) -> Stolen | Leak:
        """`folder` is the output folder, for attacks that write pictures."""
        raise InputError("this attack is for a splat, a point cloud or a mesh, and that is a model")

    def apply_to_asset(self, asset: Asset, folder: Path) -> Stolen | Leak:
        raise InputError("this attack is for a model, and that is a 3D file")

    def run(self, stolen: Stolen, folder: Path) -> Stolen | Leak:
        try:
            self.parse(asdict(self))
        except msgspec.ValidationError as error:
            raise InputError(f"an option is out of range: {error}") from None
        if isinstance(stolen, Asset):
            return self.apply_to_asset(stolen, folder)
        assert isinstance(stolen, Model)
        stolen.scene  # noqa: B018 (a model that cannot be built is refused before it is edited)
        torch.manual_seed(self.seed)
        return self.apply(stolen, folder)

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)
