"""The configuration as nerfstudio handles it: parsed, saved, and opened again. config.yml names its classes."""

import inspect
import io
import itertools
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from nerfstudio.configs.base_config import ViewerConfig
from tyro.conf import Suppress

from iwnerf_ns.errors import InputError, exit_on_bad_input
from iwnerf_ns.field.checkpoint import MODELS_FOLDER, saved_steps
from iwnerf_ns.plugin import config_file, run_folder
from iwnerf_ns.plugin.flags import check_flags
from iwnerf_ns.plugin.options import Options
from iwnerf_ns.plugin.presets import preset_options
from iwnerf_ns.plugin.resume import carry_on
from iwnerf_ns.plugin.trainer import IwTrainer
from iwnerf_ns.text import say


@dataclass
class IwViewerConfig(ViewerConfig):
    websocket_host: str = "127.0.0.1"
    """The address that the viewer listens on. The owner's panel is shown only on a loopback one."""
    quit_on_train_completion: bool = True
    """Whether to exit when training ends, rather than keep the viewer open."""
    num_rays_per_chunk: Suppress[int] = 32768
    relative_log_filename: Suppress[str] = "viewer_log_filename.txt"


@dataclass
class IwTrainerConfig(Options):
    _target: type = field(default_factory=lambda: IwTrainer)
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

    def set_timestamp(self) -> None:
        if self.timestamp == "{timestamp}":
            self._dated = True
        super().set_timestamp()

    def print_to_terminal(self) -> None:
        """The trainer prints what matters, and config.yml holds the rest."""

    def save_config(self) -> None:
        """`ns-train` calls this once, before it starts any worker."""
        _print_any_name()
        with exit_on_bad_input():
            notes = carry_on(self, Options(**preset_options(self.method_name))) if self.resume_from() else []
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
