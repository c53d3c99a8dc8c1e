"""Writing pictures with their cameras as a dataset that nerfstudio reads."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from nerfstudio.cameras.cameras import CameraType
from PIL import Image

from iwnerf_ns.field.checkpoint import StoredCamera


def write_frames(folder: Path, name: str, posed: Iterable[tuple[StoredCamera, Image.Image]]) -> list[dict[str, Any]]:
    """Save the pictures in `folder/name`, and return their entries for a transforms.json."""
    (folder / name).mkdir(parents=True, exist_ok=True)
    frames = []
    for index, (camera, image) in enumerate(posed):
        view, path = camera.view, f"{name}/{index:04d}.png"
        image.save(folder / path, compress_level=1)
        lens = {"fl_x": view.fx, "fl_y": view.fy, "cx": view.cx, "cy": view.cy, "w": view.width, "h": view.height}
        pose = np.vstack([view.matrix, [0, 0, 0, 1]]).tolist()
        # One listing has one camera model, so only a perspective lens can be kept beside pinhole renders.
        kept = camera.distortion and camera.model == CameraType.PERSPECTIVE.value
        frames.append(
            {"file_path": path, "transform_matrix": pose, **lens}
            | ({"distortion_params": camera.distortion} if kept else {})
        )
    return frames


def write_listing(path: Path, frames: list[dict[str, Any]], **settings: Any) -> None:
    path.write_text(json.dumps(settings | {"frames": frames}, indent=1), "utf-8")
