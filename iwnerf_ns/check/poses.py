"""Recovering a picture's camera in the record's frame: features first, then optical flow on luma.

Nothing here sees a key, so the pose cannot be tuned to the pattern.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from iwnerf_ns.capture import pictures
from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.check.footage import Picture
from iwnerf_ns.field.camera import View, move, similarity_between
from iwnerf_ns.field.scene import Scene
from iwnerf_ns.field.shots import Shot, pixel_size, shoot
from iwnerf_ns.marks.pattern import CELL_PIXELS, cell_sizes
from iwnerf_ns.marks.record import Record

MAX_SIDE = 800
MIN_TRACKS = 20
MIN_AGREEMENT = 0.4
"""The correlation of fine detail between picture and render below which a pose is rejected."""
PRIOR = np.array([0, 0, 0, 0, 0, 0, 1, 10, 3, 3, 3, 3])
"""Weights that hold the lens near a plain one where the points say little: focal, aspect, centre, radial."""


@dataclass(frozen=True)
class Located:
    name: str
    suspect: Shot
    """The suspect's pixels on the owner's depth."""
    owner: Pixels


def adjust(view: View, pixels: NDArray, points: NDArray, free: int = 12) -> View:
    """The camera near `view` that best projects `points` onto `pixels`, moving its first `free` parameters."""
    distance = float(np.median(np.linalg.norm(points - view.matrix[:, 3], axis=1)))

    def changed(values: NDArray) -> View:
        change = np.pad(values, (0, 12 - free))
        zoom, aspect = np.exp(change[6:8].clip(-2, 2)).tolist()
        turned = view.matrix[:, :3] @ Rotation.from_rotvec(change[:3]).as_matrix()
        return replace(
            view.posed(np.column_stack([turned, view.matrix[:, 3] + distance * change[3:6]])),
            fx=view.fx * zoom,
            fy=view.fy * zoom * aspect,
            cx=view.cx + change[8] * view.fx,
            cy=view.cy + change[9] * view.fy,
            radial=(view.radial[0] + change[10], view.radial[1] + change[11]),
        )

    def residuals(values: NDArray) -> NDArray:
        camera = changed(values)
        local = (points - camera.matrix[:, 3]) @ camera.matrix[:, :3] * (1, -1, -1)
        errors = (local[:, :2] / local[:, 2:].clip(1e-3 * distance) - camera.slopes(pixels)) * camera.fx
        return np.concatenate([errors.ravel(), PRIOR[:free] * values])

    return changed(least_squares(residuals, np.zeros(free), loss="soft_l1", f_scale=0.3, max_nfev=25).x)


def _detail(pixels: Pixels) -> NDArray[np.float32]:
    """Luma without its local mean and contrast, which grading changes."""
    luma = pixels.mean(-1, dtype=np.float32)
    detail = cv2.GaussianBlur(luma, (0, 0), 0.7) - cv2.GaussianBlur(luma, (0, 0), 4)
    return detail / np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 6) + 16)


def _track(owner: Shot, pixels: Pixels) -> View | None:
    """Follow the render's corners into the picture, and move the camera to where they went."""
    source, target = (pictures.to_pixels(0.5 + _detail(image) / 6) for image in (owner.pixels, pixels))
    corners = cv2.goodFeaturesToTrack(source, 1200, 0.01, 4, mask=owner.opaque.astype(np.uint8))
    if corners is None:
        return None
    there, found, _ = cv2.calcOpticalFlowPyrLK(source, target, corners, corners.copy(), winSize=(13, 13), maxLevel=2)
    back, returned, _ = cv2.calcOpticalFlowPyrLK(target, source, there, there.copy(), winSize=(13, 13), maxLevel=2)
    good = (found & returned)[:, 0].astype(bool) & (np.linalg.norm(back - corners, axis=-1)[:, 0] < 0.4)
    if good.sum() < MIN_TRACKS:
        return None
    x, y = corners[good, 0].astype(int).T
    return adjust(owner.view, there[good, 0] + 0.5, owner.points()[y, x])


class Locator:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._by_features: dict[Picture, Located | None] = {}

    @cached_property
    def scene(self) -> Scene:
        return self._record.model().scene()

    def locate_all(self, footage: list[Picture]) -> list[Located]:
        """Where the suspect declares cameras, those that were found place the rest."""
        landmarks = self._record.landmarks()
        for picture in footage:
            if picture not in self._by_features:
                guess = picture.query.guess(landmarks, picture.hint.fx if picture.hint else None)
                self._by_features[picture] = self._refine(picture, adjust(*guess, free=7)) if guess else None
        found = {index: located for index, picture in enumerate(footage) if (located := self._by_features[picture])}
        pairs = [(hint, found[index].suspect.view) for index in found if (hint := footage[index].hint)]
        if len(pairs) >= 2:
            similarity = similarity_between(
                *np.array([[view.matrix for view in pair] for pair in pairs]).swapaxes(0, 1)
            )
            for index, picture in enumerate(footage):
                hint = picture.hint if index not in found else None
                if hint and (located := self._refine(picture, hint.posed(move(hint.matrix, *similarity)))):
                    found[index] = located
        return [found[index] for index in sorted(found)]

    def _refine(self, picture: Picture, guess: View) -> Located | None:
        if (size := pixel_size(self.scene, [guess])) is None:
            return None
        # Pixels much finer than the training photos' add time and no evidence.
        coarsest = 0.7 * cell_sizes(self._record.statement.rung or 0)[0] / CELL_PIXELS
        full = pictures.size_within(guess.width, guess.height, guess.width * guess.height * (size / coarsest) ** 2)
        view = guess.resized(*full).central(MAX_SIDE)
        left, top = (full[0] - view.width) // 2, (full[1] - view.height) // 2
        pixels = pictures.resize(picture.pixels, full)[top : top + view.height, left : left + view.width]
        if min(pixels.shape[:2]) < 32:
            return None
        for area in (256 * 256, MAX_SIDE**2):
            size_now = pictures.size_within(view.width, view.height, area)
            owner = shoot(self.scene, view.resized(*size_now))
            if (tracked := _track(owner, pictures.resize(pixels, size_now))) is None:
                return None
            view = tracked.resized(view.width, view.height)
        ours, theirs = (_detail(image)[owner.opaque] for image in (owner.pixels, pixels))
        if ours @ theirs <= MIN_AGREEMENT * np.linalg.norm(ours) * np.linalg.norm(theirs):
            return None
        # The last correction is a fraction of a pixel, so each pixel still shows the surface that was rendered there.
        depth = np.linalg.norm(owner.points() - view.matrix[:, 3], axis=-1).astype(np.float32)
        return Located(picture.name, Shot(view, pixels, depth, owner.opacity), owner.pixels)
