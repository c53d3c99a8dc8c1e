"""A resume carries on with its run's settings. Each one is kept, changed by a flag, or refused."""

from dataclasses import asdict
from typing import Any

from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import Checkpoint, run_folder
from iwnerf_ns.plugin import config_file
from iwnerf_ns.plugin.flags import flag, lookup, optimizer_paths
from iwnerf_ns.plugin.options import Options

KEPT = (
    "radiance_strength",
    "mixed_precision",
    "pipeline.datamanager.train_num_rays_per_batch",
    "pipeline.model.refine_poses",
    "pipeline.model.appearance",
    "pipeline.model.distortion_loss_mult",
)
PHOTO_SIZE = ("pipeline.datamanager.camera_res_scale_factor", "pipeline.datamanager.dataparser.downscale_factor")


def carry_on(config: Options, defaults: Options) -> list[str]:
    """Give `config` the run's value of each setting that it leaves at the default. Returns lines for the user."""
    path = config.resume_from()
    assert path is not None
    saved, earlier = Checkpoint.read(path, weights=False), config_file.read_values(run_folder(path))
    _keep_architecture(config, defaults, saved)
    if earlier is None:
        return [f"There is no {config_file.NAME} beside {path}, so flags that were not given have their defaults."]

    config.experiment_name = config.experiment_name or earlier.get("experiment_name")
    for name in PHOTO_SIZE:
        if lookup(config, name) not in (lookup(defaults, name), lookup(earlier, name)):
            raise InputError(f"a resume keeps the size of its photos; drop {flag(name)}")
    unfinished = ["max_num_iterations"] * (saved.step + 1 < earlier.get("max_num_iterations", 0))
    kept = []
    for name in (*KEPT, *PHOTO_SIZE, *unfinished, *optimizer_paths(config)):
        value = lookup(earlier, name)
        if value is not None and lookup(config, name) == lookup(defaults, name) != value:
            owner, _, last = name.rpartition(".")
            setattr(lookup(config, owner) if owner else config, last, value)
            kept.append(f"{flag(name)} {value}")
    return [f"Kept from the run: {', '.join(kept)}."] if kept else []


def _keep_architecture(config: Options, defaults: Options, saved: Checkpoint) -> None:
    asked, default = (_flat(asdict(each.pipeline.model.architecture)) for each in (config, defaults))
    own = _flat(asdict(saved.header.architecture))
    for name, value in asked.items():
        if value not in (default[name], own[name]):
            option = flag(f"pipeline.model.architecture.{name}")
            raise InputError(f"a resume keeps its architecture, and {saved.source} has {option} {own[name]}")
    config.pipeline.model.architecture = saved.header.architecture


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat
