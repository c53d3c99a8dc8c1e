"""The settings of the three presets that `ns-train` offers."""

import copy
from typing import Any, NamedTuple

from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig

from iwnerf_ns.field.architecture import Architecture, GridShape
from iwnerf_ns.plugin.data.manager import IwDataManagerConfig
from iwnerf_ns.plugin.data.parsers import AutoDataParserConfig
from iwnerf_ns.plugin.model import IwModelConfig
from iwnerf_ns.plugin.pipeline import IwPipelineConfig
from iwnerf_ns.plugin.step import FusedAdamConfig


class Preset(NamedTuple):
    options: dict[str, Any]
    description: str


def _preset(
    name: str, description: str, architecture: Architecture, *, steps: int, rays: int, grid_decay: float, **rates: float
) -> Preset:
    """`grid_decay` fades what few rays have taught the grids, which is mostly floaters."""
    rates = {"grids": 1e-2, "mlp": 8e-4, "mlp_ends": 2e-3, "camera_opt": 1e-4, "exposure": 1e-3} | rates
    optimizers = {group: {"optimizer": FusedAdamConfig(lr=rate)} for group, rate in rates.items()}
    optimizers["grids"]["optimizer"].weight_decay = grid_decay
    options = dict(  # noqa: C408
        method_name=name,
        max_num_iterations=steps,
        steps_per_save=steps // 5,
        steps_per_eval_all_images=steps,
        mixed_precision=True,
        pipeline=IwPipelineConfig(
            datamanager=IwDataManagerConfig(dataparser=AutoDataParserConfig(), train_num_rays_per_batch=rays),
            model=IwModelConfig(architecture=architecture),
        ),
        optimizers=optimizers,
        logging=LoggingConfig(steps_per_log=50, profiler="none", local_writer=LocalWriterConfig(enable=False)),
    )
    return Preset(options, description)


_SMALL_PROPOSAL = GridShape(levels=2, features=1, log2_size=19, min_resolution=32, max_resolution=128)

IW_NERF = _preset(
    "iw-nerf",
    "A fast hash-grid NeRF with a watermark in its weights and its colours.",
    Architecture(grid=GridShape(levels=12, features=4)),
    steps=15000,
    rays=4096,
    grid_decay=0.03,
)
IW_NERF_LITE = _preset(
    "iw-nerf-lite",
    "iw-nerf sized for a CPU or a small GPU.",
    Architecture(grid=GridShape(8, 4, 18, 16, 1024), proposal=_SMALL_PROPOSAL, proposal_samples=64, samples=14),
    steps=2200,
    rays=3072,
    grid_decay=0.1,
    grids=2e-2,
)
IW_NERF_PAPER = _preset(
    "iw-nerf-paper",
    "The paper's carrier: positional encoding and 22 x 256 neurons around a 12 x 128 watermark network.",
    Architecture(
        encoding="frequency",
        width=256,
        depth=22,
        ray_depth=14,
        proposal=_SMALL_PROPOSAL,
        proposal_samples=128,
        samples=24,
        dilation=2,
    ),
    steps=20000,
    rays=512,
    grid_decay=0,
    grids=2e-2,
    mlp=5e-4,
    mlp_ends=3e-3,
)
PRESETS = {preset.options["method_name"]: preset for preset in (IW_NERF, IW_NERF_LITE, IW_NERF_PAPER)}


def preset_options(name: str) -> dict[str, Any]:
    """A copy to change freely."""
    return copy.deepcopy(PRESETS.get(name, IW_NERF).options)
