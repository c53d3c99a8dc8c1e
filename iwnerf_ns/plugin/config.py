"""The flags of `ns-train iw-nerf`."""

import inspect
import io
import itertools
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import torch
from nerfstudio.configs.base_config import ViewerConfig
from nerfstudio.engine.trainer import TrainerConfig
from tyro.conf import Suppress

from iwnerf_ns.errors import InputError, exit_on_bad_input
from iwnerf_ns.field.architecture import Carrier
from iwnerf_ns.field.checkpoint import MODELS_FOLDER, require_checkpoint, saved_steps
from iwnerf_ns.marks.layout import Expansion, Layout
from iwnerf_ns.marks.media import Medium, read_watermark
from iwnerf_ns.marks.media.image import Picture
from iwnerf_ns.plugin import config_file, run_folder
from iwnerf_ns.plugin.flags import check_flags
from iwnerf_ns.plugin.resume import carry_on
from iwnerf_ns.plugin.trainer import IwTrainer
from iwnerf_ns.text import say

Vis = Literal["viewer", "none", "wandb", "tensorboard", "comet", "viewer+wandb", "viewer+tensorboard", "viewer+comet"]


@dataclass
class IwViewerConfig(ViewerConfig):
    websocket_host: str = "127.0.0.1"
    """The address that the viewer listens on. The owner's panel is shown only on a loopback one."""
    quit_on_train_completion: bool = True
    """Whether to exit when training ends, rather than keep the viewer open."""
    num_rays_per_chunk: Suppress[int] = 32768
    relative_log_filename: Suppress[str] = "viewer_log_filename.txt"


@dataclass
class IwTrainerConfig(TrainerConfig):
    """Every field here lands in config.yml and the loggers, so none may be secret."""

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
    """The licensee whose copy the run's own model is. ns-iw-release --label makes copies for others."""
    expansion: Expansion | None = None
    """Whether the carrier adds layers (horizontal), neurons (vertical) or both to the watermark network."""
    watermark_depth: int | None = None
    """Carrier layers that hold watermark neurons."""
    watermark_width: int | None = None
    """Watermark neurons in each of them."""
    watermark_steps: int | None = None
    """Length of the watermark's fit. The default depends on the medium."""
    radiance_strength: float | None = None
    """Scales the pattern in each copy's colours: 1, or a resumed run's own. With 0, renders prove nothing."""
    cuda_graph: bool = True
    """On one GPU, replay the step as a CUDA graph."""
    vis: Vis = "viewer"
    """Where to show progress."""
    timestamp: str = "{timestamp}"
    """The name of the run's folder. By default, the date and time."""
    decay: Suppress[bool] = True
    quiet: Suppress[bool] = False
    """Neither print nor score the run."""
    opened_in: Suppress[Path | None] = None
    """The folder that this configuration was read from."""

    # nerfstudio's flags that this trainer has no use for.
    method_name: Suppress[str] = ""
    use_grad_scaler: Suppress[bool] = False
    save_only_latest_checkpoint: Suppress[bool] = True
    load_step: Suppress[int | None] = None
    load_scheduler: Suppress[bool] = True
    log_gradients: Suppress[bool] = False
    gradient_accumulation_steps: Suppress[dict[str, int]] = field(default_factory=dict)
    prompt: Suppress[str | None] = None
    relative_model_dir: Suppress[Path] = Path(MODELS_FOLDER)

    _dated = False
    """Whether the run's folder is named by the clock, rather than by the user."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """nerfstudio parses config.yml from a string, so only its caller's frame knows where the file is."""
        self.__dict__.update(state)
        if not _callers_variables("get_single_data"):
            return  # It is being copied or unpickled, not read from YAML.
        if path := _callers_variables("eval_setup").get("config_path"):
            self._open_in(Path(path).parent)
            return
        flags = _callers_variables("main").get("config")
        folder = flags.load_config.parent if isinstance(flags, IwTrainerConfig) and flags.load_config else None
        if folder and saved_steps(folder / MODELS_FOLDER):
            # `ns-train --load-config` beside a model is a resume, and the command's other flags count.
            self.__dict__.update(vars(flags), load_dir=folder, load_config=None)

    def _open_in(self, folder: Path) -> None:
        """Tie a reopened config.yml to the folder it lies in, not to the one that it was written in."""
        self.opened_in = folder.absolute()
        _print_any_name()
        with exit_on_bad_input():
            if not (steps := saved_steps(self.opened_in / MODELS_FOLDER)):
                raise InputError(f"{self.opened_in / MODELS_FOLDER} holds no checkpoint")
        # Naming the step keeps nerfstudio from listing the folder, which any stray file would break.
        self.load_step, self.relative_model_dir = int(steps[0].stem.removeprefix("step-")), Path(MODELS_FOLDER)
        self.pipeline.checkpoint, self.pipeline.owner_key = steps[0], self.key
        # The checkpoint has the photos' places and final sizes, so any later value comes from the command.
        manager = self.pipeline.datamanager
        manager.data, manager.camera_res_scale_factor, manager.dataparser.downscale_factor = None, 1.0, None
        self.pipeline.model.eval_num_rays_per_chunk = None

    def changed(self, **changes: Any) -> "IwTrainerConfig":
        return replace(self, **changes)

    def get_base_dir(self) -> Path:
        return config_file.ShellPath(self.opened_in) if self.opened_in else super().get_base_dir()

    def capture(self) -> Path | None:
        manager = self.pipeline.datamanager
        return self.data or manager.data or (manager.dataparser.data if manager.dataparser.data != Path() else None)

    def resume_from(self) -> Path | None:
        source = self.load_dir or self.load_checkpoint
        return require_checkpoint(source) if source else None

    @property
    def strength(self) -> float:
        return 1.0 if self.radiance_strength is None else self.radiance_strength

    def layout(self, carrier: Carrier) -> Layout:
        return Layout.plan(carrier, self.expansion, self.watermark_depth, self.watermark_width)

    def medium(self, layout: Layout) -> Medium | None:
        if self.watermark_text is not None:
            return Picture.from_text(self.watermark_text, layout.parameters)
        return read_watermark(self.watermark, layout.parameters) if self.watermark else None

    def set_timestamp(self) -> None:
        if self.timestamp == "{timestamp}":
            self._dated = True
        super().set_timestamp()

    def print_to_terminal(self) -> None:
        """The trainer prints what matters, and config.yml holds the rest."""

    def save_config(self) -> None:
        """`ns-train` calls this once, before it starts any worker."""
        from iwnerf_ns.plugin.methods import preset

        _print_any_name()
        with exit_on_bad_input():
            notes = carry_on(self, preset(self.method_name)) if self.resume_from() else []
            # Absolute, so that the run reopens from any working directory.
            if capture := self.capture():
                self.pipeline.datamanager.data = capture
                self.set_experiment_name()
                self.pipeline.datamanager.data = capture.resolve()
            self.key = self.key.absolute() if self.key else None
            check_flags(self)
            if self.machine.device_type == "cuda" and not torch.cuda.is_available():
                self.machine.device_type = "cpu"
            if self.machine.machine_rank == 0:
                self._take_folder()
                config_file.write(self, self.get_base_dir())
        say(*notes)

    def _take_folder(self) -> None:
        """Runs that start in the same second get a number after their date."""
        date = self.timestamp
        for number in itertools.count(2):
            try:
                return run_folder.take(self.get_base_dir(), self.resume_from())
            except InputError:
                if not self._dated:
                    raise
                self.timestamp = f"{date}-{number}"


def _callers_variables(function: str) -> dict[str, Any]:
    """The local variables of the innermost running call of this name."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == function:
            return dict(frame.f_locals)
    return {}


def _print_any_name() -> None:
    """nerfstudio prints paths as they are, and a name need not be valid text."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
