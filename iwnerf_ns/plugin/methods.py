"""The presets as nerfstudio's methods."""

from nerfstudio.plugins.types import MethodSpecification

from iwnerf_ns.plugin.config import IwTrainerConfig, IwViewerConfig
from iwnerf_ns.plugin.presets import PRESETS, preset_options


def preset(name: str) -> IwTrainerConfig:
    """A copy of a preset's configuration to change freely."""
    return IwTrainerConfig(**preset_options(name), viewer=IwViewerConfig())


def preset_to_open(name: str, tensor_names: dict[str, str] | None) -> IwTrainerConfig:
    """Every release's config.yml calls this, by this name."""
    config = preset(name)
    config.pipeline.tensor_names = tensor_names
    return config


METHODS = {name: MethodSpecification(preset(name), each.description) for name, each in PRESETS.items()}
IW_NERF, IW_NERF_LITE, IW_NERF_PAPER = METHODS.values()
