"""A picture's likely sightings of a scene, and the way from one to an overlay."""

import uuid
import weakref
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.geometry.camera import View, looking
from iwnerf_ns.geometry.shots import Viewable
from iwnerf_ns.locate.features import FRAME, STILL, Features
from iwnerf_ns.locate.overlay import Overlay, overlay
from iwnerf_ns.locate.poses import Projection, guesses
from iwnerf_ns.locate.search import Index, Region

PANORAMA_SLOPE = 1.2


class Picture:
    def __init__(self, pixels: Pixels, seconds: float | None = None, caption: str = "") -> None:
        """`seconds` is a video frame's time, and `caption` says which of a file's pictures it is."""
        self.seconds, self.caption, self.size = seconds, caption, (pixels.shape[1], pixels.shape[0])
        self._pixels: Pixels | Path = pixels
        self._features: Features | None = None

    @property
    def pixels(self) -> Pixels:
        return np.load(self._pixels) if isinstance(self._pixels, Path) else self._pixels

    @property
    def features(self) -> Features:
        # Before Python 3.12, a cached_property would let only one thread at a time work on any picture.
        if self._features is None:
            self._features = Features.of(self.pixels, STILL if self.seconds is None else FRAME)
        return self._features

    def move_to_disk(self, scratch: Path) -> None:
        """Free its memory. Its file lasts as long as it does."""
        np.save(path := scratch / f"{uuid.uuid4()}.npy", self.pixels)
        self._pixels, self._features = path, None
        weakref.finalize(self, path.unlink, missing_ok=True)


@dataclass(frozen=True, eq=False)
class Sighting:
    picture: Picture
    region: Region | None
    mirrored: bool = False
    """If so, `region` is in the mirrored picture."""
    view: View | None = None
    """In place of a region: the camera, where it is known."""
    is_exact: bool = True
    """Whether that camera is right to a pixel or so."""

    @property
    def score(self) -> int:
        return len(self.region.agreeing.places) if self.region else 0

    def is_within(self, outline: NDArray) -> bool:
        """Whether most of it lies in an outline in the picture's own pixels."""
        if self.region is None:
            return False
        x, y = np.median(self.region.agreeing.places, axis=0)
        return cv2.pointPolygonTest(outline, (self.picture.size[0] - x if self.mirrored else x, y), False) >= 0


def sightings(picture: Picture, index: Index) -> list[Sighting]:
    """The best first. A symmetric thing is also seen mirrored, but less well."""
    found = [Sighting(picture, region) for region in index.regions(picture.features)]
    found += [Sighting(picture, region, True) for region in index.regions(picture.features.mirrored(picture.size[0]))]
    return sorted(found, key=lambda sighting: -sighting.score)


def locate(sighting: Sighting, scene: Viewable, pixel: float, index: Index) -> Overlay | None:
    """`pixel` is as for `overlay`. The outline is in the pixels of the picture as it was found."""
    picture, region = sighting.picture, sighting.region
    if region is None:
        assert sighting.view
        probe = scene.shoot(sighting.view.resized(32, 32))
        points = probe.points()[probe.opaque]
        camera = Projection.of(sighting.view)
        return overlay(scene, pixel, picture.pixels, camera, points, sighting.is_exact) if len(points) > 3 else None
    pixels = np.ascontiguousarray(picture.pixels[:, ::-1]) if sighting.mirrored else picture.pixels
    for plain, plain_region, places in _readings(pixels, region, index):
        cameras = guesses(plain_region, plain.shape[1::-1])
        overlays = (overlay(scene, pixel, plain, camera, matches.points) for camera, matches in cameras)
        if found := next(filter(None, overlays), None):
            outline = found.outline
            if places is not None:
                outline = cv2.remap(places, outline[None], None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)[0]
            if sighting.mirrored:
                outline = outline * (-1, 1) + (picture.size[0], 0)
            return replace(found, outline=outline.astype(np.float32))
    return None


def _readings(pixels: Pixels, region: Region, index: Index) -> list[tuple[Pixels, Region, NDArray | None]]:
    """The picture as a plain one and, if it has a panorama's shape, unwrapped. The likelier comes first.

    The last of each three is where the unwrapped pixels came from.
    """
    readings: list[tuple[Pixels, Region, NDArray | None]] = [(pixels, region, None)]
    if abs(pixels.shape[1] / len(pixels) - 2) < 0.02:
        places = _panorama_window(len(pixels), np.median(region.agreeing.places, axis=0))
        window = cv2.remap(pixels, places - 0.5, None, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_WRAP)
        for found in index.regions(Picture(window).features)[:1]:
            is_as_good = len(found.agreeing.places) > 0.8 * len(region.agreeing.places)
            readings.insert(0 if is_as_good else 1, (window, found, places))
    return readings


def _panorama_window(height: int, centre: NDArray) -> NDArray[np.float32]:
    """The places in an equirectangular picture of a plain view's pixels. The view is aimed at `centre`."""
    focal = height / np.pi
    longitude, latitude = centre / focal - (np.pi, np.pi / 2)
    aim = np.array([np.sin(longitude) * np.cos(latitude), -np.sin(latitude), -np.cos(longitude) * np.cos(latitude)])
    side = max(2, round(2 * PANORAMA_SLOPE * focal))
    view = View((), focal, focal, side / 2, side / 2, side, side).posed(looking(np.zeros(3), aim, np.eye(3)[1]))
    right, up, back = np.moveaxis(view.directions(view.pixel_grid()), -1, 0)
    angles = np.dstack([np.arctan2(right, -back) + np.pi, np.arccos(up.clip(-1, 1))])
    return (focal * angles).astype(np.float32)
