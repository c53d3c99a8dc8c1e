"""Five dataset layouts to one clean list of frames, in the terms of nerfstudio's transforms.json."""

import functools
import json
import math
import os
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture import pictures
from iwnerf_ns.errors import InputError, reading

Layout = Literal["blender", "transforms", "colmap", "llff"]
Orientation = Literal["stored", "shown", "unknown"]
"""Whether poses refer to a photo's pixels as stored, or as an EXIF tag turns them."""
Listing = tuple[list[dict[str, Any]], dict[str, Any]]
MAX_FRAMES = 20_000
MAX_JSON_BYTES = 2**27
COLMAP_FOLDERS = ("sparse/0", "colmap/sparse/0", "sparse")
LENS_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2", "distortion_params")


@dataclass
class Frame:
    photo: Path
    mask: Path | None
    pose: NDArray[np.float64]
    """Camera to world, 4 x 4, looking down -z with y up."""
    lens: dict[str, Any]
    """fl_x, fl_y, cx, cy, w, h and any distortion."""
    splits: set[str]


@dataclass
class Capture:
    layout: Layout
    frames: list[Frame]
    settings: dict[str, Any]
    """What holds for the whole capture: camera_model, applied_transform, near."""
    orientation: Orientation
    skipped: list[str] = field(default_factory=list)
    """A line for each listed frame that has no photo or no usable pose."""

    def indices(self, split: str) -> list[int]:
        """The frames of a split. Validation and test stand in for each other, and for both the first photo."""
        for wanted in [split] if split == "train" else [split, "test", "val"]:
            if found := [index for index, frame in enumerate(self.frames) if wanted in frame.splits]:
                return found
        return [0]


def find_layout(data: Path) -> Layout | None:
    if (data / "transforms_train.json").is_file() or data.name == "transforms_train.json":
        return "blender"
    if (data / "transforms.json").is_file() or data.suffix == ".json":
        return "transforms"
    if (data / "poses_bounds.npy").is_file():
        return "llff"
    return "colmap" if _colmap_folder(data) else None


def read_capture(data: Path, layout: Layout | None = None) -> Capture:
    """Read a dataset without writing to it."""
    if not data.exists():
        raise InputError(f"{data} does not exist")
    layout = layout or find_layout(data)
    if layout is None:
        raise InputError(f"{data} has no transforms.json, transforms_train.json, poses_bounds.npy or COLMAP sparse/0")
    root = data if data.is_dir() else data.parent
    finder = _Finder(root)
    lister = {"blender": _list_blender, "transforms": _list_transforms, "colmap": _list_colmap, "llff": _list_llff}
    with reading(data, f"{layout} dataset"):
        entries, settings = lister[layout](data if layout == "transforms" else root)
        if len(entries) > MAX_FRAMES:
            raise InputError(f"{data} lists {len(entries)} frames; the limit is {MAX_FRAMES}")
        # COLMAP ignores EXIF rotation, and a listing that declares no size was written for pictures as shown.
        orientation: Orientation = "unknown" if all("w" in entry for entry in entries) else "shown"
        capture = Capture(layout, [], settings, "stored" if _colmap_folder(root) else orientation)
        for entry in entries:
            _add_frame(capture, entry, finder)
    if not capture.frames:
        raise InputError(f"{data} has no usable frame: {next(iter(capture.skipped), 'it lists none')}")
    if not any(frame.splits for frame in capture.frames):
        _split(capture)
    if not any("train" in frame.splits for frame in capture.frames):
        raise InputError(f"{data} has no usable training frame")
    return capture


def _add_frame(capture: Capture, entry: dict[str, Any], finder: "_Finder") -> None:
    name = entry["file_path"]
    photo = finder.find(name)
    pose = np.eye(4)
    pose[:3] = np.array(entry["transform_matrix"], dtype=float)[:3]
    if photo is None:
        capture.skipped.append(f"{name} has no image file")
    elif not np.isfinite(pose).all() or abs(np.linalg.det(pose)) < 1e-12:
        capture.skipped.append(f"{name} has no usable pose")
    else:
        mask = finder.find(entry["mask_path"]) if entry.get("mask_path") else None
        if entry.get("mask_path") and mask is None:
            raise InputError(f"{finder.root / entry['mask_path']}, the mask of {name}, does not exist")
        capture.frames.append(Frame(photo, mask, pose, _lens(entry, photo), set(entry.get("splits", ()))))


def _split(capture: Capture) -> None:
    """Hold out every 8th photo, as LLFF and COLMAP benchmarks do, or nerfstudio's tenth."""
    capture.frames.sort(key=lambda frame: frame.photo)
    count = len(capture.frames)
    if capture.layout == "transforms":
        train = set(np.linspace(0, count - 1, math.ceil(count * 0.9), dtype=int))
    else:
        train = {index for index in range(count) if index % 8 or count < 4}
    for index, frame in enumerate(capture.frames):
        frame.splits = {"train" if index in train else "test"}


def _lens(entry: dict[str, Any], photo: Path) -> dict[str, Any]:
    if "w" in entry and "h" in entry:
        width, height = round(float(entry["w"])), round(float(entry["h"]))
    else:
        stored, shown = pictures.sizes(photo)
        width, height = shown or stored

    def focal(axis: str, side: int) -> float | None:
        if f"fl_{axis}" in entry:
            return float(entry[f"fl_{axis}"])
        angle = float(entry.get(f"camera_angle_{axis}") or math.radians(entry.get(f"{axis}_fov", 0)))
        return side / 2 / math.tan(angle / 2) if angle else None

    across, down = focal("x", width), focal("y", height)
    lens = {"fl_x": across or down or 0, "fl_y": down or across or 0, "w": width, "h": height}
    if not all(0 < value < math.inf for value in lens.values()):
        raise InputError(f"{photo} has no usable focal length or size (fl_x or camera_angle_x, w, h)")
    lens |= {"cx": float(entry.get("cx", width / 2)), "cy": float(entry.get("cy", height / 2))}
    lens |= {key: entry[key] for key in LENS_KEYS if key in entry}
    if not all(np.isfinite(np.array(value, dtype=float)).all() for value in lens.values()):
        raise InputError(f"{photo} has a lens parameter that is not a number")
    return lens


class _Finder:
    """Finds a listed file whatever its slashes, case, missing suffix or downscaled folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._names = functools.cache(self._list)

    @staticmethod
    def _fold(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    def _list(self, folder: Path) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in os.listdir(folder) if folder.is_dir() else []:
            names.setdefault(self._fold(name), []).append(name)
        return names

    def _child(self, folder: Path, name: str) -> Path | None:
        if (folder / name).exists():
            return folder / name
        matches = self._names(folder).get(self._fold(name), [])
        if len(matches) > 1:
            raise InputError(f"{folder / name} could be {matches[0]} or {matches[1]}; rename one")
        return folder / matches[0] if matches else None

    def find(self, listed: str) -> Path | None:
        path = Path(listed.replace("\\", "/"))
        parent = self.root
        for part in path.parent.parts[:-1]:
            parent = self._child(parent, part) or parent / part
        for scale in ("", "_2", "_4", "_8"):
            folder = self._child(parent, path.parent.name + scale) if path.parent.name else parent / path.parent
            for suffix in ("", *pictures.SUFFIXES) if folder else ():
                if folder and (found := self._child(folder, path.name + suffix)) and found.is_file():
                    return found.absolute()
        return None


def _read_json(path: Path) -> Listing:
    with reading(path, "camera file"):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise InputError(f"{path} is larger than {MAX_JSON_BYTES >> 20} MB, which is the limit")
        meta = json.loads(path.read_bytes())
        frames = meta.pop("frames")
    if meta.get("is_fisheye"):
        meta.setdefault("camera_model", "OPENCV_FISHEYE")
    return [meta | frame for frame in frames], meta


def _list_transforms(data: Path) -> Listing:
    entries, meta = _read_json(data if data.is_file() else data / "transforms.json")
    for split in ("train", "val", "test"):
        _assign(entries, split, meta.get(f"{split}_filenames", ()))
    return entries, meta


def _assign(entries: list[dict[str, Any]], split: str, names: Any) -> None:
    members = {Path(name.replace("\\", "/")) for name in names}
    for entry in entries if members else ():
        if Path(entry["file_path"].replace("\\", "/")) in members:
            entry["splits"] = [*entry.get("splits", ()), split]


def _list_blender(root: Path) -> Listing:
    entries = []
    for split in ("train", "val", "test"):
        if (path := root / f"transforms_{split}.json").is_file():
            entries += [entry | {"splits": [split]} for entry in _read_json(path)[0]]
    return entries, {}


def _colmap_folder(root: Path) -> Path | None:
    return next((root / name for name in COLMAP_FOLDERS if any((root / name).glob("cameras.[bt][ix][nt]"))), None)


def _list_colmap(root: Path) -> Listing:
    from nerfstudio.data.dataparsers.colmap_dataparser import ColmapDataParserConfig

    masks = Path("masks") if (root / "masks").is_dir() else None
    parser = ColmapDataParserConfig(data=Path(), masks_path=masks).setup()
    meta = parser._get_all_images_and_cameras(_colmap_folder(root))
    entries = meta.pop("frames")
    for entry in entries:
        if entry["camera_model"] == "OPENCV" and any(entry.get(key) for key in ("k4", "k5", "k6")):
            raise InputError(f"{root} uses COLMAP's FULL_OPENCV lens, which nerfstudio lacks; undistort it first")
        # COLMAP's own convention for a mask's name keeps the photo's suffix.
        if masks and (root / (native := f"masks/{entry['file_path'].removeprefix('images/')}.png")).is_file():
            entry["mask_path"] = native
    for split in ("train", "val", "test"):
        if (path := root / f"{split}_list.txt").is_file():
            _assign(entries, split, [f"images/{name}" for name in path.read_text("utf-8-sig").splitlines()])
    return entries, meta


def _list_llff(root: Path) -> Listing:
    """Each row is a 3 x 5 matrix (down, right, back, position, [height, width, focal]), then near and far."""
    rows = np.load(root / "poses_bounds.npy", allow_pickle=False).reshape(-1, 17)
    folders = [root / f"images{scale}" for scale in ("", "_2", "_4", "_8", "_16")]
    photos = next(filter(None, map(list_pictures, folders)), [])
    if len(photos) != len(rows):
        raise InputError(f"{root / 'poses_bounds.npy'} has {len(rows)} poses but there are {len(photos)} photos")
    entries = []
    for photo, row in zip(photos, rows, strict=True):
        down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
        pose = np.stack([right, -down, back, position], 1)
        name = photo.relative_to(root).as_posix()
        entries.append({"file_path": name, "transform_matrix": pose, "w": width, "h": height, "fl_x": focal})
    return entries, {"near": float(np.nanmin(rows[:, 15]))}


def list_pictures(folder: Path) -> list[Path]:
    """The image files in a folder, by name, without hidden ones."""
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in pictures.SUFFIXES)
