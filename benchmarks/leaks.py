"""Finding a leak: from new cameras, among many pictures, and in a long video."""

import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

import iwnerf_ns
from iwnerf_ns.attacks.downloads import cut_into_footage, hide_in_download
from iwnerf_ns.attacks.footage import Video
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.capture.videos import write_video
from iwnerf_ns.check.pictures import pages_of
from iwnerf_ns.geometry.camera import View, looking
from iwnerf_ns.intake.walk import walk
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import Record

from bench import SCENES, Bench
from copies import record_of
from speed import seconds

ORBIT_DEGREES, ROLL_DEGREES = 12, 15
FPS = 24


def new_camera(model: Model, generator: np.random.Generator, within_capture: bool) -> View:
    """A training camera, swung around what it looks at, moved in or out, rolled and zoomed.

    A forward-facing capture is fog from where no photo was taken, so `within_capture` swings less where that is so.
    """
    view = model.saved.header.views[generator.integers(len(model.saved.header.views))]
    probe, (_, up, back, place) = model.scene.shoot(view.resized(16, 16)), view.matrix.T
    distance = float(np.median(probe.depth[probe.opaque]))
    places = np.array([each.matrix[:, 3] for each in model.saved.header.views])
    spread = np.degrees(np.linalg.norm(places.std(0)) / distance) if within_capture else np.inf
    swing = Rotation.from_rotvec(min(ORBIT_DEGREES, spread) * generator.uniform(-1, 1, 3), degrees=True).apply(back)
    roll = Rotation.from_rotvec(ROLL_DEGREES * generator.uniform(-1, 1) * swing, degrees=True)
    pose = looking(place + distance * (generator.uniform(0.8, 1.1) * swing - back), -swing, roll.apply(up))
    focal = view.fx * generator.uniform(0.9, 1.3)
    return View((), focal, focal, view.width / 2, view.height / 2, view.width, view.height).posed(pose)


def new_views(bench: Bench, names: tuple[str, ...] = SCENES, count: int = 100, within_capture: bool = True) -> None:
    def measure(scene: str) -> dict:
        model, generator, reports = Model.open(bench.release(scene)), np.random.default_rng(0), []
        with tempfile.TemporaryDirectory() as scratch:
            for _ in range(count):
                Image.fromarray(model.scene.shoot(new_camera(model, generator, within_capture)).pixels).save(
                    Path(scratch, "a.png")
                )
                reports.append(iwnerf_ns.extract(Path(scratch, "a.png"), bench.key(scene)))
        return {
            "views": count,
            "located": sum(report.radiance is not None for report in reports),
            "proven": sum(report.proven for report in reports),
            "weakest_log10_p": max(report.log10_p for report in reports),
        }

    for scene in names:
        bench.once(f"new-views-{scene}-{count}{'' if within_capture else '-beyond'}", partial(measure, scene))


def _keyring(bench: Bench, scenes: tuple[str, ...], folder: Path) -> Path:
    """These scenes' keys. A scene that is named again gets a further key, with a secret of its own."""
    folder.mkdir()
    for number, scene in enumerate(scenes):
        record = record_of(bench.key(scene))
        key = record.key
        if scene in scenes[:number]:
            key = Key(replace(key.data, secret=hashlib.sha256(bytes(number)).digest()))
        Key(key.data).save(path := folder / f"{number}.iwkey")
        Record.save(Key.load(path), record.statement, record.model_bytes(), record.landmarks_bytes())
    return folder


def _check(bench: Bench, scenes: tuple[str, ...], suspect: Path) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        return bench.check(suspect, _keyring(bench, scenes, Path(scratch, "keys")))


def _decode_and_take_features(download: Path) -> None:
    for file in walk(download, lambda _: False):
        for picture in pages_of(file.path) if file.path else ():
            picture.features  # noqa: B018


def _download(models: list[Model], hidden: str, others: int, folder: Path) -> Path:
    pictures = {"renders": Model.test_render, "photos": Model.test_photo}
    leaks = [pictures[hidden](model, 0) for model in models] if hidden in pictures else []
    return hide_in_download(leaks, others, folder, np.random.default_rng(0))


def _video(models: list[Model], hidden: str, length: int, folder: Path) -> Path:
    """Each clip lasts 2 s: a flight at 6 frames a second, or four photos."""
    clips = {
        "renders": lambda model: np.repeat(list(Video(seconds=2, fps=6).frames(model)), FPS // 6, 0),
        "photos": lambda model: np.repeat([model.test_photo(index) for index in range(4)], FPS // 2, 0),
    }
    cuts = [clips[hidden](model) for model in models] if hidden in clips else []
    frames = cut_into_footage(cuts, length * FPS, (1920, 1080), FPS, np.random.default_rng(0))
    write_video(folder / "video.mp4", frames, FPS, 24, "veryfast")
    return folder / "video.mp4"


def _haystacks(bench: Bench, make: Callable[..., Path], size: int, names: tuple[str, ...]) -> None:
    """One haystack hides a leak of every scene. It is checked with all of their keys, and timed with the last alone."""
    models, kind = [Model.open(bench.train(scene)) for scene in names], make.__name__.strip("_")

    def measure(hidden: str, size: int, keyrings: list[tuple[str, ...]]) -> dict:
        with tempfile.TemporaryDirectory() as scratch:
            suspect = make(models, hidden, size, Path(scratch))
            results = {f"{len(scenes)} keys": _check(bench, scenes, suspect) for scenes in keyrings}
            if make is _download and hidden == "renders":
                results["features_s"] = seconds(lambda: _decode_and_take_features(suspect))
        return results

    one, ten = names[-1:], (names * 10)[:10]
    runs = [
        ("renders", size // 10, [one, ten] if make is _download else [one]),
        ("renders", size, [one, names]),
        ("photos", size, [names]),
        ("nothing", size, [names]),
    ]
    for hidden, count, keyrings in runs:
        bench.once(f"{kind}-{count}-{hidden}", partial(measure, hidden, count, keyrings))


def haystacks(bench: Bench, names: tuple[str, ...] = SCENES) -> None:
    _haystacks(bench, _download, 1000, names)


def long_videos(bench: Bench, names: tuple[str, ...] = SCENES) -> None:
    _haystacks(bench, _video, 600, names)
