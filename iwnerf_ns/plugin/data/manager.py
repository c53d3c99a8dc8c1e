"""nerfstudio's datamanager, serving rays from a `RaySource`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.datamanagers.base_datamanager import VanillaDataManager, VanillaDataManagerConfig
from nerfstudio.data.pixel_samplers import PixelSamplerConfig
from nerfstudio.data.utils.dataloaders import FixedIndicesEvalDataloader, RandIndicesEvalDataloader
from numpy.typing import NDArray
from tyro.conf import Suppress

from iwnerf_ns.capture.pictures import may_be_transparent
from iwnerf_ns.field.architecture import Space
from iwnerf_ns.field.framing import measure_depths, scene_space
from iwnerf_ns.plugin.data.dataset import PhotoDataset
from iwnerf_ns.plugin.data.rays import Batch, RaySource
from iwnerf_ns.plugin.data.survey import cones, survey_photos


@dataclass
class IwDataManagerConfig(VanillaDataManagerConfig):
    _target: type = field(default_factory=lambda: IwDataManager)
    train_num_rays_per_batch: int = 4096
    """Rays in each training step."""

    # nerfstudio's flags that this datamanager has no use for.
    train_num_images_to_sample_from: Suppress[int] = -1
    train_num_times_to_repeat_images: Suppress[int] = -1
    eval_num_images_to_sample_from: Suppress[int] = -1
    eval_num_times_to_repeat_images: Suppress[int] = -1
    eval_image_indices: Suppress[tuple[int, ...] | None] = (0,)
    patch_size: Suppress[int] = 1
    masks_on_gpu: Suppress[bool] = False
    images_on_gpu: Suppress[bool] = False
    pixel_sampler: Suppress[PixelSamplerConfig] = field(default_factory=PixelSamplerConfig)


class IwDataManager(VanillaDataManager[PhotoDataset]):
    """Photos are decoded when rays are first asked for, so viewing and rendering never wait for them."""

    def create_train_dataset(self) -> PhotoDataset:
        dataset = super().create_train_dataset()
        if "space" not in dataset.metadata:
            dataset.metadata |= _frame_in_place(dataset, self.train_dataparser_outputs.alpha_color is not None)
        if (space := dataset.metadata["space"]).framing and "survey" in dataset.metadata:
            opaque = not any(may_be_transparent(photo.path) for photo in dataset.photos)
            dataset.metadata["space"] = replace(space, opaque=opaque)
        return dataset

    def setup_train(self) -> None:
        self.train_pixel_sampler = self._get_pixel_sampler(self.train_dataset, self.config.train_num_rays_per_batch)

    def setup_eval(self) -> None:
        self.fixed_indices_eval_dataloader = FixedIndicesEvalDataloader(self.eval_dataset, device=self.device)
        self.eval_dataloader = RandIndicesEvalDataloader(self.eval_dataset, device=self.device)

    def exact_transform(self) -> NDArray:
        """The dataparser's 3 x 4 transform. float32 is too coarse for a capture in a survey's coordinates."""
        outputs = self.train_dataparser_outputs
        return outputs.metadata.get("transform", outputs.dataparser_transform[:3].double().numpy())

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


def _frame_in_place(dataset: PhotoDataset, one_object: bool) -> dict[str, Any]:
    """A stock parser has chosen the frame. Those that composite onto a colour describe an object in a box."""
    if one_object:
        low, high = dataset.scene_box.aabb.float()
        x, y, z = low.tolist()
        return {"space": Space("bounded", (x, y, z), float((high - low).max()))}
    poses = dataset.cameras.camera_to_worlds.double().numpy()
    survey = survey_photos(poses, dataset.cameras, dataset.photos, dataset.files)
    return {
        "space": scene_space(poses, measure_depths(poses, cones(dataset.cameras), survey.points)),
        "survey": survey,
    }


def _bundle(rows: torch.Tensor) -> tuple[RayBundle, dict[str, Any]]:
    batch = Batch.unpack(rows)
    rays = RayBundle(batch.origins, batch.directions, torch.ones_like(batch.alpha), batch.camera.long())
    return rays, {"image": batch.target + (1 - batch.alpha) * (1 - batch.background)}
