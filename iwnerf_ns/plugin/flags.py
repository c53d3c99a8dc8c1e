"""What is checked of `ns-train`'s flags before anything is written."""

import math
from typing import Any

import msgspec

from iwnerf_ns.errors import InputError, reading
from iwnerf_ns.field.architecture import Architecture
from iwnerf_ns.marks.copies import checked_label
from iwnerf_ns.marks.key import already_exists
from iwnerf_ns.plugin.options import Options

RANGES = {
    "max_num_iterations": (1, 10**9 - 1),
    "watermark_steps": (1, 10**9),
    "radiance_strength": (0, 100),
    "steps_per_save": (0, math.inf),
    "steps_per_eval_batch": (0, math.inf),
    "steps_per_eval_image": (0, math.inf),
    "steps_per_eval_all_images": (0, math.inf),
    "logging.steps_per_log": (0, math.inf),
    "machine.seed": (0, 2**31),
    "machine.num_devices": (1, math.inf),
    "machine.num_machines": (1, math.inf),
    "pipeline.datamanager.train_num_rays_per_batch": (1, 2**24),
    "pipeline.datamanager.eval_num_rays_per_batch": (1, 2**24),
    "pipeline.datamanager.camera_res_scale_factor": (0.001, 8),
    "pipeline.datamanager.dataparser.downscale_factor": (1, 1000),
    "pipeline.model.eval_num_rays_per_chunk": (1, 2**24),
    "pipeline.model.distortion_loss_mult": (0, 1000),
}


def flag(path: str) -> str:
    """A setting's name on the command line. The dataparser's own follow its name at the end."""
    return "--" + path.removeprefix("pipeline.datamanager.dataparser.").replace("_", "-")


def lookup(settings: Any, path: str) -> Any:
    """A dotted path into a configuration, or into its plain values. None if it is not there."""
    for name in path.split("."):
        settings = settings.get(name) if isinstance(settings, dict) else getattr(settings, name, None)
    return settings


def optimizer_paths(config: Options) -> list[str]:
    names = ("lr", "eps", "weight_decay")
    return [f"optimizers.{group}.optimizer.{name}" for group in config.optimizers for name in names]


def check_flags(config: Options) -> None:
    for path, (low, high) in (RANGES | dict.fromkeys(optimizer_paths(config), (0, 1000))).items():
        if (value := lookup(config, path)) is not None and not low <= value <= high:
            limits = f"at least {low}" if high == math.inf else f"from {low} to {high:,}"
            raise InputError(f"{flag(path)} must be {limits}, not {value}")
    with reading("--pipeline.model.architecture", "architecture"):
        msgspec.convert(msgspec.to_builtins(config.pipeline.model.architecture), Architecture)
    if config.start_paused and not config.is_viewer_enabled():
        raise InputError("--start-paused waits for the viewer's button, so it needs --vis viewer")
    if config.load_dir and config.load_checkpoint:
        raise InputError("give one of --load-dir and --load-checkpoint")
    _check_marks(config)
    if not (config.capture() or config.resume_from() or config.pipeline.checkpoint):
        raise InputError("name the capture with --data DIR")


def _check_marks(config: Options) -> None:
    choices = (config.watermark is not None) + (config.watermark_text is not None) + config.unmarked
    resumed, key = config.resume_from(), config.key
    if choices > 1 or not (choices or resumed):
        raise InputError("give exactly one of --watermark FILE, --watermark-text TEXT and --unmarked True")
    if config.unmarked and (key or config.label):
        raise InputError(f"an unmarked model has no key; drop {'--key' if key else '--label'} or --unmarked")
    if key and not resumed and config.machine.machine_rank == 0 and (key.exists() or key.is_symlink()):
        raise already_exists(key)
    if key and key.resolve().is_relative_to(config.get_base_dir().resolve()):
        raise InputError(f"{key} is inside the run folder, which gets handed out; keep the key elsewhere")
    checked_label(config.label)
    if not (resumed or config.unmarked):
        config.medium(config.layout(config.pipeline.model.architecture.carrier))
