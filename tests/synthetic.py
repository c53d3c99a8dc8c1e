"""Real-looking captures of the demo's balls in a blotched room, with known geometry."""

import json

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from iwnerf_ns.capture.pictures import flatten
from iwnerf_ns.demo.scene import BALLS, orbit_view, paint, trace
from iwnerf_ns.points.cloud import Gaussians

ROOM_RADIUS = 6.0
BRIEF = {
    "max_num_iterations": 320,
    "pipeline__datamanager__train_num_rays_per_batch": 512,
    "pipeline__model__architecture__grid__log2_size": 14,
    "pipeline__model__architecture__proposal__log2_size": 15,
}
"""Flags with which such a capture just fits."""


def wall_points(view):
    origin, directions = view.matrix[:, 3], view.directions(view.pixel_grid())
    along = -directions @ origin
    return origin + directions * (along + np.sqrt(ROOM_RADIUS**2 - origin @ origin + along**2))[..., None]


def photograph(view):
    generator = np.random.default_rng(3)
    phases = wall_points(view) @ generator.normal(0, 3, (3, 24)) + generator.uniform(0, 7, 24)
    waves = np.sin(phases).reshape(view.height, view.width, 2, 12).sum(-1)
    wall = 0.6 - 0.35 * np.clip(waves[..., :1] - 1, 0, 1) + (0.25, 0.1, -0.2) * np.clip(waves[..., 1:] - 1, 0, 1)
    return flatten(trace(view), wall)


def orbit(count, size):
    return [orbit_view(2 * np.pi * index / count, 0.3 + 0.1 * (index % 2), size) for index in range(count)]


def facing(count, size):
    """Cameras close together that all look one way."""
    first = orbit_view(0.3, 0.4, size)
    views = []
    for index in range(count):
        pose = first.matrix.copy()
        pose[:, 3] += pose[:, :2] @ (0.25 * (index % 4 - 1.5), 0.25 * (index // 4 - 1))
        views.append(first.posed(pose))
    return views


def write_capture(folder, views, suffix="png", **settings):
    (folder / "images").mkdir(parents=True)
    frames = []
    for index, view in enumerate(views):
        name = f"images/{index:02d}.{suffix}"
        Image.fromarray(photograph(view)).save(folder / name)
        frames.append({"file_path": name, "transform_matrix": [*view.matrix.tolist(), [0, 0, 0, 1]]})
    lens = {"fl_x": view.fx, "fl_y": view.fy, "cx": view.cx, "cy": view.cy, "w": view.width, "h": view.height}
    (folder / "transforms.json").write_text(json.dumps(lens | settings | {"frames": frames}))
    return folder


def splat(count, harmonics=3, seed=0):
    """The demo's balls as Gaussians, each of its own shape."""
    generator = np.random.default_rng(seed)
    areas = np.array([radius**2 for _, radius, _ in BALLS])
    places, colors = [], []
    for (centre, radius, color), share in zip(BALLS, generator.multinomial(count, areas / areas.sum()), strict=True):
        places.append(centre + radius * Rotation.random(share, generator).apply([1, 0, 0]))
        colors.append(paint(places[-1] + seed, color))
    parts = (
        np.concatenate(places),
        np.concatenate(colors) + generator.normal(0, 0.03, (count, 3)),
        2.6 / count**0.5 * np.exp(generator.normal(0, 0.3, (count, 3))),
        Rotation.random(count, generator).as_quat(),
        generator.uniform(0.5, 0.98, count),
        generator.normal(0, 0.04, (count, 3, harmonics)),
    )
    return Gaussians(*(part.astype(np.float32) for part in parts))
