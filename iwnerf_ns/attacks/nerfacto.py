"""Stock nerfacto, as a thief's second architecture and as the benchmarks' baseline."""

import copy
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
import torchvision
from nerfstudio.data.datamanagers.base_datamanager import VanillaDataManagerConfig
from nerfstudio.engine.trainer import Trainer, TrainerConfig

from iwnerf_ns.capture.layouts import find_layout
from iwnerf_ns.plugin.data.parsers import AutoDataParserConfig
from iwnerf_ns.plugin.run import train

BLENDER_SETTINGS = {
    "background_color": "white",
    "proposal_initial_sampler": "uniform",
    "near_plane": 2.0,
    "far_plane": 6.0,
    "use_appearance_embedding": False,
    "average_init_density": 1.0,
    "distortion_loss_mult": 0.0,
    "disable_scene_contraction": True,
}
SMALL_SETTINGS = {
    "num_levels": 8,
    "max_res": 640,
    "log2_hashmap_size": 17,
    "features_per_level": 4,
    "num_proposal_iterations": 1,
    "num_proposal_samples_per_ray": (48,),
    "num_nerf_samples_per_ray": 16,
    "proposal_net_args_list": [
        {"hidden_dim": 16, "log2_hashmap_size": 15, "num_levels": 3, "max_res": 96, "use_linear": False}
    ],
    "proposal_weights_anneal_max_num_iters": 200,
}
"""Stock nerfacto takes seconds a step on a CPU; these are its own options, turned down."""


def nerfacto_config(
    data: Path, output_dir: Path, steps: int, *, small: bool = False, refine_poses: bool = True
) -> TrainerConfig:
    from nerfstudio.configs.method_configs import method_configs

    config = replace(copy.deepcopy(method_configs["nerfacto"]), output_dir=output_dir, max_num_iterations=steps)
    blender = find_layout(data) == "blender"
    model = config.pipeline.model = replace(
        config.pipeline.model, **(BLENDER_SETTINGS if blender else {}), **(SMALL_SETTINGS if small else {})
    )
    model.implementation = model.implementation if torch.cuda.is_available() else "torch"
    model.camera_optimizer.mode = model.camera_optimizer.mode if refine_poses and not blender else "off"
    if not torch.cuda.is_available():
        # The stock datamanager's worker process would only compete with training for the cores.
        config.pipeline.datamanager = VanillaDataManagerConfig(train_num_rays_per_batch=4096)
        model.eval_num_rays_per_chunk = 2048
    config.pipeline.datamanager.data, config.pipeline.datamanager.dataparser = data.absolute(), AutoDataParserConfig()
    if small:
        config.pipeline.datamanager.train_num_rays_per_batch = 1024
        for group in config.optimizers.values():
            group["scheduler"].max_steps, group["scheduler"].lr_final = steps, group["optimizer"].lr / 5
    return config


def train_nerfacto(config: TrainerConfig) -> Trainer:
    # nerfacto's constructor downloads AlexNet for LPIPS, which is never computed here. A blank one keeps it offline.
    hub = torch.hub.get_dir()
    with tempfile.TemporaryDirectory() as scratch:
        write_blank_alexnet(Path(scratch))
        torch.hub.set_dir(scratch)
        try:
            return train(config)
        finally:
            torch.hub.set_dir(hub)


def write_blank_alexnet(hub: Path) -> None:
    path = hub / "checkpoints" / Path(torchvision.models.AlexNet_Weights.IMAGENET1K_V1.url).name
    path.parent.mkdir(parents=True, exist_ok=True)
    with torch.device("meta"):
        shapes = torchvision.models.alexnet().state_dict()
    torch.save({name: torch.zeros(()).expand(values.shape) for name, values in shapes.items()}, path)
