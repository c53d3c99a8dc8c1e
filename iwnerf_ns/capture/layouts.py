"""Five dataset layouts to one clean list of frames, in the terms of nerfstudio's transforms.json."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture import colmap, pictures
from iwnerf_ns.capture.finder import FileFinder
from iwnerf_ns.capture.lenses import Lens, read_lens
from iwnerf_ns.errors import InputError, reading

Layout = Literal["blender", "transforms", "colmap", "llff"]
Orientation = Literal["stored", "shown", "unknown"]
"""Whether poses refer to a photo's pixels as stored, or as an EXIF tag turns them."""
SPLITS = ("train", "val", "test")
MAX_FRAMES = 20_000
MAX_JSON_BYTES = 2**27


@dataclass
class Frame:
    photo: Path
    mask: Path | None
    pose: NDArray[np.float64]
    """Camera to world, 4 x 4, looking down -z with y up."""
    lens: Lens
    splits: set[str]


@dataclass
class Listing:
    """A layout's own files, not yet checked against the photos."""

    entries: list[dict[str, Any]]
    settings: dict[str, Any]
    """What holds for the whole capture, such as applied_transform and near."""
    points: Path | None = None
    """COLMAP's points3D or a PLY file."""
    notes: list[str] = field(default_factory=list)


@dataclass
class Capture:
    layout: Layout
    frames: list[Frame]
    settings: dict[str, Any]
    orientation: Orientation
    points: Path | None
    notes: list[str]
    """A line for each thing that was passed over."""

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
    return "colmap" if colmap.find_models(data) else None


def read_capture(data: Path, layout: Layout | None = None) -> Capture:
    """Read a dataset without writing to it."""
    if not data.exists():
        raise InputError(f"{data} does not exist")
    layout = layout or find_layout(data)
    if layout is None:
        raise InputError(f"{data} has no transforms.json, transforms_train.json, poses_bounds.npy or COLMAP sparse/0")
    root = data if data.is_dir() else data.parent
    finder = FileFinder(root)
    lister = {"blender": _list_blender, "transforms": _list_transforms, "colmap": _list_colmap, "llff": _list_llff}
    with reading(data, f"{layout} dataset"):
        listing = lister[layout](data if layout == "transforms" else root)
        if len(listing.entries) > MAX_FRAMES:
            raise InputError(f"{data} lists {len(listing.entries)} frames; the limit is {MAX_FRAMES}")
        frames, skipped = [], []
        for entry in listing.entries:
            if isinstance(found := _frame(entry, finder), Frame):
                frames.append(found)
            else:
                skipped.append(found)
        if not frames:
            raise InputError(f"{data} has no usable frame: {next(iter(skipped), 'it lists none')}")
        if skipped:
            listing.notes.append(f"Skipped {len(skipped)} of {len(listing.entries)} listed frames: {skipped[0]}.")
        if name := listing.settings.get("ply_file_path"):
            listing.points = finder.find(name)
            if listing.points is None:
                listing.notes.append(f"Skipped the sparse points: {name} does not exist.")
    # COLMAP ignores EXIF rotation, and a listing that declares no size was written for pictures as shown.
    orientation: Orientation = "unknown" if all("w" in entry for entry in listing.entries) else "shown"
    orientation = "stored" if colmap.find_models(root) else orientation
    capture = Capture(layout, frames, listing.settings, orientation, listing.points, listing.notes)
    if not any(frame.splits for frame in frames):
        _split(capture)
    if not any("train" in frame.splits for frame in frames):
        raise InputError(f"{data} has no usable training frame")
    if unused := [frame for frame in frames if not frame.splits]:
        capture.notes.append(f"Skipped {len(unused)} photos that no split names, such as {unused[0].photo.name}.")
    return capture


def _frame(entry: dict[str, Any], finder: FileFinder) -> Frame | str:
    """The frame, or why it is skipped."""
    name = entry["file_path"]
    photo = finder.find(name)
    pose = np.eye(4)
    pose[:3] = np.array(entry["transform_matrix"], dtype=float)[:3]
    if photo is None:
        return f"{name} has no image file"
    if not np.isfinite(pose).all() or not (lengths := np.linalg.norm(pose[:3, :3], axis=0)).all():
        return f"{name} has no usable pose"
    # A scene that was scaled as a whole has its scale in each camera's axes too.
    pose[:3, :3] /= lengths
    if abs(np.linalg.det(pose[:3, :3])) < 1e-6:
        return f"{name} has no usable pose"
    mask = finder.find(entry["mask_path"]) if entry.get("mask_path") else None
    if entry.get("mask_path") and mask is None:
        raise InputError(f"{finder.root / entry['mask_path']}, the mask of {name}, does not exist")
    return Frame(photo, mask, pose, read_lens(entry, photo), set(entry.get("splits", ())))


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


def _read_json(path: Path) -> Listing:
    with reading(path, "camera file"):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise InputError(f"{path} is larger than {MAX_JSON_BYTES >> 20} MB, which is the limit")
        settings = json.loads(path.read_bytes())
        frames = settings.pop("frames")
        return Listing([settings | frame for frame in frames], settings)


def _list_transforms(data: Path) -> Listing:
    listing = _read_json(data if data.is_file() else data / "transforms.json")
    _assign(listing, {split: listing.settings.get(f"{split}_filenames") or () for split in SPLITS})
    return listing


def _assign(listing: Listing, names: dict[str, Any]) -> None:
    """Put each entry in the splits that name it. Where only held-out photos are named, the rest are trained on."""
    members = {split: {Path(name.replace("\\", "/")) for name in names.get(split, ())} for split in SPLITS}
    rest = ["train"] if any(members.values()) and not members["train"] else []
    for entry in listing.entries:
        path = Path(entry["file_path"].replace("\\", "/"))
        entry["splits"] = [split for split in SPLITS if path in members[split]] or rest


def _list_blender(root: Path) -> Listing:
    paths = {split: root / f"transforms_{split}.json" for split in SPLITS}
    listings = {split: _read_json(path) for split, path in paths.items() if path.is_file()}
    entries = [entry | {"splits": [split]} for split, listing in listings.items() for entry in listing.entries]
    return Listing(entries, listings["train"].settings)


def _list_colmap(root: Path) -> Listing:
    models = {folder: colmap.read_images(folder) for folder in colmap.find_models(root)}
    model = max(models, key=lambda folder: len(models[folder]))
    cameras = colmap.read_cameras(model)
    listing = Listing([], {"applied_transform": colmap.Z_UP[:3]}, colmap.points_file(model))
    for other in [folder for folder in models if folder != model]:
        listing.notes.append(f"Skipped {other} ({len(models[other])} photos) for {model} ({len(models[model])}).")
    for image in models[model]:
        if image.camera not in cameras:
            raise InputError(f"{model} lacks camera {image.camera}, which {image.name} names")
        entry = cameras[image.camera] | {"file_path": f"images/{image.name}", "transform_matrix": image.pose}
        if (root / "masks").is_dir():
            # COLMAP's own convention for a mask's name keeps the photo's suffix.
            native = f"masks/{image.name}.png"
            entry["mask_path"] = native if (root / native).is_file() else f"masks/{Path(image.name).with_suffix('')}"
        listing.entries.append(entry)
    lists = {split: path for split in SPLITS if (path := root / f"{split}_list.txt").is_file()}
    lines = {split: filter(str.strip, path.read_text("utf-8-sig").splitlines()) for split, path in lists.items()}
    _assign(listing, {split: [f"images/{name.strip()}" for name in names] for split, names in lines.items()})
    return listing


def _list_llff(root: Path) -> Listing:
    """Each row is a 3 x 5 matrix (down, right, back, position, [height, width, focal]), then near and far."""
    with reading(root / "poses_bounds.npy", "LLFF file"):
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
    return Listing(entries, {"near": float(np.nanmin(rows[:, 15]))})


def list_pictures(folder: Path) -> list[Path]:
    """The image files in a folder, by name, without hidden ones."""
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in pictures.SUFFIXES)
