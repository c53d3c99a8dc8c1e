"""Finding a capture's surfaces before training, and whether its poses fit its photos at all."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras
from numpy.typing import NDArray
from plyfile import PlyData
from scipy.spatial import KDTree

from iwnerf_ns.capture import colmap, pictures
from iwnerf_ns.capture.photos import Photo, PhotoFile
from iwnerf_ns.errors import reading
from iwnerf_ns.field.framing import MIN_POINTS, rounded
from iwnerf_ns.geometry.camera import spread_indices

PAIRS = 24
MIN_PAIRS = 3
AREA = 512 * 512
FEATURES = 1000
MIN_MATCHES = 12
NEIGHBOURS = (1, 3, 9, 27, 81)
"""Ranks by distance that are tried in turn, since the next frame of a video is too close to triangulate with."""
ENOUGH_PARALLAX = np.radians(4)
MIN_PARALLAX = np.radians(0.5)
TOLERANCE = 6.0
"""In pixels: how far two rays may miss each other, and still be taken to show one point."""
ROUGH = 0.6
"""COLMAP's poses miss by less. Refining those only moves them away from the held-out ones."""


@dataclass(frozen=True)
class Survey:
    """What the photos and poses show before any training."""

    points: NDArray
    """On the scene's surfaces, (points, 3), in the poses' frame."""
    agreement: float | None
    """The share of matches between neighbouring photos that their poses explain; None with too few to tell."""
    miss: float
    """The median distance by which matched rays miss each other, in pixels of a photo of `AREA`."""
    layout: str = ""
    notes: tuple[str, ...] = ()
    """What was passed over."""

    @property
    def poses_are_rough(self) -> bool:
        return self.miss > ROUGH


@dataclass(frozen=True)
class _Features:
    origin: NDArray
    directions: NDArray
    descriptors: NDArray
    pixel_angle: float


def local_directions(cameras: Cameras, index: int, pixels: NDArray) -> NDArray[np.float64]:
    """Unit directions in a camera's own axes through (x, y) given as shares of its picture, for any lens."""
    camera = replace(cameras[index : index + 1], camera_to_worlds=torch.eye(4)[None, :3])
    coordinates = torch.tensor(pixels[:, ::-1] * (int(camera.height), int(camera.width))).float()
    return camera.generate_rays(0, coordinates).directions.double().numpy()


def cones(cameras: Cameras) -> NDArray:
    """The angle from each camera's axis to the farthest part of its picture."""
    grid = np.stack(np.meshgrid([0, 0.5, 1], [0, 0.5, 1]), -1).reshape(-1, 2)
    size = torch.cat([cameras.height, cameras.width], -1)
    coordinates = torch.tensor(grid).float()[:, None] * size
    numbers = torch.arange(len(cameras))[None, :, None].expand(len(grid), -1, 1)
    directions = cameras.generate_rays(numbers, coordinates).directions
    ahead = -(directions * cameras.camera_to_worlds[..., 2]).sum(-1)
    return ahead.nan_to_num().amin(0).clamp(-1, 1).acos().double().numpy()


def read_points(path: Path) -> NDArray:
    if path.name in ("points3D.bin", "points3D.txt"):
        points = colmap.read_points(path)
    else:
        with reading(path, "point cloud"):
            vertices = PlyData.read(path)["vertex"]
            points = np.column_stack([vertices[axis] for axis in "xyz"]).astype(float)
    return points[np.isfinite(points).all(1)]


def lie_together(found: NDArray, listed: NDArray, poses: NDArray) -> bool:
    """Whether a listed cloud is where the photos put their surfaces. Tools write it in other frames by mistake."""
    if len(found) < MIN_POINTS or not len(listed):
        return True
    gaps, depths = KDTree(listed).query(found)[0], KDTree(poses[:, :3, 3]).query(found)[0]
    return bool(np.median(gaps / depths.clip(1e-300)) < 0.05)


def survey_photos(poses: NDArray, cameras: Cameras, photos: list[Photo], files: list[PhotoFile]) -> Survey:
    """Triangulate SIFT matches between some photos and their neighbours."""

    @functools.cache
    def features(index: int) -> _Features:
        return _features(poses[index], cameras, index, photos[index], files[index].kept(photos[index].size))

    rig = rounded(poses)
    places, facings = rig[..., 3], rig[..., 2]
    points, misses = [np.zeros((0, 3))], []
    for index in spread_indices(rig, PAIRS):
        gaps = np.linalg.norm(places - places[index], axis=1)
        # Those that face the same way come first.
        nearest = [other for other in np.lexsort((gaps, facings @ facings[index] < 0.7)) if other != index]
        found = None
        for rank in [rank for rank in NEIGHBOURS if rank <= len(nearest)]:
            first, second = features(index), features(nearest[rank - 1])
            if len(matches := _match(first, second)) < MIN_MATCHES:
                break
            found = _triangulate(first, second, matches)
            if np.median(found[2]) > ENOUGH_PARALLAX:
                break
        if found:
            positions, miss, parallax = found
            points.append(positions[(miss < TOLERANCE) & (parallax > MIN_PARALLAX)])
            misses.append(miss)
    if len(misses) < MIN_PAIRS:
        return Survey(np.concatenate(points), None, 0.0)
    agreement = float(np.median([np.mean(miss < TOLERANCE) for miss in misses]))
    return Survey(np.concatenate(points), agreement, float(np.median([np.median(miss) for miss in misses])))


def _features(pose: NDArray, cameras: Cameras, index: int, photo: Photo, mask: NDArray | None) -> _Features:
    size = pictures.size_within(*photo.size, AREA)
    grey = cv2.cvtColor(pictures.flatten(replace(photo, size=size).read()), cv2.COLOR_RGB2GRAY)
    kept = None if mask is None else pictures.resize(pictures.to_pixels(mask), size)
    keypoints, descriptors = cv2.SIFT.create(FEATURES, contrastThreshold=0.02).detectAndCompute(grey, kept)
    if not keypoints:
        return _Features(pose[:3, 3], np.zeros((0, 3)), np.zeros((0, 128), np.float32), 0.0)
    shares = (np.array([keypoint.pt for keypoint in keypoints]) + 0.5) / size
    directions = local_directions(cameras, index, shares) @ pose[:3, :3].T
    pixel_angle = float(cameras.width[index] / cameras.fx[index]) / size[0]
    return _Features(pose[:3, 3], directions, descriptors / np.linalg.norm(descriptors, axis=1)[:, None], pixel_angle)


def _match(first: _Features, second: _Features) -> NDArray:
    """(matches, 2) indices of features that are each other's nearest, and pass Lowe's ratio test."""
    if min(len(first.descriptors), len(second.descriptors)) < 2:
        return np.zeros((0, 2), int)
    similarity = first.descriptors @ second.descriptors.T
    rows, nearest = np.arange(len(similarity)), similarity.argmax(1)
    mutual, best = similarity.argmax(0)[nearest] == rows, similarity[rows, nearest]
    similarity[rows, nearest] = 0
    distinct = 1 - best < 0.75**2 * (1 - similarity.max(1))
    return np.column_stack([rows, nearest])[mutual & distinct]


def _triangulate(first: _Features, second: _Features, matches: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Where each pair of rays comes closest, by how many pixels they miss, and the angle between them."""
    a, b, baseline = first.directions[matches[:, 0]], second.directions[matches[:, 1]], second.origin - first.origin
    cosine = (a * b).sum(1).clip(-1, 1)
    along_a = (a @ baseline - cosine * (b @ baseline)) / (1 - cosine**2).clip(1e-12)
    along_b = cosine * along_a - b @ baseline
    on_a, on_b = along_a[:, None] * a, baseline + along_b[:, None] * b
    parallax, ahead = np.arccos(cosine), np.minimum(along_a, along_b)
    # Rays that part are closest at infinity, where they miss by their angle.
    angle = np.where(ahead > 0, np.linalg.norm(on_a - on_b, axis=1) / np.where(ahead > 0, ahead, 1), parallax)
    miss = np.minimum(angle, parallax) / first.pixel_angle
    return first.origin + (on_a + on_b) / 2, miss, parallax * (ahead > 0)
