"""Cameras as plain values, and the geometry of a set of them."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from iwnerf_ns.capture.layouts import Frame

Side = Annotated[int, Meta(ge=1, le=2**15)]
Focal = Annotated[float, Meta(gt=1e-3, lt=1e9)]
Matrix = Annotated[tuple[Annotated[float, Meta(gt=-1e12, lt=1e12)], ...], Meta(min_length=12, max_length=12)]
"""A 3 x 4 matrix, row by row."""
TEXTURE_VIEWS = 64


@dataclass(frozen=True)
class View:
    """A pinhole camera that looks down -z with y up. Pixel centres are at half-integers."""

    pose: Matrix
    fx: Focal
    fy: Focal
    cx: float
    cy: float
    width: Side
    height: Side
    radial: tuple[float, float] = (0.0, 0.0)
    """A ray's slope is its pixel's times 1 + k1 r^2 + k2 r^4."""

    @classmethod
    def of(cls, frame: Frame) -> "View":
        """A capture's camera, without its lens distortion."""
        return cls((), *(frame.lens[key] for key in ("fl_x", "fl_y", "cx", "cy", "w", "h"))).posed(frame.pose)

    @property
    def matrix(self) -> NDArray[np.float64]:
        return np.reshape(self.pose, (3, 4))

    def posed(self, matrix: NDArray) -> "View":
        return replace(self, pose=tuple(matrix[:3].ravel().tolist()))

    def resized(self, width: int, height: int) -> "View":
        x, y = width / self.width, height / self.height
        return replace(self, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y, width=width, height=height)

    def cropped(self, left: int, top: int, width: int, height: int) -> "View":
        return replace(self, cx=self.cx - left, cy=self.cy - top, width=width, height=height)

    def central(self, side: int) -> "View":
        """The middle of the picture, at most `side` pixels each way."""
        width, height = min(side, self.width), min(side, self.height)
        return self.cropped((self.width - width) // 2, (self.height - height) // 2, width, height)

    def pixel_grid(self) -> NDArray:
        return np.stack(np.meshgrid(np.arange(self.width) + 0.5, np.arange(self.height) + 0.5, copy=False), -1)

    def slopes(self, pixels: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """How far to the right and down each ray goes per unit of depth, for pixels given as (..., 2)."""
        across, down = (pixels[..., 0] - self.cx) / self.fx, (pixels[..., 1] - self.cy) / self.fy
        squared = across**2 + down**2
        distortion = 1 + squared * (self.radial[0] + squared * self.radial[1])
        return across * distortion, down * distortion

    def project(self, points: NDArray) -> NDArray[np.float64]:
        """The pixels (x, y) that show these world points, without `radial`. Points behind it land far away."""
        right, up, back = ((points - self.matrix[:, 3]) @ self.matrix[:, :3]).T
        slopes = np.stack([right, -up], -1) / (-back).clip(1e-9)[:, None]
        return slopes.clip(-1e3, 1e3) * (self.fx, self.fy) + (self.cx, self.cy)

    def directions(self, pixels: NDArray) -> NDArray[np.float32]:
        """Unit directions in the world."""
        across, down = self.slopes(pixels.astype(np.float64, copy=False))
        # Axis by axis, since numpy is slow along a last axis of two or three.
        x, y, z = (across * right - down * up - back for right, up, back, _ in self.matrix)
        length = np.sqrt(x * x + y * y + z * z).clip(1e-12)
        return np.stack([x / length, y / length, z / length], -1, dtype=np.float32)


def looking(place: NDArray, forward: NDArray, up: NDArray) -> NDArray[np.float64]:
    """The 3 x 4 pose at `place` that looks along `forward`, with its top towards `up` if it can be."""
    back = -forward / np.linalg.norm(forward)
    right = next(side for side in np.cross([up, *np.eye(3)], back) if np.linalg.norm(side) > 1e-3)
    right = right / np.linalg.norm(right)
    return np.column_stack([right, np.cross(back, right), back, place])


def cube_faces(pose: NDArray, focal: float) -> list[View]:
    """Six square views that see all around a camera: ahead first, and behind last."""
    right, up, back, place = pose.T
    side = max(2, round(2 * focal))
    face = View((), focal, focal, side / 2, side / 2, side, side)
    return [face.posed(looking(place, forward, up)) for forward in (-back, right, -right, up, -up, back)]


def spread_indices(poses: NDArray, count: int) -> list[int]:
    """Up to `count` of these poses, each as far as can be from those before it, in place and in direction."""
    places, facings = poses[:, :3, 3], poses[:, :3, 2]
    features = np.hstack([places / max(places.std(0).max(), 1e-9), facings])
    distance = np.full(len(poses), np.inf)
    chosen = [int(np.linalg.norm(features - features.mean(0), axis=1).argmin())]
    while len(chosen) < min(count, len(poses)):
        distance = np.minimum(distance, np.linalg.norm(features - features[chosen[-1]], axis=1))
        chosen.append(int(distance.argmax()))
    return list(dict.fromkeys(chosen))


def spread_out(views: list[View], count: int) -> list[View]:
    """Up to `count` views that differ most. A shorter list is a prefix of a longer."""
    return [views[index] for index in spread_indices(np.array([view.matrix for view in views]), count)]


def squarest_places(cameras: list[View], points: NDArray, inwards: NDArray) -> NDArray:
    """For each point on a surface, the place of the camera that faces it most squarely. All are (n, 3).

    From a direction that no photo was taken from, a NeRF's view-dependent colour would be arbitrary.
    """
    places = np.array([view.matrix[:, 3] for view in spread_out(cameras, TEXTURE_VIEWS)])
    chosen = np.empty(len(points), np.intp)
    for start in range(0, len(points), 2**14):
        block = slice(start, start + 2**14)
        along = (inwards[block] * points[block]).sum(1, keepdims=True) - inwards[block] @ places.T
        chosen[block] = np.nan_to_num(along / cdist(points[block], places).clip(1e-12)).argmax(1)
    return places[chosen]


def focus_point(poses: NDArray) -> NDArray[np.float64] | None:
    """The point nearest to all optical axes, or None unless the cameras converge on it."""
    back = poses[:, :3, 2] / np.linalg.norm(poses[:, :3, 2], axis=1, keepdims=True)
    across = np.eye(3) - back[:, :, None] * back[:, None]
    if np.linalg.eigvalsh(across.mean(0))[0] < 0.03:
        return None
    point = np.linalg.solve(across.sum(0), np.einsum("nij,nj->i", across, poses[:, :3, 3]))
    ahead = np.einsum("ni,ni->n", poses[:, :3, 3] - point, back) > 0
    return point if ahead.mean() > 0.9 else None


def move(pose: NDArray, rotation: NDArray, scale: float, shift: NDArray) -> NDArray[np.float64]:
    """A camera's 3 x 4 pose after the world is mapped by x -> scale * rotation x + shift."""
    return np.column_stack([rotation @ pose[:3, :3], scale * rotation @ pose[:3, 3] + shift])


def similarity_between(source: NDArray, target: NDArray) -> tuple[NDArray, float, NDArray]:
    """The rotation, scale and shift for `move` that take these (n, 3, 4) poses closest to those."""
    left, _, right = np.linalg.svd((target[..., :3] @ source[..., :3].swapaxes(1, 2)).sum(0))
    rotation = left @ right
    scale = float(np.linalg.norm(target[..., 3].std(0)) / np.linalg.norm(source[..., 3].std(0)).clip(1e-12))
    return rotation, scale, target[..., 3].mean(0) - scale * rotation @ source[..., 3].mean(0)
