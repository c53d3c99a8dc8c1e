"""Cameras to and from a checkpoint's header, so that a model keeps its frame, and opens without its dataset."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.data.scene_box import SceneBox
from numpy.typing import NDArray

from iwnerf_ns.capture.photos import PhotoFile
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import Checkpoint, StoredCamera, Training
from iwnerf_ns.geometry.camera import View, move, similarity_between
from iwnerf_ns.plugin.data.dataset import listed_files

INTRINSICS = ("fx", "fy", "cx", "cy", "width", "height")


def store_cameras(cameras: Cameras) -> list[StoredCamera]:
    poses = cameras.camera_to_worlds.flatten(1).tolist()
    intrinsics = zip(*(getattr(cameras, name).flatten().tolist() for name in INTRINSICS), strict=True)
    lenses = [()] * len(poses) if cameras.distortion_params is None else cameras.distortion_params.tolist()
    return [
        # A lens of more than the usual six coefficients needs them even if they are zero.
        StoredCamera(View(tuple(pose), *values), tuple(lens) if any(lens) or len(lens) > 6 else (), model)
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
    """A checkpoint's cameras, with the photos that it names. `data` is the folder that it lies in."""

    _target: type = field(default_factory=lambda: StoredDataParser)
    saved: Checkpoint | None = field(default=None, repr=False)
    capture: DataParserConfig | None = None
    """Where the photos are now, if the user has said."""
    downscale_factor: float | None = None


class StoredDataParser(DataParser):
    config: StoredDataParserConfig

    @cached_property
    def _capture_parser(self) -> DataParser | None:
        """None if the photos are where they were."""
        assert self.config.saved
        capture, files = self.config.capture, (self.config.saved.training or Training()).train
        if capture is None:
            return None
        root = capture.data if capture.data.is_dir() else capture.data.parent
        unmoved = photos_exist(files) and all(Path(file.path).is_relative_to(root) for file in files)
        return None if unmoved else capture.setup()

    def _generate_dataparser_outputs(self, split: str = "train", **kwargs: Any) -> DataparserOutputs:
        assert self.config.saved
        header, training = self.config.saved.header, self.config.saved.training or Training()
        stored, files = (header.train, training.train) if split == "train" else (header.test, training.test)
        if self._capture_parser:
            files = self._moved_files(self._capture_parser, stored, "train" if split == "train" else "test")
        elif not photos_exist(files):
            files = []
            # `ns-render interpolate` flies between the test cameras, so it needs two.
            stored = stored + header.train[-1:] * (split != "train" and len(stored) == 1)
        names = [Path(file.path) for file in files] or [Path(split, f"{index:05d}") for index in range(len(stored))]
        transform = np.reshape(header.transform, (3, 4))
        return DataparserOutputs(
            image_filenames=names,
            cameras=load_cameras(stored),
            scene_box=SceneBox(torch.tensor(header.box).view(2, 3)),
            metadata={
                "space": header.space,
                "files": files,
                "downscale": self.config.downscale_factor or 1,
                "transform": transform,
            },
            dataparser_transform=torch.tensor(transform).float(),
            dataparser_scale=header.scale,
        )

    def _moved_files(self, parser: DataParser, stored: list[StoredCamera], split: str) -> list[PhotoFile]:
        assert self.config.saved
        outputs = parser.get_dataparser_outputs(split)
        own = np.array([camera.view.matrix for camera in stored])
        if not _same_cameras(outputs.cameras.camera_to_worlds.double().numpy(), own):
            raise InputError(
                f"{parser.config.data} is not the capture that {self.config.saved.source} was trained on: "
                f"its {split} cameras differ"
            )
        return listed_files(outputs)[0]


def _same_cameras(found: NDArray, own: NDArray) -> bool:
    """Whether they are the same poses in the same order, in whatever frame."""
    if len(found) != len(own):
        return False
    similarity = similarity_between(found, own)
    return np.allclose([move(pose, *similarity) for pose in found], own, atol=0.01)


def centred(cameras: Cameras) -> Cameras:
    """With the optical axis in the middle of a picture of even size.

    `ns-render` makes a flight's frames twice the principal point in size, and few players open an odd size.
    """
    return replace(cameras, cx=(cameras.width // 2).float(), cy=(cameras.height // 2).float())
