"""Leaks that are pictures or video, from cameras that training never used."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from PIL import Image
from scipy.spatial.transform import Rotation, Slerp

from iwnerf_ns.attacks.base import Count, Leak
from iwnerf_ns.attacks.filters import Filters
from iwnerf_ns.attacks.listing import write_frames, write_listing
from iwnerf_ns.attacks.reposts import REPOSTS, Repost
from iwnerf_ns.attacks.stolen import Asset, Stolen
from iwnerf_ns.capture.pictures import Pixels, resize
from iwnerf_ns.capture.videos import write_video
from iwnerf_ns.field.checkpoint import FISHEYES, PANORAMA, StoredCamera
from iwnerf_ns.geometry.camera import View, spread_out


@dataclass(frozen=True, kw_only=True)
class Footage(Filters):
    resize: Annotated[float, Meta(ge=0.05, le=8)] = 1.0
    """Scale the pictures by this factor."""
    crop: Annotated[float, Meta(ge=0.05, le=1)] = 1.0
    """Keep this share of each side, off centre."""

    def apply(self, stolen: Stolen, folder: Path) -> Leak:
        raise NotImplementedError

    def apply_to_asset(self, asset: Asset, folder: Path) -> Leak:
        return self.apply(asset, folder)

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


def unseen_views(stolen: Stolen, count: int) -> list[View]:
    return spread_out(stolen.test_cameras, count)


@dataclass(frozen=True, kw_only=True)
class Images(Footage):
    """Render the test cameras to a folder of images."""

    views: Count = 8
    """How many."""
    posed: bool = False
    """Write their cameras too, as transforms.json."""

    def blend(self, renders: list[Pixels], generator: np.random.Generator) -> Pixels:
        """One render from each of `sources`, as one picture."""
        return renders[0]

    def sources(self, stolen: Stolen) -> list[Stolen]:
        return [stolen]

    def apply(self, stolen: Stolen, folder: Path) -> Leak:
        sources, generator = self.sources(stolen), self.generator()
        pictures = [
            self.processed(view, self.blend([source.shot(view).pixels for source in sources], generator), generator)
            for view in unseen_views(stolen, self.views)
        ]
        frames = write_frames(folder, "images", [(StoredCamera(v), Image.fromarray(pixels)) for v, pixels in pictures])
        if self.posed:
            write_listing(folder / "transforms.json", frames)

        def test_render(index: int, side: int) -> Pixels:
            return self.damaged(self.blend([source.test_render(index, side) for source in sources], self.generator()))

        return Leak(folder, test_render)


@dataclass(frozen=True, kw_only=True)
class Screenshot(Footage):
    """Render one picture, with no pose, and repost it."""

    view: Annotated[int, Meta(ge=0)] = 0
    """Which test camera."""
    lens: Literal["plain", "fisheye", "panorama"] = "plain"
    """A fisheye sees half of all directions, and a panorama all of them."""
    repost: Repost = "none"
    """What is done to it before the filters."""

    def picture(self, stolen: Stolen) -> Pixels:
        cameras, generator = stolen.test_cameras, self.generator()
        view = cameras[self.view % len(cameras)]
        pixels = stolen.shot(view).pixels if self.lens == "plain" else stolen.render(_wide(view, self.lens))
        pixels = np.ascontiguousarray(REPOSTS[self.repost](pixels, generator))
        return self.processed(view.resized(*pixels.shape[1::-1]), pixels, generator)[1]

    def apply(self, stolen: Stolen, folder: Path) -> Leak:
        Image.fromarray(self.picture(stolen)).save(folder / "screenshot.png")

        def test_render(index: int, side: int) -> Pixels:
            return self.damaged(stolen.test_render(index, side))

        is_scored = (self.lens, self.repost) == ("plain", "none")
        return Leak(folder / "screenshot.png", test_render if is_scored else None)


def _wide(view: View, lens: str) -> StoredCamera:
    """With pixels a little coarser than the view's own."""
    half_turn = 2 * round(min(0.75 * np.pi * view.fx, 2048) / 2)
    if lens == "panorama":
        wide = View(view.pose, half_turn, half_turn, half_turn, half_turn / 2, 2 * half_turn, half_turn)
        return StoredCamera(wide, model=PANORAMA)
    focal, middle = half_turn / np.pi, half_turn / 2
    return StoredCamera(View(view.pose, focal, focal, middle, middle, half_turn, half_turn), model=FISHEYES[0])


@dataclass(frozen=True, kw_only=True)
class Video(Footage):
    """Render a flight through neighbouring test cameras, as H.264."""

    seconds: Annotated[float, Meta(gt=0, le=600)] = 5.0
    """Length."""
    fps: Annotated[int, Meta(ge=1, le=120)] = 24
    """Frames a second."""
    qp: Annotated[int, Meta(ge=0, le=51)] | None = None
    """x264's quantiser; higher is worse. By default, the one that ns-render uses."""

    def frames(self, stolen: Stolen) -> Iterator[Pixels]:
        stops = stolen.test_cameras[:5]
        poses = np.array([view.matrix for view in stops * (1 + (len(stops) == 1))])
        times, generator = np.linspace(0, len(poses) - 1, max(2, round(self.seconds * self.fps))), self.generator()
        turns = Slerp(range(len(poses)), Rotation.from_matrix(poses[..., :3]))(times).as_matrix()
        places = np.stack([np.interp(times, range(len(poses)), axis) for axis in poses[..., 3].T], -1)
        views = (stops[0].posed(np.column_stack(pose)) for pose in zip(turns, places, strict=True))
        return (self.processed(view, stolen.shoot(view).pixels, generator)[1] for view in views)

    def apply(self, stolen: Stolen, folder: Path) -> Leak:
        write_video(folder / "video.mp4", self.frames(stolen), self.fps, self.qp)
        return Leak(folder / "video.mp4")
