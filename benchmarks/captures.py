"""Real captures as studios bring them, trained with no flags, beside an earlier checkout."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from iwnerf_ns.capture.layouts import read_capture

from bench import Bench
from quality import score

Poses = np.ndarray
SURVEY_ORIGIN = (441547.502, 5121946.513, 345.087)


def moved(poses: Poses, scale: float = 1.0, shift: tuple[float, float, float] = (0, 0, 0)) -> Poses:
    poses[:, :3, 3] = poses[:, :3, 3] * scale + shift
    return poses


def shuffled(poses: Poses) -> Poses:
    return np.random.default_rng(0).permutation(poses)


RELISTED: dict[str, tuple[str, Callable[[Poses], Poses]]] = {
    "room-bare": ("room", moved),
    "fern-bare": ("fern", moved),
    "trex-bare": ("trex", moved),
    "fox-surveyed": ("fox", partial(moved, shift=SURVEY_ORIGIN)),
    "fox-large": ("fox", partial(moved, scale=1000)),
    "fox-small": ("fox", partial(moved, scale=0.001)),
    "fox-shuffled": ("fox", shuffled),
}
"""Each is written as a transforms.json with no points and no bounds, and keeps its split."""
COMPARED = ("bear", "fox", "room", "trex", "chair", "fern", "room-bare")
NAMES = (*COMPARED, *(name for name in RELISTED if name not in COMPARED))


def relist(source: Path, folder: Path, change: Callable[[Poses], Poses]) -> Path:
    frames = read_capture(source).frames
    poses = change(np.array([frame.pose for frame in frames]))
    listing = {
        "frames": [
            {"file_path": str(frame.photo), "transform_matrix": pose.tolist(), **frame.lens}
            for frame, pose in zip(frames, poses, strict=True)
        ],
        **{f"{split}_filenames": [str(f.photo) for f in frames if split in f.splits] for split in ("train", "test")},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "transforms.json").write_text(json.dumps(listing))
    return folder


def measure(bench: Bench, name: str) -> None:
    if name in RELISTED:
        source, change = RELISTED[name]
        folder = relist(bench.scenes / source, bench.work / "relisted" / name, change)
        bench = replace(bench, scenes=folder.parent)
    run = bench.train(name)
    bench.once(f"held-out-{name}", partial(score, run))


def captures(bench: Bench, names: tuple[str, ...] = NAMES) -> None:
    for name in names:
        measure(bench, name)


def earlier_captures(bench: Bench, names: tuple[str, ...] = COMPARED) -> None:
    """The same, trained by the code in `--baseline`. Start it beside `captures`, with one thread each."""
    if bench.baseline is None:
        raise SystemExit("name a checkout to compare with, by --baseline")
    captures(replace(bench, work=bench.work / "baseline", code=bench.baseline), names)
