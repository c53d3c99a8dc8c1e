"""What attacks take and give."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from msgspec import Meta

from iwnerf_ns.capture.pictures import Pixels, flatten, to_pixels
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import MLP, Checkpoint, StoredCamera, Tensors, require_checkpoint
from iwnerf_ns.field.scene import Scene
from iwnerf_ns.geometry.camera import View
from iwnerf_ns.geometry.shots import Shot
from iwnerf_ns.plugin.data.stored import load_cameras, photos_exist
from iwnerf_ns.stamp.handover import write_config

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1000)]
Count = Annotated[int, Meta(ge=1, le=10**6)]


@dataclass
class Model:
    """A model in the thief's hands."""

    saved: Checkpoint
    aliases: dict[str, str] = field(default_factory=dict)
    """What each tensor will be called on disk, if not by its own name."""

    @classmethod
    def open(cls, path: Path) -> "Model":
        return cls(Checkpoint.read(require_checkpoint(path)))

    def with_tensors(self, changed: Tensors) -> "Model":
        changed = {name: np.ascontiguousarray(values, np.float32) for name, values in changed.items()}
        return replace(self, saved=replace(self.saved, tensors=self.saved.tensors | changed))

    def with_mlp(self, weights: Tensors) -> "Model":
        return self.with_tensors({MLP + name: matrix for name, matrix in weights.items()})

    @cached_property
    def scene(self) -> Scene:
        return self.saved.scene()

    @cached_property
    def _shots(self) -> dict[View, Shot]:
        return {}

    def shot(self, view: View) -> Shot:
        """Remembered, since several attacks start from the same renders."""
        if view not in self._shots:
            self._shots[view] = self.scene.shoot(view)
        return self._shots[view]

    def test_render(self, index: int) -> Pixels:
        """Through the test camera's real lens, to be compared with its photo."""
        return self.render(self.saved.header.test[index])

    def render(self, camera: StoredCamera) -> Pixels:
        rays = load_cameras([camera]).to(self.scene.warp.corner.device).generate_rays(0).flatten()
        colors = self.scene.render(rays.origins, rays.directions).over(1.0).nan_to_num()
        return to_pixels(colors.view(camera.view.height, camera.view.width, 3).cpu().numpy())

    def test_photo(self, index: int) -> Pixels | None:
        if not (self.saved.training and photos_exist(self.saved.training.test)):
            return None
        file, view = self.saved.training.test[index], self.saved.header.test[index].view
        return flatten(file.photo((view.width, view.height)).read())

    def scored_views(self) -> list[int]:
        """The odd test views. Fine-tuning gets the even ones."""
        return list(range(len(self.saved.header.test)))[1::2] or [0]

    def write(self, folder: Path) -> Path:
        tensors = {self.aliases.get(name, name): values for name, values in self.saved.tensors.items()}
        saved = replace(self.saved, tensors=dict(sorted(tensors.items())))
        saved.save(folder)
        write_config(saved.header.method, folder, {alias: name for name, alias in self.aliases.items()} or None)
        return folder


class Leak:
    """Pictures or a video that an attack has already written."""

    def __init__(self, path: Path, test_render: Callable[[int], Pixels] | None = None) -> None:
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

    def apply(self, model: Model, folder: Path) -> Model | Leak:
        """`folder` is the output folder, for attacks that write pictures."""
        raise NotImplementedError

    def run(self, model: Model, folder: Path) -> Model | Leak:
        try:
            self.parse(asdict(self))
        except msgspec.ValidationError as error:
            raise InputError(f"an option is out of range: {error}") from None
        model.scene  # noqa: B018 (a model that cannot be built is refused before it is edited)
        torch.manual_seed(self.seed)
        return self.apply(model, folder)

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)
