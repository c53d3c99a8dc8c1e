"""COLMAP's sparse models, text and binary. nerfstudio's reader cuts names at a space, and lacks the newer lenses."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.errors import InputError, reading

FOLDERS = ("sparse", "colmap/sparse")
LENSES = (
    ("SIMPLE_PINHOLE", "fl_x cx cy"),
    ("PINHOLE", "fl_x fl_y cx cy"),
    ("SIMPLE_RADIAL", "fl_x cx cy k1"),
    ("RADIAL", "fl_x cx cy k1 k2"),
    ("OPENCV", "fl_x fl_y cx cy k1 k2 p1 p2"),
    ("OPENCV_FISHEYE", "fl_x fl_y cx cy k1 k2 k3 k4"),
    ("FULL_OPENCV", "fl_x fl_y cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
    ("FOV", "fl_x fl_y cx cy omega"),
    ("SIMPLE_RADIAL_FISHEYE", "fl_x cx cy k1"),
    ("RADIAL_FISHEYE", "fl_x cx cy k1 k2"),
    ("THIN_PRISM_FISHEYE", "fl_x fl_y cx cy k1 k2 p1 p2 k3 k4 sx1 sy1"),
    ("RAD_TAN_THIN_PRISM_FISHEYE", "fl_x fl_y cx cy k1 k2 k3 k4 k5 k6 p1 p2 s1 s2 s3 s4"),
    ("SIMPLE_DIVISION", "fl_x cx cy k"),
    ("DIVISION", "fl_x fl_y cx cy k"),
    ("SIMPLE_FISHEYE", "fl_x cx cy"),
    ("FISHEYE", "fl_x fl_y cx cy"),
    ("EUCM", "fl_x fl_y cx cy alpha beta"),
    ("EQUIRECTANGULAR", "w h"),
)
"""By COLMAP's model number: its name, and its parameters as a transforms.json names them."""
PARAMETERS = {model: names.split() for model, names in LENSES}
Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
"""COLMAP's world has y down. nerfstudio's has z up."""


@dataclass(frozen=True)
class Image:
    name: str
    camera: int
    placement: tuple[float, ...]
    """World to camera: a quaternion (w, x, y, z), then a translation."""

    @property
    def pose(self) -> NDArray[np.float64]:
        """Camera to world in nerfstudio's conventions; NaN if the placement is not one."""
        # Imported here because every weight check loads this module.
        from scipy.spatial.transform import Rotation

        w, x, y, z, *translation = self.placement
        if not 0 < np.linalg.norm([w, x, y, z]) < np.inf:
            return np.full((3, 4), np.nan)
        to_world = Rotation.from_quat([x, y, z, w]).as_matrix().T
        return Z_UP[:3, :3] @ np.column_stack([to_world * (1, -1, -1), -to_world @ translation])


def find_models(root: Path) -> list[Path]:
    """COLMAP writes one numbered folder for each group of photos that it could join."""
    folders = [folder for name in FOLDERS for folder in (*sorted((root / name).glob("[!.]*")), root / name)]
    return [folder for folder in folders if _file(folder, "cameras").is_file()]


def _file(model: Path, name: str) -> Path:
    """As in COLMAP, the binary form wins where there are both."""
    return model / f"{name}.{'bin' if (model / 'cameras.bin').is_file() else 'txt'}"


def _unpack(file: IO[bytes], layout: str) -> tuple[Any, ...]:
    size = struct.calcsize(layout)
    if len(data := file.read(size)) < size:
        raise ValueError("it ends early")
    return struct.unpack(layout, data)


def _records(path: Path) -> Iterator[IO[bytes]]:
    """The binary file, once for each record that it declares."""
    with path.open("rb") as file:
        for _ in range(*_unpack(file, "<Q")):
            yield file


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        yield from (line for line in map(str.strip, file) if not line.startswith("#"))


def _camera(path: Path, model: str, width: Any, height: Any, values: Any) -> dict[str, Any]:
    if model not in PARAMETERS:
        raise InputError(f"{path} has the unknown lens model {model}; undistort the photos with COLMAP first")
    if len(values) != len(PARAMETERS[model]):
        raise ValueError(f"a {model} lens has {len(PARAMETERS[model])} parameters, not {len(values)}")
    parameters = dict(zip(PARAMETERS[model], map(float, values), strict=True))
    return {"camera_model": model, "w": int(width), "h": int(height)} | parameters


def read_cameras(model: Path) -> dict[int, dict[str, Any]]:
    path, cameras = _file(model, "cameras"), {}
    with reading(path, "COLMAP file"):
        if path.suffix == ".txt":
            for number, name, width, height, *values in map(str.split, filter(None, _lines(path))):
                cameras[int(number)] = _camera(path, name, width, height, values)
            return cameras
        for file in _records(path):
            number, kind, width, height = _unpack(file, "<IIQQ")
            name = LENSES[kind][0] if kind < len(LENSES) else f"number {kind}"
            cameras[number] = _camera(path, name, width, height, _unpack(file, f"<{len(PARAMETERS.get(name, ()))}d"))
    return cameras


def read_images(model: Path) -> list[Image]:
    path = _file(model, "images")
    with reading(path, "COLMAP file"):
        return list(_text_images(path) if path.suffix == ".txt" else _binary_images(path))


def _text_images(path: Path) -> Iterator[Image]:
    """Each image's line is followed by one of keypoints. That may be empty, and editors drop empty lines."""
    for line in filter(None, _lines(path)):
        if not _is_keypoints(line):
            _, *placement, camera, name = line.split(maxsplit=9)
            if len(placement) != 7:
                raise ValueError(f"this line is not an image's: {line[:60]}")
            yield Image(name, int(camera), tuple(map(float, placement)))


def _is_keypoints(line: str) -> bool:
    """Keypoints end in a point's number, and an image's line in a file name."""
    fields = line.split()
    return len(fields) % 3 == 0 and fields[-1].lstrip("-").isdigit()


def _binary_images(path: Path) -> Iterator[Image]:
    for file in _records(path):
        _, *placement, camera = _unpack(file, "<I7dI")
        name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0"))  # noqa: B023 (used at once)
        (keypoints,) = _unpack(file, "<Q")
        file.seek(24 * keypoints, os.SEEK_CUR)
        yield Image(name.decode(errors="surrogateescape"), camera, tuple(placement))


def points_file(model: Path) -> Path | None:
    return path if (path := _file(model, "points3D")).is_file() else None


def read_points(path: Path) -> NDArray[np.float64]:
    """(points, 3), in the poses' frame."""
    points = []
    with reading(path, "COLMAP file"):
        if path.suffix == ".txt":
            points = [tuple(map(float, line.split(maxsplit=4)[1:4])) for line in filter(None, _lines(path))]
        else:
            for file in _records(path):
                *position, track = _unpack(file, "<8x3d11xQ")
                file.seek(8 * track, os.SEEK_CUR)
                points.append(tuple(position))
        return np.array(points).reshape(-1, 3) @ Z_UP[:3, :3].T
