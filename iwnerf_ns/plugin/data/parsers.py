"""Dataparsers that recognise a capture, mend its listing, and frame it by its own depths."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from nerfstudio.cameras.camera_utils import auto_orient_and_center_poses
from nerfstudio.cameras.cameras import CAMERA_MODEL_TO_TYPE, Cameras
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.data.scene_box import SceneBox
from nerfstudio.plugins.registry_dataparser import DataParserSpecification
from numpy.typing import NDArray

from iwnerf_ns.capture.layouts import Capture, Frame, Layout, read_capture
from iwnerf_ns.capture.lenses import FISHEYE624
from iwnerf_ns.capture.photos import Photo, PhotoFile
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.architecture import Space
from iwnerf_ns.field.framing import (
    MIN_POINTS,
    Placement,
    frame_object,
    measure_depths,
    place_scene,
    scene_space,
    upright,
)
from iwnerf_ns.plugin.data.survey import Survey, cones, lie_together, read_points, survey_photos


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
        return read_capture(self.config.data, self.config.layout)

    @cached_property
    def _photos(self) -> list[Photo]:
        capture = self._capture
        return [Photo.fit(f.photo, (f.lens["w"], f.lens["h"]), capture.orientation) for f in capture.frames]

    @cached_property
    def _files(self) -> list[PhotoFile]:
        return [
            PhotoFile.of(photo, frame.mask, frame.lens.get("fisheye_crop_radius", 0) / frame.lens["w"] or None)
            for photo, frame in zip(self._photos, self._capture.frames, strict=True)
        ]

    @cached_property
    def _everything(self) -> DataparserOutputs:
        """All frames, whatever their split, so that the splits share one scene frame."""
        capture = self._capture
        poses = np.array([frame.pose for frame in capture.frames])
        # Fitted to the files here, so that stock methods can use this parser on downscaled photos.
        cameras = resized(_cameras(capture.frames), [photo.size for photo in self._photos])
        survey = self._survey(poses, cameras)
        placement, space = _frame(capture, poses, cameras, survey.points)
        earlier = np.vstack([np.array(capture.settings.get("applied_transform", np.eye(4)))[:3], [0, 0, 0, 1]])
        transform = (placement.matrix @ earlier)[:3]
        half_side = space.size / 2 if space.kind == "bounded" else 1.0
        return DataparserOutputs(
            image_filenames=[],
            cameras=replace(cameras, camera_to_worlds=torch.tensor(placement.poses(poses)).float()),
            alpha_color=torch.ones(3) if space.kind == "bounded" else None,
            scene_box=SceneBox(torch.tensor([[-half_side] * 3, [half_side] * 3])),
            metadata={"space": space, "survey": survey, "transform": transform},
            dataparser_transform=torch.tensor(transform).float(),
            dataparser_scale=placement.scale * float(capture.settings.get("applied_scale", 1)),
        )

    def _survey(self, poses: NDArray, cameras: Cameras) -> Survey:
        """From the training photos, and the capture's own sparse points if they agree with those."""
        capture, notes = self._capture, list(self._capture.notes)
        train = capture.indices("train")
        photos, files = [self._photos[index] for index in train], [self._files[index] for index in train]
        found = survey_photos(poses[train], cameras[torch.tensor(train)], photos, files)
        points = found.points
        if capture.points:
            if lie_together(points, listed := read_points(capture.points), poses):
                points = np.concatenate([points, listed])
            else:
                notes.append(f"Skipped {capture.points}: its points are not where the photos show surfaces.")
        return replace(found, points=points, layout=capture.layout, notes=tuple(notes))

    def _generate_dataparser_outputs(self, split: str = "train", **kwargs: Any) -> DataparserOutputs:
        indices, everything = self._capture.indices(split), self._everything
        frames = [self._capture.frames[index] for index in indices]
        details = {"files": [self._files[index] for index in indices], "downscale": self.config.downscale_factor}
        return replace(
            everything,
            image_filenames=[frame.photo for frame in frames],
            mask_filenames=[frame.mask for frame in frames] if any(frame.mask for frame in frames) else None,
            cameras=everything.cameras[torch.tensor(indices)],
            metadata=everything.metadata | details,
        )


def _frame(capture: Capture, poses: NDArray, cameras: Cameras, points: NDArray) -> tuple[Placement, Space]:
    # With no points to go by, only instant-ngp's aabb_scale tells a real capture from an object.
    sprawling = len(points) < MIN_POINTS and float(capture.settings.get("aabb_scale", 1)) > 1
    if capture.layout == "blender" and not sprawling and (framed := frame_object(poses, points)):
        return framed
    if method := capture.settings.get("orientation_override"):
        centred = poses - np.pad(poses[:, :3, 3:].mean(0), ((0, 1), (3, 0)))
        rotation = auto_orient_and_center_poses(torch.tensor(centred).float(), method)[1][:, :3].double().numpy()
    else:
        rotation = upright(poses, poses[capture.indices("test")[0]])
    near = float(capture.settings.get("near") or 0)
    depths = measure_depths(poses, cones(cameras), points, near if 0 < near < np.inf else None)
    placement = place_scene(depths, rotation)
    return placement, scene_space(placement.poses(poses), depths.placed(placement))


def _cameras(frames: list[Frame]) -> Cameras:
    """The frames' lenses, all at the origin: poses stay in float64 until they are centred."""
    lenses = [frame.lens for frame in frames]
    if odd := [
        f for f in frames if (f.lens["camera_model"] == FISHEYE624) != (lenses[0]["camera_model"] == FISHEYE624)
    ]:
        raise InputError(
            f"{odd[0].photo} and {frames[0].photo} mix {FISHEYE624} with another lens model; undistort them"
        )
    names = {"fx": "fl_x", "fy": "fl_y", "cx": "cx", "cy": "cy", "width": "w", "height": "h"}
    return Cameras(
        camera_to_worlds=torch.eye(4)[:3].repeat(len(frames), 1, 1),
        distortion_params=torch.tensor([lens["distortion_params"] for lens in lenses]),
        camera_type=[CAMERA_MODEL_TO_TYPE[lens["camera_model"]] for lens in lenses],
        **{name: torch.tensor([[lens[key]] for lens in lenses]) for name, key in names.items()},
    )


def resized(cameras: Cameras, sizes: list[tuple[int, int]]) -> Cameras:
    """nerfstudio cameras for pictures of these (width, height)."""
    width, height = torch.tensor(sizes).T[..., None]
    x, y = width / cameras.width, height / cameras.height
    return replace(
        cameras, fx=cameras.fx * x, fy=cameras.fy * y, cx=cameras.cx * x, cy=cameras.cy * y, width=width, height=height
    )


AUTO = DataParserSpecification(AutoDataParserConfig(), AutoDataParserConfig.__doc__)
LLFF = DataParserSpecification(LlffDataParserConfig(), LlffDataParserConfig.__doc__)
