"""Time and memory: through every command, and on inputs ten times the usual size."""

import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import iwnerf_ns
from iwnerf_ns.marks.key import Key

from bench import Bench
from false_proofs import secrets

GPU = torch.cuda.is_available()


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    if GPU:
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def trainer_for(bench: Bench, data: Path, scratch: str, steps: int, marked: bool = True, implementation: str = "fast"):  # noqa: ANN201
    from iwnerf_ns.plugin.methods import preset
    from iwnerf_ns.plugin.run import train

    marks = {"watermark": bench.logo, "key": Path(tempfile.mkdtemp(dir=scratch), "k.iwkey"), "watermark_steps": 8}
    marks["radiance_strength"] = 0  # The stamp comes after training, and is timed with the whole command.
    config = replace(preset(bench.method), output_dir=Path(tempfile.mkdtemp(dir=scratch)), max_num_iterations=steps)
    config.pipeline.datamanager.data, config.pipeline.model.implementation = data, implementation
    return train(replace(config, **(marks if marked else {"unmarked": True})))


def commands(bench: Bench) -> None:
    run, release, key = bench.train("chair"), bench.release("chair"), bench.key("chair")
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)

        def check(suspect: Path, *flags: str) -> dict:
            return bench.run("ns-iw-extract", suspect, "--key", key, "--output-dir", out / "report", *flags)

        def attack_and_check(name: str) -> dict:
            attack = bench.run("ns-iw-attack", name, release, "--output-dir", out / name)
            return {"attack": attack, "check": check(out / name)}

        def help_with_and_without() -> dict:
            """An empty distribution of the same name, earlier on the path, hides the plugin's entry points."""
            (out / "iw_nerf-0.dist-info").mkdir()
            (out / "iw_nerf-0.dist-info" / "METADATA").write_text("Name: iw-nerf\nVersion: 0\n")
            listed = "importlib.metadata.entry_points(group='nerfstudio.method_configs', name='iw-nerf')"
            bench.run("python", "-c", f"import importlib.metadata; assert not {listed}", PYTHONPATH=out)
            pairs = [[bench.run("ns-train", "--help", **hide) for hide in ({}, {"PYTHONPATH": out})] for _ in range(3)]
            return dict(zip(("with", "without"), np.min([[r["seconds"] for r in p] for p in pairs], 0), strict=True))

        def one_step(*marks: object) -> dict:
            place = ["--output-dir", tempfile.mkdtemp(dir=out), "--vis", "none", "--max-num-iterations", 1]
            return bench.run("ns-train", bench.method, "--data", bench.scenes / "chair", *place, *marks)

        def release_again() -> dict:
            return bench.run("ns-iw-release", run, "--key", key, "--output-dir", out / "again")

        render = ["dataset", "--load-config", release / "config.yml", "--rendered-output-names", "rgb"]
        measures = {
            "weights": lambda: check(release),
            "api": lambda: [seconds(lambda: iwnerf_ns.extract(release, key)) for _ in range(2)],
            "both": lambda: check(release, "--radiance"),
            "shuffled": lambda: attack_and_check("permute"),
            "screenshot": lambda: attack_and_check("screenshot"),
            "quick-suite": lambda: bench.run("ns-iw-attack", "suite", run, "--key", key, "--output-dir", out / "suite"),
            "demo": lambda: bench.run("ns-iw-demo", "--output-dir", out / "demo"),
            "plugin": help_with_and_without,
            "start-up": lambda: one_step("--unmarked", True),
            "start-up-and-fit": lambda: one_step("--watermark", bench.logo, "--key", out / "fit.iwkey"),
            "render": lambda: bench.run("ns-render", *render, "--output-path", out / "renders"),
            "release": release_again,
            "keys": lambda: bench.run("ns-iw-keys", "--key", key),
        }
        for name, measure in measures.items():
            bench.once(f"command-{name}", measure)


def _enlarged(chair: Path, folder: Path, copies: int, zoom: float) -> Path:
    folder.mkdir()
    for split in ("train", "test"):
        meta = json.loads((chair / f"transforms_{split}.json").read_text())
        for index, frame in enumerate(meta["frames"]):
            path = (chair / frame["file_path"]).with_suffix(".png").resolve()
            if zoom != 1:
                with Image.open(path) as image:
                    path = folder / f"{split}{index}.png"
                    image.resize((round(image.width * zoom),) * 2, Image.Resampling.NEAREST).save(
                        path, compress_level=1
                    )
            frame["file_path"] = str(path)
        (folder / f"transforms_{split}.json").write_text(json.dumps(meta | {"frames": meta["frames"] * copies}))
    return folder


def ten_times(bench: Bench) -> None:
    release, key = bench.release("chair"), Key.load(bench.key("chair"))

    def dataset(name: str, copies: int, zoom: float) -> dict:
        trainer = trainer_for(bench, _enlarged(bench.scenes / "chair", out / name, copies, zoom), scratch, 10)
        manager = trainer.config.pipeline.datamanager
        loading = min(seconds(lambda: manager.setup(device=trainer.device).train_rays) for _ in range(3))
        return {"loading_s": loading, "step_ms": 1000 * seconds(lambda: trainer.train_iteration(9), 64)}

    def keyring() -> dict:
        for number, secret in enumerate([*secrets(999, "keyring"), key.secret]):
            Key(replace(key.data, secret=secret.value)).save(out / "keys" / f"{number}.iwkey")
        return bench.run(
            "ns-iw-extract", release, "--output-dir", out / "report", "--weights-only", IWNERF_KEYRING=out / "keys"
        )

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        for name, size in {"usual": (1, 1), "photos": (10, 1), "pixels": (1, 10**0.5)}.items():
            bench.once(f"scale-{name}", partial(dataset, name, *size))
        bench.once("scale-keys", keyring)
