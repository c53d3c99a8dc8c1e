"""The dataset: whatever parser listed the photos, they are checked and decoded here."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.datasets.base_dataset import InputDataset

from iwnerf_ns.capture.photos import Photo, training_size
from iwnerf_ns.capture.pictures import Pixels, flatten, may_be_transparent
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.architecture import UNBOUNDED_SPACE, Space
from iwnerf_ns.field.checkpoint import PhotoFile
from iwnerf_ns.plugin.data.parsers import resized

PLACEHOLDER_GREY = 128


class PhotoDataset(InputDataset):
    """`photos` is empty for a model opened without them; each camera then shows a grey placeholder."""

    def __init__(self, dataparser_outputs: DataparserOutputs, scale_factor: float = 1.0) -> None:
        super().__init__(dataparser_outputs)
        outputs, cameras = dataparser_outputs, dataparser_outputs.cameras
        if len(unposed := (~cameras.camera_to_worlds.isfinite().flatten(1).all(1)).nonzero()):
            raise InputError(
                f"{outputs.image_filenames[int(unposed[0])]} or another frame has a pose that is not a number"
            )
        self.metadata.setdefault("space", _space_of(outputs))
        declared = list(zip(cameras.width.flatten().tolist(), cameras.height.flatten().tolist(), strict=True))
        downscale, self.photos, self.masks = self.metadata.get("downscale"), [], []
        if "files" in self.metadata:
            sizes = [training_size(size, downscale or 1, scale_factor if downscale else 1) for size in declared]
            for file, size in zip(self.metadata["files"], sizes, strict=False):
                self.photos.append(Photo(Path(file.path), file.as_shown, size))
                self.masks.append(file.mask)
        else:
            orientation = self.metadata.get("orientation", "shown" if outputs.alpha_color is not None else "unknown")
            for path, size in zip(outputs.image_filenames, declared, strict=True):
                photo = Photo.fit(path, size, orientation)
                self.photos.append(replace(photo, size=training_size(photo.size, downscale, scale_factor)))
            sizes = [photo.size for photo in self.photos]
            self.masks = outputs.mask_filenames or [None] * len(sizes)
            if (space := self.metadata["space"]).kind == "forward":
                opaque = not any(map(may_be_transparent, outputs.image_filenames))
                self.metadata["space"] = replace(space, opaque=opaque)
        self.cameras = resized(cameras, sizes)

    def files(self) -> list[PhotoFile]:
        return [
            PhotoFile(str(photo.path.absolute()), photo.as_shown, str(Path(mask).absolute()) if mask else None)
            for photo, mask in zip(self.photos, self.masks, strict=True)
        ]

    def get_numpy_image(self, image_idx: int) -> Pixels:
        if self.photos:
            return self.photos[image_idx].read()
        shape = int(self.cameras.height[image_idx]), int(self.cameras.width[image_idx]), 3
        return np.full(shape, PLACEHOLDER_GREY, np.uint8)

    def get_mask(self, image_idx: int) -> np.ndarray | None:
        if not self.photos or not self.masks[image_idx]:
            return None
        photo = self.photos[image_idx]
        mask = Photo.fit(Path(self.masks[image_idx]), photo.size, "shown" if photo.as_shown else "stored")
        return replace(mask, size=photo.size).read_mask()

    def get_data(self, image_idx: int, image_type: str = "float32") -> dict[str, Any]:
        """The photo over white, as the model renders it."""
        image = torch.from_numpy(flatten(self.get_numpy_image(image_idx)))
        data = {"image_idx": image_idx, "image": image if image_type == "uint8" else image / 255}
        if (mask := self.get_mask(image_idx)) is not None:
            data["mask"] = torch.from_numpy(mask)[..., None]
        return data


def _space_of(outputs: DataparserOutputs) -> Space:
    """For a stock parser: those that composite onto a colour describe an object in a box."""
    low, high = outputs.scene_box.aabb.float()
    if outputs.alpha_color is None:
        return UNBOUNDED_SPACE
    x, y, z = low.tolist()
    return Space("bounded", (x, y, z), float((high - low).max()))
