"""Leaks that are pictures or video, from cameras that training never used."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta
from PIL import Image
from scipy.spatial.transform import Rotation, Slerp

from iwnerf_ns.attacks.base import Count, Leak, Model
from iwnerf_ns.attacks.filters import Filters
from iwnerf_ns.attacks.listing import write_frames, write_listing
from iwnerf_ns.capture.pictures import Pixels, resize, to_pixels
from iwnerf_ns.capture.videos import write_video
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.camera import View, spread_out
from iwnerf_ns.field.checkpoint import StoredCamera
from iwnerf_ns.field.shots import shoot


@dataclass(frozen=True, kw_only=True)
class _Footage(Filters):
    resize: Annotated[float, Meta(ge=0.05, le=8)] = 1.0
    """Scale the pictures by this factor."""
    crop: Annotated[float, Meta(ge=0.05, le=1)] = 1.0
    """Keep this share of each side, off centre."""

    def _scaled(self, pixels: Pixels) -> Pixels:
        return resize(pixels, (round(pixels.shape[1] * self.resize), round(len(pixels) * self.resize)))

    def processed(self, view: View, pixels: Pixels, generator: np.random.Generator) -> tuple[View, Pixels]:
        pixels = self._scaled(pixels)
        view = view.resized(*pixels.shape[1::-1])
        width, height = round(view.width * self.crop), round(view.height * self.crop)
        left, top = (view.width - width) // 3, (view.height - height) * 2 // 3
        return view.cropped(left, top, width, height), self.filtered(
            pixels[top : top + height, left : left + width], generator
        )

    def damaged(self, pixels: Pixels) -> Pixels:
        """A test render through the same processing, uncropped and back at its own size, for scoring."""
        return resize(self.filtered(self._scaled(pixels), self.generator()), (pixels.shape[1], len(pixels)))


def unseen_views(model: Model, count: int) -> list[View]:
    return spread_out([camera.view for camera in model.saved.header.test], count)


@dataclass(frozen=True, kw_only=True)
class Images(_Footage):
    """Render the test cameras to a folder of images."""

    views: Count = 8
    """How many."""
    posed: bool = False
    """Write their cameras too, as transforms.json."""

    def sources(self, model: Model) -> list[Model]:
        return [model]

    def apply(self, model: Model, folder: Path) -> Leak:
        sources, generator = self.sources(model), self.generator()

        def blend(renders: list[Pixels]) -> Pixels:
            return to_pixels(np.mean(renders, 0) / 255)

        renders = [
            (view, blend([source.shot(view).pixels for source in sources])) for view in unseen_views(model, self.views)
        ]
        pictures = [self.processed(view, pixels, generator) for view, pixels in renders]
        frames = write_frames(folder, "images", [(StoredCamera(v), Image.fromarray(pixels)) for v, pixels in pictures])
        if self.posed:
            write_listing(folder / "transforms.json", frames)
        return Leak(folder, lambda index: self.damaged(blend([source.test_render(index) for source in sources])))


@dataclass(frozen=True, kw_only=True)
class Average(Images):
    """Average the renders of two licensees' copies."""

    other: Path
    """The second copy."""

    def sources(self, model: Model) -> list[Model]:
        other = Model.open(self.other)
        if (other.saved.header.space, other.saved.header.test) != (model.saved.header.space, model.saved.header.test):
            raise InputError(f"{self.other} was not trained on the same capture")
        return [model, other]


@dataclass(frozen=True, kw_only=True)
class Screenshot(_Footage):
    """Render one picture, with no pose."""

    view: Annotated[int, Meta(ge=0)] = 0
    """Which test camera."""

    def apply(self, model: Model, folder: Path) -> Leak:
        cameras = model.saved.header.test
        view = cameras[self.view % len(cameras)].view
        Image.fromarray(self.processed(view, model.shot(view).pixels, self.generator())[1]).save(
            folder / "screenshot.png"
        )
        return Leak(folder / "screenshot.png", lambda index: self.damaged(model.test_render(index)))


@dataclass(frozen=True, kw_only=True)
class Video(_Footage):
    """Render a flight through neighbouring test cameras, as H.264."""

    seconds: Annotated[float, Meta(gt=0, le=600)] = 5.0
    """Length."""
    fps: Annotated[int, Meta(ge=1, le=120)] = 24
    """Frames a second."""
    qp: Annotated[int, Meta(ge=0, le=51)] | None = None
    """x264's quantiser; higher is worse. By default, the one that ns-render uses."""

    def apply(self, model: Model, folder: Path) -> Leak:
        stops = [camera.view for camera in model.saved.header.test[:5]]
        poses = np.array([view.matrix for view in stops * (1 + (len(stops) == 1))])
        times, generator = np.linspace(0, len(poses) - 1, max(2, round(self.seconds * self.fps))), self.generator()
        turns = Slerp(range(len(poses)), Rotation.from_matrix(poses[..., :3]))(times).as_matrix()
        places = np.stack([np.interp(times, range(len(poses)), axis) for axis in poses[..., 3].T], -1)
        views = (stops[0].posed(np.column_stack(pose)) for pose in zip(turns, places, strict=True))
        frames = (self.processed(view, shoot(model.scene, view).pixels, generator)[1] for view in views)
        write_video(folder / "video.mp4", frames, self.fps, self.qp)
        return Leak(folder / "video.mp4")
