"""The flags of `ns-train iw-nerf`, and what is checked before a run folder is made."""

import inspect
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import torch
import tyro
from nerfstudio.engine.trainer import TrainerConfig

from iwnerf_ns.errors import InputError, exit_on_bad_input, reading
from iwnerf_ns.field.architecture import Architecture, Carrier
from iwnerf_ns.field.checkpoint import MODELS_FOLDER, require_checkpoint, saved_steps
from iwnerf_ns.marks.key import MAX_LABEL, already_exists
from iwnerf_ns.marks.layout import Expansion, Layout
from iwnerf_ns.marks.media import Medium, read_watermark
from iwnerf_ns.marks.media.image import Picture
from iwnerf_ns.plugin.trainer import IwTrainer

Vis = Literal["viewer", "none", "wandb", "tensorboard", "comet", "viewer+wandb", "viewer+tensorboard", "viewer+comet"]


@dataclass
class IwTrainerConfig(TrainerConfig):
    """Every field here lands in config.yml, the console and the loggers, so none may be secret."""

    _target: type = field(default_factory=lambda: IwTrainer)
    watermark: Path | None = None
    """What to hide: an image, a clip, a sound, or the dataset folder of a second scene."""
    watermark_text: str | None = None
    """Text to hide instead."""
    unmarked: bool = False
    """Train with no marks and no key, for comparison."""
    key: Path | None = None
    """The key file to create or, on resume, the run's own. By default it is in the keyring."""
    label: str = ""
    """A name for the key, such as the licensee's."""
    expansion: Expansion | None = None
    """Whether the carrier adds layers (horizontal), neurons (vertical) or both to the watermark network."""
    watermark_depth: int | None = None
    """Carrier layers that hold watermark neurons."""
    watermark_width: int | None = None
    """Watermark neurons in each of them."""
    watermark_steps: int | None = None
    """Length of the watermark's fit. The default depends on the medium."""
    radiance_strength: float = 1.0
    """Scales the pattern in the scene's colours. With 0 there is none, and renders prove nothing."""
    cuda_graph: bool = True
    """On one GPU, replay the step as a CUDA graph."""
    vis: Vis = "viewer"
    """Where to show progress."""
    decay: tyro.conf.Suppress[bool] = True
    opened_in: tyro.conf.Suppress[Path | None] = None
    """The folder that this configuration was read from."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Tie a reopened config.yml to the folder it lies in, not to the one that it was written in."""
        self.__dict__.update(state)
        if (path := _path_given_to_eval_setup()) is not None:
            self.opened_in = path.absolute().parent
            with exit_on_bad_input():
                if not (steps := saved_steps(self.opened_in / MODELS_FOLDER)):
                    raise InputError(f"{self.opened_in / MODELS_FOLDER} holds no checkpoint")
            # Naming the step keeps nerfstudio from listing the folder, which any stray file would break.
            self.load_step = int(steps[0].stem.removeprefix("step-"))
            self.pipeline.checkpoint, self.pipeline.owner_key = steps[0], self.key

    def changed(self, **changes: Any) -> "IwTrainerConfig":
        return replace(self, **changes)

    def get_base_dir(self) -> Path:
        return self.opened_in or super().get_base_dir()

    def resume_from(self) -> Path | None:
        source = self.load_dir or self.load_checkpoint
        return require_checkpoint(source) if source else None

    def layout(self, carrier: Carrier) -> Layout:
        return Layout.plan(carrier, self.expansion, self.watermark_depth, self.watermark_width)

    def medium(self, layout: Layout) -> Medium | None:
        if self.watermark_text is not None:
            return Picture.from_text(self.watermark_text, layout.parameters)
        return read_watermark(self.watermark, layout.parameters) if self.watermark else None

    def validate(self) -> None:
        choices = (self.watermark is not None) + (self.watermark_text is not None) + self.unmarked
        resumed = self.resume_from()
        if choices > 1 or not (choices or resumed):
            raise InputError("give exactly one of --watermark FILE, --watermark-text TEXT and --unmarked True")
        if self.key and self.unmarked:
            raise InputError("an unmarked model has no key; drop --key or --unmarked")
        if self.key and not resumed and self.machine.machine_rank == 0 and (self.key.exists() or self.key.is_symlink()):
            raise already_exists(self.key)
        if self.key and self.key.resolve().is_relative_to(self.get_base_dir().resolve()):
            raise InputError(f"{self.key} is inside the run folder, which gets handed out; keep the key elsewhere")
        present = saved_steps(self.get_checkpoint_dir())
        if present and not (resumed and resumed.samefile(present[0])):
            raise InputError(
                f"{self.get_base_dir()} already holds a model; resume it with --load-dir, or name a new run"
            )
        if len(self.label) > MAX_LABEL or not self.label.isprintable():
            raise InputError(f"--label takes up to {MAX_LABEL} printable characters")
        rays = self.pipeline.datamanager.train_num_rays_per_batch
        if min(self.max_num_iterations, rays, self.watermark_steps or 1) < 1 or not 0 <= self.radiance_strength <= 100:
            raise InputError("counts of steps and rays must be positive, and --radiance-strength between 0 and 100")
        with reading("--pipeline.model.architecture", "architecture"):
            msgspec.convert(msgspec.to_builtins(self.pipeline.model.architecture), Architecture)
        if not (resumed or self.unmarked):
            self.medium(self.layout(self.pipeline.model.architecture.carrier))
        manager = self.pipeline.datamanager
        if (manager.data or manager.dataparser.data) == Path() and not (
            self.data or resumed or self.pipeline.checkpoint
        ):
            raise InputError("name the capture with --data DIR")

    def save_config(self) -> None:
        """`ns-train` calls this once, before it starts any worker."""
        with exit_on_bad_input():
            self.validate()
        if self.machine.device_type == "cuda" and not torch.cuda.is_available():
            self.machine.device_type = "cpu"
        # Absolute, so that the run reopens from any working directory.
        manager = self.pipeline.datamanager
        if (data := self.data or manager.data or manager.dataparser.data) != Path() or self.data:
            manager.data = data.resolve()
        self.key = self.key.absolute() if self.key else None
        super().save_config()


def _path_given_to_eval_setup() -> Path | None:
    """nerfstudio parses config.yml from a string, so only its caller's frame knows where the file is."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "eval_setup" and "config_path" in frame.f_locals:
            return Path(frame.f_locals["config_path"])
    return None
