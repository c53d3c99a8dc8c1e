"""The dataset: whatever parser listed the photos, they are checked and decoded here."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.datasets.base_dataset import InputDataset

from iwnerf_ns.capture.layouts import Orientation
from iwnerf_ns.capture.photos import Photo, PhotoFile, training_size
from iwnerf_ns.capture.pictures import Pixels, flatten
from iwnerf_ns.errors import InputError
from iwnerf_ns.plugin.data.parsers import resized

PLACEHOLDER_GREY = 128
MIN_SIDE = 8


def listed_files(outputs: DataparserOutputs) -> tuple[list[PhotoFile], list[tuple[int, int]]]:
    """A parser's photos, and the (width, height) of each. This project's parsers have checked theirs already."""
    cameras = outputs.cameras
    declared = list(zip(cameras.width.flatten().tolist(), cameras.height.flatten().tolist(), strict=True))
    if "files" in outputs.metadata:
        return outputs.metadata["files"], declared
    orientation: Orientation = "shown" if outputs.alpha_color is not None else "unknown"
    photos = [Photo.fit(path, size, orientation) for path, size in zip(outputs.image_filenames, declared, strict=True)]
    masks = outputs.mask_filenames or [None] * len(photos)
    return list(map(PhotoFile.of, photos, masks)), [photo.size for photo in photos]


class PhotoDataset(InputDataset):
    """`photos` is empty for a model opened without them; each camera then shows a grey placeholder."""

    def __init__(self, dataparser_outputs: DataparserOutputs, scale_factor: float = 1.0) -> None:
        super().__init__(dataparser_outputs)
        outputs, cameras = dataparser_outputs, dataparser_outputs.cameras
        if len(unposed := (~cameras.camera_to_worlds.isfinite().flatten(1).all(1)).nonzero()):
            raise InputError(
                f"{outputs.image_filenames[int(unposed[0])]} or another frame has a pose that is not a number"
            )
        self.files, sizes = listed_files(outputs)
        full, sizes = sizes, [training_size(size, self.metadata.get("downscale"), scale_factor) for size in sizes]
        for name, before, (width, height) in zip(outputs.image_filenames, full, sizes, strict=True):
            if min(width, height) < min(MIN_SIDE, *before):
                raise InputError(f"{name} would be shrunk to {width} x {height} pixels; downscale it less")
        self.photos = [file.photo(size) for file, size in zip(self.files, sizes, strict=False)]
        # `ns-export cameras` writes each camera's number into its metadata.
        self.cameras = replace(resized(cameras, sizes), metadata={})

    def get_numpy_image(self, image_idx: int) -> Pixels:
        if self.photos:
            return self.photos[image_idx].read()
        shape = int(self.cameras.height[image_idx]), int(self.cameras.width[image_idx]), 3
        return np.full(shape, PLACEHOLDER_GREY, np.uint8)

    def get_mask(self, image_idx: int) -> np.ndarray | None:
        return self.files[image_idx].kept(self.photos[image_idx].size) if self.photos else None

    def get_data(self, image_idx: int, image_type: str = "float32") -> dict[str, Any]:
        """The photo over white, as the model renders it."""
        image = torch.from_numpy(flatten(self.get_numpy_image(image_idx)))
        data = {"image_idx": image_idx, "image": image if image_type == "uint8" else image / 255}
        if (mask := self.get_mask(image_idx)) is not None:
            data["mask"] = torch.from_numpy(mask)[..., None]
        return data
