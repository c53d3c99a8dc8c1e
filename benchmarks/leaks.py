"""Finding a leak: from new cameras, among many pictures, and in a long video."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

import iwnerf_ns
from iwnerf_ns.attacks import ATTACKS
from iwnerf_ns.attacks.base import Model
from iwnerf_ns.check.pictures import pages_of
from iwnerf_ns.geometry.camera import View, looking
from iwnerf_ns.intake.walk import walk

from bench import SCENES, Bench
from speed import seconds

ORBIT_DEGREES, ROLL_DEGREES = 12, 15


def new_camera(model: Model, generator: np.random.Generator) -> View:
    """A training camera, swung around what it looks at, moved in or out, rolled and zoomed."""
    view = model.saved.header.views[generator.integers(len(model.saved.header.views))]
    probe, (_, up, back, place) = model.scene.shoot(view.resized(16, 16)), view.matrix.T
    distance = float(np.median(probe.depth[probe.opaque]))
    swing = Rotation.from_rotvec(ORBIT_DEGREES * generator.uniform(-1, 1, 3), degrees=True).apply(back)
    roll = Rotation.from_rotvec(ROLL_DEGREES * generator.uniform(-1, 1) * swing, degrees=True)
    pose = looking(place + distance * (generator.uniform(0.8, 1.1) * swing - back), -swing, roll.apply(up))
    focal = view.fx * generator.uniform(0.9, 1.3)
    return View((), focal, focal, view.width / 2, view.height / 2, view.width, view.height).posed(pose)


def new_views(bench: Bench, names: tuple[str, ...] = SCENES, count: int = 100) -> None:
    def measure(scene: str) -> dict:
        model, generator, reports = Model.open(bench.release(scene)), np.random.default_rng(0), []
        with tempfile.TemporaryDirectory() as scratch:
            for _ in range(count):
                Image.fromarray(model.scene.shoot(new_camera(model, generator)).pixels).save(Path(scratch, "a.png"))
                reports.append(iwnerf_ns.extract(Path(scratch, "a.png"), bench.key(scene)))
        return {
            "views": count,
            "located": sum(report.radiance is not None for report in reports),
            "proven": sum(report.proven for report in reports),
            "weakest_log10_p": max(report.log10_p for report in reports),
        }

    for scene in names:
        bench.once(f"new-views-{scene}-{count}", partial(measure, scene))


def _check(bench: Bench, scene: str, suspect: Path) -> dict:
    out = suspect.parent / "report"
    timing = bench.run("ns-iw-extract", suspect, "--key", bench.key(scene), "--output-dir", out, accept=(0, 3))
    report = json.loads((out / "report.json").read_text())
    return timing | {name: report[name] for name in ("outcome", "log10_p")}


def _decode_and_take_features(download: Path) -> None:
    for file in walk(download, lambda _: False):
        for picture in pages_of(file.path) if file.path else ():
            picture.features  # noqa: B018


def haystacks(bench: Bench, names: tuple[str, ...] = SCENES, sizes: tuple[int, ...] = (100, 1000)) -> None:
    """The control hides an unmarked twin's render in the same place."""

    def measure(scene: str, pictures: int, marked: bool) -> dict:
        model = Model.open(bench.release(scene) if marked else bench.train(scene, marked=False))
        with tempfile.TemporaryDirectory() as scratch:
            download = ATTACKS["download"](pictures=pictures).run(model, Path(scratch)).path
            features = {"features_s": seconds(lambda: _decode_and_take_features(download))} if marked else {}
            return _check(bench, scene, download) | features

    for scene in names:
        bench.once(f"haystack-{scene}-control", partial(measure, scene, sizes[0], False))
        for size in sizes:
            bench.once(f"haystack-{scene}-{size}", partial(measure, scene, size, True))


def long_videos(bench: Bench, names: tuple[str, ...] = SCENES, lengths: tuple[int, ...] = (60, 600)) -> None:
    def measure(scene: str, length: int) -> dict:
        with tempfile.TemporaryDirectory() as scratch:
            attack = ATTACKS["long-video"](length=length, height=1080, qp=24)
            return _check(bench, scene, attack.run(Model.open(bench.release(scene)), Path(scratch)).path)

    for scene in names:
        for length in lengths:
            bench.once(f"long-video-{scene}-{length}", partial(measure, scene, length))
