"""The nerfstudio model. It holds no key: marks are kept in it from outside, by the trainer."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import torch
from nerfstudio.cameras.camera_optimizers import CameraOptimizerConfig
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.models.base_model import Model, ModelConfig
from nerfstudio.utils import colormaps
from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.nn.functional import huber_loss, mse_loss
from tyro.conf import Suppress

from iwnerf_ns.field import backend, volume
from iwnerf_ns.field.architecture import Architecture
from iwnerf_ns.field.backend import Implementation
from iwnerf_ns.field.scene import Scene, Volume
from iwnerf_ns.geometry.camera import View, squarest_places
from iwnerf_ns.plugin.data.rays import Batch
from iwnerf_ns.plugin.opening_view import OpeningView
from iwnerf_ns.plugin.outputs import Outputs, outputs_of
from iwnerf_ns.plugin.panel import OwnerPanel

DIFFUSE_WEIGHT = 0.1
EXPOSURE_SLACK = 0.04
"""Up to this, a photo's correction is halved. Beyond it, all but this much is corrected."""
HAZE_WEIGHT = 0.01
SATURATION_WEIGHT = 0.02
MAX_LOG_DENSITY = 10.0


@dataclass
class IwModelConfig(ModelConfig):
    _target: type = field(default_factory=lambda: IwModel)
    architecture: Architecture = field(default_factory=Architecture)
    """The encoding, the carrier MLP and the sampling."""
    implementation: Implementation = "fast"
    """The back end: fast (the best that works here), compiled, torch (the plain one) or tcnn. Weights suit all."""
    refine_poses: bool | None = None
    """Learn a correction to each training pose. By default, where matches between photos show them to be off."""
    appearance: bool | None = None
    """Learn each training photo's exposure and white balance. By default, for real captures."""
    distortion_loss_mult: float = 0.002
    """Weight of the loss that draws each ray's weight together."""
    eval_num_rays_per_chunk: int | None = None
    """Rays rendered at a time. By default, as many as suit the device."""

    # nerfstudio's flags that this model has no use for.
    enable_collider: Suppress[bool] = False
    collider_params: Suppress[dict[str, float] | None] = None
    loss_coefficients: Suppress[dict[str, float]] = field(default_factory=dict)
    prompt: Suppress[str | None] = None


class IwModel(Model):
    config: IwModelConfig

    def populate_modules(self) -> None:
        config, saved = self.config, self.kwargs.get("saved")
        space = self.kwargs["metadata"]["space"]
        options: dict[str, Any] = {"implementation": config.implementation}
        self.scene = saved.scene("cpu", **options).train() if saved else Scene(config.architecture, space, **options)
        expose = space.kind != "bounded" if config.appearance is None else config.appearance
        refine = self._needs_pose_refinement() if config.refine_poses is None else config.refine_poses
        self.camera_optimizer = CameraOptimizerConfig(mode="SO3xR3" if refine else "off").setup(
            num_cameras=self.num_train_data, device=self.kwargs["device"]
        )
        # A gain and an offset per channel cannot absorb a spatial pattern, as an embedding might.
        self.exposure = nn.Parameter(torch.zeros(self.num_train_data, 6)) if expose else None
        self.scene.chunk = config.eval_num_rays_per_chunk
        self.panel = OwnerPanel()
        self.views: list[View] = self.kwargs["views"]
        """The training cameras."""
        self.opening = OpeningView(self.views, self.scene.warp.viewing_distance)
        self.lpips: tuple[nn.Module, ...] = ()
        """Empty until `ns-eval` asks. A tuple keeps it out of the state dict."""
        self.load_state_dict({name: torch.tensor(saved.tensors[name]) for name in self._per_photo(saved)}, strict=False)

    def _needs_pose_refinement(self) -> bool:
        if saved := self.kwargs.get("saved"):
            return "camera_optimizer.pose_adjustment" in saved.tensors
        survey = self.kwargs["metadata"].get("survey")
        return bool(survey and survey.poses_are_rough)

    def _per_photo(self, saved: Any) -> list[str]:
        """The saved pose and exposure corrections that fit this dataset."""
        shapes = {name: values.shape for name, values in saved.tensors.items()} if saved else {}
        own = self.named_parameters()
        return [name for name, values in own if not name.startswith("scene.") and shapes.get(name) == values.shape]

    def get_param_groups(self) -> dict[str, list[nn.Parameter]]:
        grids = [grid.table for grid in (self.scene.grid, self.scene.proposal) if grid]
        weights, inner = self.scene.mlp.weights, self.scene.mlp.carrier.layer_names[1:]
        ends = [matrix for name, matrix in weights.items() if name not in inner]
        groups = {"grids": grids, "mlp": [weights[name] for name in inner], "mlp_ends": ends}
        self.camera_optimizer.get_param_groups(groups)
        return groups | ({} if self.exposure is None else {"exposure": [self.exposure]})

    def forward(self, ray_bundle: RayBundle | Batch, fused: bool = False) -> Mapping[str, Any]:
        """A training batch gives a rendering and its regularisers; a ray bundle gives nerfstudio's outputs.

        With `fused`, the sampler, the grids, the MLP, compositing and the losses are compiled together.
        """
        if not isinstance(ray_bundle, Batch):
            return self.get_outputs(ray_bundle)
        return self._fused_train_outputs(self, ray_bundle) if fused else self._train_outputs(ray_bundle)

    @cached_property
    def _fused_train_outputs(self) -> Callable[..., dict[str, Any]]:
        return backend.compiled(IwModel._train_outputs, dynamic=False)

    def _train_outputs(self, batch: Batch) -> dict[str, Any]:
        origins, directions, camera = batch.origins, batch.directions, batch.camera[:, 0].long()
        losses: dict[str, Tensor] = {}
        if self.camera_optimizer.config.mode != "off":
            every = torch.arange(self.num_train_data, device=camera.device)
            correction = self.camera_optimizer(every).index_select(0, camera)
            origins, directions = origins + correction[..., 3], (correction[..., :3] * directions[:, None]).sum(-1)
            self.camera_optimizer.get_loss_dict(losses)
        rendering, proposal, samples = self.scene(origins, directions)
        if self.exposure is not None:
            gain, offset = (self.exposure - self.exposure.mean(0)).index_select(0, camera).split(3, -1)
            # Held back, or it would take over shading that the field can learn, and new views would lack that.
            # `effect` is its change to a mid grey, and to the contrast around that.
            effect = torch.cat([gain / 2 + offset, gain / 4], -1)
            losses["exposure_loss"] = 4 * huber_loss(effect, torch.zeros_like(effect), delta=EXPOSURE_SLACK)
            color, diffuse = (values * (1 + gain) + offset for values in (rendering.color, rendering.diffuse))
            rendering = rendering._replace(color=color, diffuse=diffuse)
        # Clears the last haze from the field and its proposal, so that rendering can skip empty rays.
        excess = (proposal.weights.sum(-1, keepdim=True) - rendering.opacity.detach()).relu()
        losses["haze_loss"] = HAZE_WEIGHT * (excess + 0.3 * rendering.opacity * (batch.alpha == 0)).mean()
        diffuse = rendering._replace(color=rendering.diffuse).over(batch.background)
        losses["diffuse_loss"] = DIFFUSE_WEIGHT * mse_loss(diffuse, batch.target)
        # Compiled, its 64-bit indices would be kept for the backward pass; uncompiled, working them out again is slow.
        interlevel = partial(backend.recomputed, volume.proposal_loss) if is_compiling() else volume.proposal_loss
        losses["interlevel_loss"] = interlevel(proposal.edges, proposal.weights, samples.edges, samples.weights)
        distortion = volume.distortion_loss(samples.edges, samples.weights)
        losses["distortion_loss"] = self.config.distortion_loss_mult * self.scene.maturity * distortion
        if self.scene.grid is None:
            # An MLP alone can fill whole regions so densely that no colour's gradient reaches them again.
            ceiling = MAX_LOG_DENSITY * (batch.alpha > 0)
            losses["saturation_loss"] = SATURATION_WEIGHT * (samples.log_density - ceiling).relu().mean()
        return {"rgb": rendering.over(batch.background), "losses": losses}

    def get_outputs(self, ray_bundle: RayBundle) -> Outputs:
        """The rays' `nears` and `fars`, if any, crop what is seen."""
        rays = ray_bundle.flatten().to(self.device)
        crop = None if rays.nears is None or rays.fars is None else (rays.nears, rays.fars)
        shown: Volume = self.panel.hidden_scene(self.device) or self.scene
        return outputs_of(shown, rays, shown.render(rays.origins, rays.directions, crop), ray_bundle)

    def get_outputs_for_camera(self, camera: Cameras, obb_box: OrientedBox | None = None) -> Outputs:
        return self.get_outputs(camera.generate_rays(camera_indices=0, keep_shape=True, obb_box=obb_box))

    def get_outputs_for_camera_ray_bundle(self, camera_ray_bundle: RayBundle) -> Outputs:
        """The exporters texture a mesh through here, with short rays that start just outside its surface."""
        rays = camera_ray_bundle.flatten().to(self.device)
        if rays.nears is None or rays.fars is None or rays.nears.any():
            return self.get_outputs(camera_ray_bundle)
        middles = rays.origins + rays.directions * rays.fars / 2
        eyes = squarest_places(self.views, middles.cpu().numpy(), rays.directions.cpu().numpy())
        rendering = self.scene.render_surface(middles.new_tensor(eyes), middles, rays.fars / 2)
        return outputs_of(self.scene, rays, rendering, camera_ray_bundle)

    def get_rgba_image(self, outputs: dict[str, Tensor], output_name: str = "rgb") -> Tensor:
        opacity = outputs["accumulation"]
        color = (outputs[output_name] - (1 - opacity)) / opacity.clamp(min=1e-4)
        return torch.cat([color.clamp(0, 1), opacity], -1)

    def get_loss_dict(self, outputs: dict, batch: dict, metrics_dict: dict | None = None) -> dict[str, Tensor]:
        return {"rgb_loss": mse_loss(outputs["rgb"], batch["image"])}

    def get_image_metrics_and_images(self, outputs: dict, batch: dict) -> tuple[dict[str, float], dict[str, Tensor]]:
        from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

        photo, render = batch["image"].to(outputs["rgb"].device), outputs["rgb"].clamp(0, 1)
        images = {
            "img": torch.cat([photo, render], 1),
            "accumulation": colormaps.apply_colormap(outputs["accumulation"]),
            "depth": colormaps.apply_depth_colormap(outputs["depth"], accumulation=outputs["accumulation"]),
        }
        kept = batch["mask"].to(photo.device) if "mask" in batch else torch.ones_like(photo[..., :1], dtype=torch.bool)
        pair = [values.permute(2, 0, 1)[None] for values in (torch.where(kept, render, photo), photo)]
        unmasked = 10 * math.log10(max(float(kept.float().mean()), 1e-9))
        metrics = {
            "psnr": float(peak_signal_noise_ratio(pair[0], pair[1], data_range=1.0)) + unmasked,
            "ssim": float(torch.as_tensor(structural_similarity_index_measure(pair[0], pair[1], data_range=1.0))),
        }
        for lpips in self.lpips:
            metrics["lpips"] = float(lpips(*pair))
        return metrics, images
