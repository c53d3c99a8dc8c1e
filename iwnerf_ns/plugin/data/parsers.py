"""Dataparsers that recognise a capture, mend its listing, and hand it to nerfstudio's own parser."""

import json
import tempfile
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from nerfstudio.data.scene_box import SceneBox
from nerfstudio.plugins.registry_dataparser import DataParserSpecification
from nerfstudio.utils.rich_utils import CONSOLE
from numpy.typing import NDArray

from iwnerf_ns.capture.layouts import Capture, Layout, read_capture
from iwnerf_ns.capture.photos import Photo
from iwnerf_ns.errors import reading
from iwnerf_ns.field.architecture import BLENDER_SPACE, UNBOUNDED_SPACE, Space
from iwnerf_ns.field.camera import focus_point, move


@dataclass
class AutoDataParserConfig(DataParserConfig):
    """Recognises Blender, nerfstudio, instant-ngp, COLMAP and LLFF captures."""

    _target: type = field(default_factory=lambda: AutoDataParser)
    downscale_factor: int | None = None
    """Shrink the photos by this factor. By default they are halved until they fit 1,600 pixels."""
    layout: ClassVar[Layout | None] = None


@dataclass
class LlffDataParserConfig(AutoDataParserConfig):
    """LLFF captures: poses_bounds.npy, and photos in images or images_N."""

    layout: ClassVar[Layout | None] = "llff"


class AutoDataParser(DataParser):
    config: AutoDataParserConfig

    @cached_property
    def _capture(self) -> Capture:
        capture = read_capture(self.config.data, self.config.layout)
        if capture.skipped:
            CONSOLE.print(f"Skipping {len(capture.skipped)} listed frames; {capture.skipped[0]}.", markup=False)
        return capture

    @cached_property
    def _everything(self) -> DataparserOutputs:
        """All frames, whatever their split, so that the splits share one scene frame."""
        capture = self._capture
        poses = np.array([frame.pose for frame in capture.frames])
        if capture.layout == "blender":
            outputs = _parse(capture, poses, orientation_method="none", center_method="none", auto_scale_poses=False)
            return _with_space(outputs, BLENDER_SPACE, alpha_color=torch.ones(3))
        if "near" in capture.settings and _faces_forward(poses):
            return _forward_facing(capture, poses)
        # Centred on what the cameras look at, the subject gets the uncontracted part of the grid.
        centre = "poses" if focus_point(poses) is None else "focus"
        spread = bool(np.ptp(poses[:, :3, 3], axis=0).max() > 1e-9)
        return _with_space(_parse(capture, poses, center_method=centre, auto_scale_poses=spread), UNBOUNDED_SPACE)

    def _generate_dataparser_outputs(self, split: str = "train", **kwargs: Any) -> DataparserOutputs:
        capture, everything = self._capture, self._everything
        indices = capture.indices(split)
        frames = [capture.frames[index] for index in indices]
        cameras = everything.cameras[torch.tensor(indices)]
        # Fitted to the files here too, so that stock methods can use this parser on downscaled photos.
        sizes = [Photo.fit(f.photo, (f.lens["w"], f.lens["h"]), capture.orientation).size for f in frames]
        details = {"orientation": capture.orientation, "downscale": self.config.downscale_factor}
        return replace(
            everything,
            image_filenames=[frame.photo for frame in frames],
            mask_filenames=[frame.mask for frame in frames] if any(frame.mask for frame in frames) else None,
            cameras=resized(cameras, sizes),
            metadata=everything.metadata | details,
        )


def resized(cameras: Any, sizes: list[tuple[int, int]]) -> Any:
    """nerfstudio cameras for pictures of these (width, height)."""
    width, height = torch.tensor(sizes).T[..., None]
    x, y = width / cameras.width, height / cameras.height
    return replace(
        cameras, fx=cameras.fx * x, fy=cameras.fy * y, cx=cameras.cx * x, cy=cameras.cy * y, width=width, height=height
    )


def _parse(capture: Capture, poses: NDArray, **options: Any) -> DataparserOutputs:
    """Run nerfstudio's parser on a clean listing. Numbered stand-ins for the names keep the frames in order."""
    frames = [
        {"file_path": f"{index:08d}", "transform_matrix": pose.tolist(), **frame.lens}
        for index, (frame, pose) in enumerate(zip(capture.frames, poses, strict=True))
    ]
    kept = ("camera_model", "applied_transform", "applied_scale", "orientation_override", "fisheye_crop_radius")
    listing = {name: capture.settings[name] for name in kept if name in capture.settings} | {"frames": frames}
    with tempfile.TemporaryDirectory() as folder, reading(capture.frames[0].photo.parent, "capture"):
        Path(folder, "transforms.json").write_text(json.dumps(listing), "utf-8")
        config = NerfstudioDataParserConfig(data=Path(folder), downscale_factor=1, train_split_fraction=1, **options)
        return config.setup().get_dataparser_outputs("train")


def _with_space(outputs: DataparserOutputs, space: Space, **changes: Any) -> DataparserOutputs:
    if space.kind == "bounded":
        corner = torch.tensor(space.corner)
        changes["scene_box"] = SceneBox(torch.stack([corner, corner + space.size]))
    return replace(outputs, metadata={"space": space}, **changes)


def _faces_forward(poses: NDArray) -> bool:
    back = poses[:, :3, 2]
    return bool((back @ back.mean(0)).min() > 0.85 and np.ptp(poses[:, :3, 3], axis=0).max() > 0)


def _forward_facing(capture: Capture, poses: NDArray) -> DataparserOutputs:
    """Put the mean camera at the origin, looking down -z, with the nearest surface a little past z = -0.5."""
    left, _, right = np.linalg.svd(poses[:, :3, :3].mean(0))
    rotation, near = (left @ right).T, 0.5
    scale = near / (0.8 * float(capture.settings["near"]))
    shift = -rotation @ poses[:, :3, 3].mean(0)
    moved = poses.copy()
    moved[:, :3] = [move(pose, rotation, scale, scale * shift) for pose in poses]
    outputs = _parse(capture, moved, orientation_method="none", center_method="none", auto_scale_poses=False)

    # The warped cube must hold each picture's corners, at the near plane and at infinity.
    corners = []
    for frame, pose in zip(capture.frames, moved, strict=True):
        lens = frame.lens
        across, down = (np.array([0, lens[side]]) - lens[middle] for side, middle in (("w", "cx"), ("h", "cy")))
        rays = np.array([[x / lens["fl_x"], -y / lens["fl_y"], -1] for x in across for y in down]) @ pose[:3, :3].T
        slopes = rays[:, :2] / -rays[:, 2:].clip(max=-0.2)
        corners += [slopes, (pose[:2, 3] + slopes * (near + pose[2, 3])) / near]
    low, high = np.min(corners, (0, 1)), np.max(corners, (0, 1))
    baseline = float(np.ptp(moved[:, :2, 3], axis=0).max())
    size = float(max(*(high - low), baseline / near)) * 1.02
    x, y = ((low + high - size) / 2).tolist()
    return _with_space(
        outputs,
        Space("forward", (x, y, 0.0), size, near, baseline),
        dataparser_transform=torch.tensor(np.column_stack([rotation, shift])).float(),
        dataparser_scale=scale,
        scene_box=SceneBox(torch.tensor([[-2.0, -2, -4], [2, 2, 0]])),
    )


AUTO = DataParserSpecification(AutoDataParserConfig(), AutoDataParserConfig.__doc__)
LLFF = DataParserSpecification(LlffDataParserConfig(), LlffDataParserConfig.__doc__)
