"""Cameras to and from a checkpoint's header, so that a model opens without its dataset."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.data.scene_box import SceneBox

from iwnerf_ns.field.camera import View
from iwnerf_ns.field.checkpoint import Checkpoint, PhotoFile, StoredCamera, Training

INTRINSICS = ("fx", "fy", "cx", "cy", "width", "height")


def store_cameras(cameras: Cameras) -> list[StoredCamera]:
    poses = cameras.camera_to_worlds.flatten(1).tolist()
    intrinsics = zip(*(getattr(cameras, name).flatten().tolist() for name in INTRINSICS), strict=True)
    lenses = [()] * len(poses) if cameras.distortion_params is None else cameras.distortion_params.tolist()
    return [
        StoredCamera(View(tuple(pose), *values), tuple(lens) if any(lens) else (), model)
        for pose, values, lens, model in zip(
            poses, intrinsics, lenses, cameras.camera_type.flatten().tolist(), strict=True
        )
    ]


def load_cameras(stored: list[StoredCamera]) -> Cameras:
    length = max(len(camera.distortion) for camera in stored)
    lenses = [camera.distortion or (0.0,) * length for camera in stored]
    return Cameras(
        camera_to_worlds=torch.tensor([camera.view.pose for camera in stored]).float().view(-1, 3, 4),
        distortion_params=torch.tensor(lenses) if length else None,
        camera_type=torch.tensor([[camera.model] for camera in stored]),
        **{name: torch.tensor([[getattr(camera.view, name)] for camera in stored]) for name in INTRINSICS},
    )


def photos_exist(files: list[PhotoFile]) -> bool:
    return bool(files) and all(Path(file.path).is_file() for file in files)


@dataclass
class StoredDataParserConfig(DataParserConfig):
    """`data` is a checkpoint. Its cameras are used, with the photos that it names if they still exist."""

    _target: type = field(default_factory=lambda: StoredDataParser)
    downscale_factor: int | None = None


class StoredDataParser(DataParser):
    config: StoredDataParserConfig

    @cached_property
    def _saved(self) -> Checkpoint:
        return Checkpoint.read(self.config.data)

    def _generate_dataparser_outputs(self, split: str = "train", **kwargs: Any) -> DataparserOutputs:
        header, training = self._saved.header, self._saved.training or Training()
        stored, files = (header.train, training.train) if split == "train" else (header.test, training.test)
        present = photos_exist(files)
        names = (
            [Path(file.path) for file in files] if present else [Path(split, f"{i:05d}") for i in range(len(stored))]
        )
        return DataparserOutputs(
            image_filenames=names,
            cameras=load_cameras(stored),
            scene_box=SceneBox(torch.tensor(header.box).view(2, 3)),
            metadata={
                "space": header.space,
                "files": files if present else [],
                "downscale": self.config.downscale_factor,
            },
            dataparser_transform=torch.tensor(header.transform).float().view(3, 4),
            dataparser_scale=header.scale,
        )
