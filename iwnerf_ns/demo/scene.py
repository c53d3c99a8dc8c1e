"""A few patterned balls, ray-traced into a Blender-style dataset."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from iwnerf_ns.capture.pictures import Pixels, resize, to_pixels
from iwnerf_ns.geometry.camera import View

FIELD_OF_VIEW = 0.62
BALLS = [
    ((0.0, 0.0, -0.15), 0.8, (0.85, 0.45, 0.3)),
    ((0.62, 0.5, 0.5), 0.42, (0.3, 0.55, 0.85)),
    ((-0.6, 0.3, 0.55), 0.38, (0.4, 0.75, 0.4)),
    ((0.05, -0.72, 0.5), 0.4, (0.85, 0.75, 0.35)),
]
LIGHT = np.array([0.36, -0.48, 0.8])


def paint(points: NDArray, color: tuple[float, float, float]) -> NDArray:
    """Irregular blotches, which give feature matching something to hold."""
    generator = np.random.default_rng(7)
    waves = np.sin(points @ generator.normal(0, 7, (3, 12)) + generator.uniform(0, 7, 12)).sum(-1, keepdims=True)
    return np.array(color) * (1 - 0.5 * np.clip(waves - 1.5, 0, 1)) + 0.25 * np.clip(-waves - 2, 0, 1)


def trace(view: View) -> Pixels:
    fine = view.resized(2 * view.width, 2 * view.height)
    origin, directions = fine.matrix[:, 3], fine.directions(fine.pixel_grid())
    rgba, nearest = np.zeros((fine.height, fine.width, 4)), np.full((fine.height, fine.width), np.inf)
    for centre, radius, color in BALLS:
        along = directions @ (centre - origin)
        inside = radius**2 - np.square(centre - origin).sum() + along**2
        distance = along - np.sqrt(inside.clip(0))
        hit = (inside > 0) & (distance < nearest)
        points = origin + directions[hit] * distance[hit, None]
        shade = 0.75 + 0.25 * ((points - centre) / radius @ LIGHT)[:, None]
        rgba[hit], nearest[hit] = np.hstack([paint(points, color) * shade, np.ones_like(shade)]), distance[hit]
    return resize(to_pixels(rgba), (view.width, view.height))


def orbit_view(turn: float, height: float, size: int) -> View:
    back = np.array([math.cos(turn) * math.cos(height), math.sin(turn) * math.cos(height), math.sin(height)])
    right = np.array([-math.sin(turn), math.cos(turn), 0.0])
    focal = size / 2 / math.tan(FIELD_OF_VIEW / 2)
    pose = np.column_stack([right, np.cross(back, right), back, 4 * back])
    return View((), focal, focal, size / 2, size / 2, size, size).posed(pose)


def write_scene(folder: Path, size: int = 160, photos: int = 40) -> Path:
    cameras = {
        "train": [orbit_view(2.39996 * index, 0.05 + index / photos, size) for index in range(photos)],
        "test": [orbit_view(0.3 + 0.5 * index, 0.5, size) for index in range(4)],
    }
    for split, views in cameras.items():
        (folder / split).mkdir(parents=True)
        frames = []
        for index, view in enumerate(views):
            Image.fromarray(trace(view)).save(folder / split / f"{index}.png", compress_level=1)
            frames.append(
                {"file_path": f"./{split}/{index}", "transform_matrix": [*view.matrix.tolist(), [0, 0, 0, 1]]}
            )
        (folder / f"transforms_{split}.json").write_text(
            json.dumps({"camera_angle_x": FIELD_OF_VIEW, "frames": frames})
        )
    return folder
