"""A second 3D scene, as in the paper: the watermark network is itself a radiance field."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from iwnerf_ns.capture import pictures
from iwnerf_ns.capture.layouts import Frame, read_capture
from iwnerf_ns.capture.photos import Photo
from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.architecture import BLENDER_SPACE, UNBOUNDED_SPACE
from iwnerf_ns.geometry.camera import View, focus_point, move
from iwnerf_ns.marks.media import Function, Medium, Objective

if TYPE_CHECKING:
    from iwnerf_ns.marks.hidden_volume import HiddenVolume

MAX_PIXELS = 200 * 200
MAX_PHOTOS = 200
KEPT_VIEWS = 4
TURNTABLE_FRAMES = 24


class HiddenScene(Medium):
    """The key holds a few held-out views, against which an extraction is scored."""

    output = "watermark.mp4"
    steps = 4000
    photos: list[tuple[View, Pixels]]
    """The training views; only a scene that was just read has them."""

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return path.is_dir()

    @classmethod
    def read(cls, path: Path, parameters: int) -> Medium:
        capture = read_capture(path)
        poses = np.array([frame.pose for frame in capture.frames])
        centre, scale, space = np.zeros(3), 1.0, BLENDER_SPACE
        if capture.layout != "blender":
            if (focus := focus_point(poses)) is None:
                raise InputError(f"the watermark {path} must be photographed from around one object")
            centre, scale, space = focus, 1 / np.abs(poses[:, :3, 3] - focus).max(), UNBOUNDED_SPACE

        def load(frame: Frame, size: tuple[int, int] | None = None) -> tuple[View, Pixels]:
            view = View.of(frame).posed(move(frame.pose, np.eye(3), scale, -scale * centre))
            photo = Photo.fit(frame.photo, (view.width, view.height), capture.orientation)
            size = size or pictures.size_within(*photo.size, MAX_PIXELS)
            return view.resized(*size), replace(photo, size=size).read()

        def some(split: str, count: int) -> list[Frame]:
            indices = capture.indices(split)
            return [capture.frames[index] for index in indices[:: math.ceil(len(indices) / count)]]

        photos = [load(frame) for frame in some("train", MAX_PHOTOS)]
        size = photos[0][0].width, photos[0][0].height
        views, held_out = zip(*(load(frame, size) for frame in some("test", KEPT_VIEWS)), strict=True)
        medium = cls.of(np.stack([pictures.flatten(pixels) for pixels in held_out]), views=views, space=space)
        assert isinstance(medium, HiddenScene)
        medium.photos = photos
        return medium

    @property
    def signature(self) -> tuple[int, int]:
        return 3, 4

    def volume(self, function: Function) -> "HiddenVolume":
        from iwnerf_ns.marks.hidden_volume import HiddenVolume

        return HiddenVolume.of_extracted(self.content.space or BLENDER_SPACE, function)

    def _shoot(self, function: Function, views: list[View]) -> Pixels:
        volume = self.volume(function)
        _, height, width, _ = self.content.shape
        return np.stack([volume.shoot(view.resized(width, height)).pixels for view in views])

    def render(self, function: Function) -> Pixels:
        return self._shoot(function, list(self.content.views))

    def objective(self, device: str) -> Objective:
        from iwnerf_ns.marks.hidden_volume import scene_objective

        return scene_objective(self.content.space or BLENDER_SPACE, self.photos, device)

    def write(self, pixels: Pixels, function: Function, path: Path) -> None:
        """A turntable video, and the new views side by side in watermark.png."""
        from scipy.spatial.transform import Rotation

        from iwnerf_ns.capture.videos import write_video

        views = self.content.views
        up = np.array([0, 0, 1.0]) if self.content.space == BLENDER_SPACE else sum(v.matrix[:, 1] for v in views)
        turns = np.linspace(0, 2 * np.pi, TURNTABLE_FRAMES, endpoint=False)[:, None] * up / np.linalg.norm(up)
        orbit = [views[0].posed(turn @ views[0].matrix) for turn in Rotation.from_rotvec(turns).as_matrix()]
        write_video(path, self._shoot(function, orbit), rate=8)
        Image.fromarray(np.hstack(list(pixels))).save(path.with_suffix(".png"))


MEDIUM = HiddenScene
