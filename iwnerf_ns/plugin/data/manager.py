"""nerfstudio's datamanager, serving rays from a `RaySource`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.datamanagers.base_datamanager import VanillaDataManager, VanillaDataManagerConfig
from nerfstudio.data.utils.dataloaders import FixedIndicesEvalDataloader, RandIndicesEvalDataloader

from iwnerf_ns.plugin.data.dataset import PhotoDataset
from iwnerf_ns.plugin.data.rays import Batch, RaySource


@dataclass
class IwDataManagerConfig(VanillaDataManagerConfig):
    _target: type = field(default_factory=lambda: IwDataManager)
    train_num_rays_per_batch: int = 4096
    """Rays in each training step."""


class IwDataManager(VanillaDataManager[PhotoDataset]):
    """Photos are decoded when rays are first asked for, so viewing and rendering never wait for them."""

    def setup_train(self) -> None:
        self.train_pixel_sampler = self._get_pixel_sampler(self.train_dataset, self.config.train_num_rays_per_batch)

    def setup_eval(self) -> None:
        self.fixed_indices_eval_dataloader = FixedIndicesEvalDataloader(self.eval_dataset, device=self.device)
        self.eval_dataloader = RandIndicesEvalDataloader(self.eval_dataset, device=self.device)

    @cached_property
    def test_dataset(self) -> PhotoDataset:
        """What a checkpoint records. During training, `eval_dataset` is the validation split instead."""
        return PhotoDataset(self.dataparser.get_dataparser_outputs(split="test"), self.config.camera_res_scale_factor)

    @cached_property
    def train_rays(self) -> RaySource:
        return RaySource(self.train_dataset, self.device)

    @cached_property
    def _eval_rays(self) -> RaySource:
        return RaySource(self.eval_dataset, self.device)

    def next_train(self, step: int) -> tuple[RayBundle, dict[str, Any]]:
        return _bundle(self.train_rays.next(self.get_train_rays_per_batch()))

    def next_eval(self, step: int) -> tuple[RayBundle, dict[str, Any]]:
        return _bundle(self._eval_rays.next(self.get_eval_rays_per_batch()))


def _bundle(rows: torch.Tensor) -> tuple[RayBundle, dict[str, Any]]:
    batch = Batch.unpack(rows)
    rays = RayBundle(batch.origins, batch.directions, torch.ones_like(batch.alpha), batch.camera.long())
    return rays, {"image": batch.target + (1 - batch.alpha) * (1 - batch.background)}
