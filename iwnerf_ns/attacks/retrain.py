"""Attacks that train the stolen model further, through nerfstudio's trainer and datamanager."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from iwnerf_ns.attacks.base import Amount, Attack, Count
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.capture.photos import PhotoFile
from iwnerf_ns.capture.pictures import Pixels, size_within, to_pixels
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import Checkpoint, StoredCamera, Training, require_checkpoint
from iwnerf_ns.field.mlp import ExpandableMLP
from iwnerf_ns.geometry.camera import spread_out
from iwnerf_ns.geometry.shots import Shot
from iwnerf_ns.plugin.data.stored import photos_exist

if TYPE_CHECKING:
    from iwnerf_ns.plugin.config import IwTrainerConfig

MOST_RAYS_PER_STEP = 4096
MIN_RENDER_AREA = 512 * 512


def thief_config(model: Model, scratch: Path, steps: int, seed: int, **changes: Any) -> "IwTrainerConfig":
    """The model's own preset, by default without marks."""
    from iwnerf_ns.plugin.methods import preset  # The other attacks do not wait for nerfstudio's trainer.

    config = preset(model.saved.header.method).changed(output_dir=scratch, max_num_iterations=steps, steps_per_save=0)
    config.machine.seed = seed
    config.pipeline.model = replace(
        config.pipeline.model, architecture=model.saved.header.architecture, refine_poses=False, appearance=False
    )
    return config.changed(**({"unmarked": True} | changes))


def trained(config: "IwTrainerConfig") -> Checkpoint:
    from iwnerf_ns.plugin.run import train

    return Checkpoint.read(require_checkpoint(train(config).base_dir))


def train_further(
    model: Model, config: "IwTrainerConfig", cameras: list[StoredCamera], photos: list[PhotoFile]
) -> Model:
    """Continue from the model's weights on these pictures, in its own frame."""
    start = replace(
        model.saved, stored_header=replace(model.saved.header, train=cameras), training=Training(train=photos)
    )
    config.pipeline.checkpoint = start.save(config.output_dir / "start")
    return model.with_tensors({name: v for name, v in trained(config).tensors.items() if name.startswith("scene.")})


def as_photo(model: Model, shot: Shot, pixels: Pixels) -> Image.Image:
    """A render as a training photo. For an object, the thief has its alpha too."""
    if model.saved.header.space.kind != "bounded":
        return Image.fromarray(pixels)
    alpha = shot.opacity[..., None]
    return Image.fromarray(to_pixels(np.dstack([(pixels / 255 - (1 - alpha)) / alpha.clip(1e-3), alpha])))


@dataclass(frozen=True, kw_only=True)
class OnRenders(Attack):
    steps: Count = 1000
    """Training steps."""
    views: Count = 40
    """Renders to train on."""

    def own_renders(self, model: Model, scratch: Path) -> tuple[list[StoredCamera], list[PhotoFile]]:
        """Large views are rendered smaller, where training would never draw most of their pixels."""
        area = max(MIN_RENDER_AREA, self.steps * MOST_RAYS_PER_STEP / self.views)
        views = spread_out(model.saved.header.views, self.views)
        shots = [model.shot(view.resized(*size_within(view.width, view.height, area))) for view in views]
        paths = [scratch / f"{index}.png" for index in range(len(shots))]
        for shot, path in zip(shots, paths, strict=True):
            as_photo(model, shot, shot.pixels).save(path, compress_level=1)
        return [StoredCamera(shot.view) for shot in shots], [PhotoFile(str(path)) for path in paths]


@dataclass(frozen=True, kw_only=True)
class Finetune(Attack):
    """Train on half of the test photos at a constant rate, with nothing frozen."""

    steps: Count = 2000
    """Training steps."""
    rate: Amount = 1.0
    """As a multiple of the peak training rate."""

    def apply(self, model: Model, folder: Path) -> Model:
        training = model.saved.training
        if not (training and photos_exist(training.test)):
            raise InputError("finetune needs the test photos, so give it the run folder rather than a release")
        with tempfile.TemporaryDirectory() as scratch:
            config = thief_config(model, Path(scratch), self.steps, self.seed, decay=False)
            for group in config.optimizers.values():
                group["optimizer"].lr *= self.rate
            return train_further(model, config, model.saved.header.test[::2], training.test[::2])


@dataclass(frozen=True, kw_only=True)
class Overwrite(OnRenders):
    """Embed a second key's marks and train on the model's own renders. The output holds that key."""

    text: str = "Thief"
    """The second watermark."""

    def apply(self, model: Model, folder: Path) -> Model:
        carrier = model.saved.header.architecture.carrier
        if {name: matrix.shape for name, matrix in model.saved.mlp.items()} != carrier.shapes():
            raise InputError("overwrite needs layers of the original width, so pad after it, not before")
        with tempfile.TemporaryDirectory() as scratch:
            marks = {"unmarked": False, "watermark_text": self.text, "watermark_steps": 300, "label": self.text}
            config = thief_config(model, Path(scratch), self.steps, self.seed, key=folder / "second.iwkey", **marks)
            return train_further(model, config, *self.own_renders(model, Path(scratch)))


@dataclass(frozen=True, kw_only=True)
class RefitMlp(OnRenders):
    """Throw the MLP away, and train a new one on the stolen grid from the model's own renders."""

    def apply(self, model: Model, folder: Path) -> Model:
        fresh = ExpandableMLP(model.saved.header.architecture.carrier).weights
        with tempfile.TemporaryDirectory() as scratch:
            config = thief_config(model, Path(scratch), self.steps, self.seed)
            config.optimizers["grids"]["optimizer"].lr = 0.0
            start = model.with_mlp({name: matrix.detach().numpy() for name, matrix in fresh.items()})
            return train_further(start, config, *self.own_renders(model, Path(scratch)))
