"""Picture quality: of the scenes, of what the marks cost, and of the watermarks."""

import math
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import iwnerf_ns
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.evidence.watermark import psnr, ssim

from bench import SCENES, Bench
from copies import record_of


def test_renders(run: Path) -> list[np.ndarray]:
    """Of every test view, kept beside the run."""
    model, cache = Model.open(run), run.with_suffix(".npy")
    if not cache.exists():
        np.save(cache, [model.test_render(index) for index in range(len(model.saved.header.test))])
    return list(np.load(cache))


def score(run: Path) -> dict[str, float]:
    model = Model.open(run)
    pairs = [(render, model.test_photo(index)) for index, render in enumerate(test_renders(run))]
    Image.fromarray(np.hstack(pairs[len(pairs) // 2])).save(run.with_suffix(".png"))
    return {
        "psnr": float(np.mean([psnr(*pair) for pair in pairs])),
        "ssim": float(np.mean([ssim(render[None], photo[None]) for render, photo in pairs])),
    }


def scenes(bench: Bench, names: tuple[str, ...] = SCENES) -> None:
    def measure(scene: str) -> dict:
        report = iwnerf_ns.extract(bench.release(scene), bench.key(scene), radiance=True)
        marks = {"weights_z": report.weights.z, "radiance_z": report.radiance.z, "lossless": report.weights.lossless}
        return score(bench.train(scene)) | marks | {"watermark_psnr": report.watermark.psnr}

    for scene in names:
        bench.once(f"quality-{scene}", partial(measure, scene))


def cost_of_marks(bench: Bench, names: tuple[str, ...] = SCENES, seeds: tuple[int, ...] = (0, 1, 2)) -> None:
    """Both marks against an unmarked twin, and the stamp alone against its own master, on up to ten held-out photos."""

    def measure(scene: str, seed: int) -> dict:
        marked, key = Model.open(bench.train(scene, seed)), bench.key(scene, f"marked-{seed}")
        models = {"marked": marked, "twin": Model.open(bench.train(scene, seed, marked=False))}
        models["master"] = Model(record_of(key).model())
        views = range(0, len(marked.saved.header.test), math.ceil(len(marked.saved.header.test) / 10))
        return {
            name: np.mean([psnr(model.test_render(view), marked.test_photo(view)) for view in views])
            for name, model in models.items()
        }

    for scene in names:
        for seed in seeds:
            bench.once(f"cost-{scene}-{seed}", partial(measure, scene, seed))


def hidden_scene(bench: Bench) -> None:
    """mic as the watermark, scored on all of its test views."""
    from iwnerf_ns.capture.layouts import read_capture
    from iwnerf_ns.capture.pictures import flatten, read_picture
    from iwnerf_ns.geometry.camera import View
    from iwnerf_ns.marks.key import Key

    def measure() -> dict:
        key, place = bench.key("chair", "hidden"), ["--output-dir", bench.work / "runs", "--timestamp", "hidden"]
        marks = ["--watermark", bench.scenes / "mic", "--key", key, "--max-num-iterations", 100, "--vis", "none"]
        training = bench.run("ns-train", bench.method, "--data", bench.scenes / "chair", *marks, *place)
        start = time.perf_counter()
        report = iwnerf_ns.extract(bench.model("chair", "hidden"), key, bench.work / "hidden-scene")
        seconds, loaded, capture = time.perf_counter() - start, Key.load(key), read_capture(bench.scenes / "mic")
        volume = loaded.weight_mark.medium.volume(loaded.weight_mark.function(loaded.weight_mark.block))
        frames = [capture.frames[index] for index in capture.indices("test")]
        scores = [psnr(volume.shoot(View.of(frame)).pixels, flatten(read_picture(frame.photo))) for frame in frames]
        return {"psnr": np.mean(scores), "lossless": report.weights.lossless, "train": training, "extract_s": seconds}

    bench.once("hidden-scene", measure)


def paper_carrier(bench: Bench, names: tuple[str, ...] = ("chair", "trex")) -> None:
    """The 22 x 256 carrier on the paper's budget."""
    for scene in names:
        for layers in (12, 0, 16):
            paper_run(bench, scene, layers)


def paper_run(bench: Bench, scene: str, layers: int) -> None:
    """With a watermark network of this many layers, or none."""
    bench, name = replace(bench, method="iw-nerf-paper"), f"{layers}-layers"
    marks = ["--watermark", bench.logo, "--key", bench.key(scene, name), "--watermark-depth", layers]
    flags = ["--output-dir", bench.work / "runs", "--timestamp", name, "--vis", "none"]
    command = ["ns-train", bench.method, "--data", bench.scenes / scene, *flags]

    def measure() -> dict:
        result = score(run := bench.model(scene, name))
        if layers:
            report = iwnerf_ns.extract(run, bench.key(scene, name))
            result |= {"lossless": report.weights.lossless, "watermark_psnr": report.watermark.psnr}
        return result

    bench.once(f"train-{scene}-{name}", lambda: bench.run(*command, *(marks if layers else ["--unmarked", True])))
    bench.once(f"quality-{scene}-{name}", measure)
