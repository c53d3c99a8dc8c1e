"""Seconds and peak memory of every command and of the Python API, on a small capture and on a large one."""

import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from bench import Bench
from captures import moved, relist

LARGE, LARGE_WIDTH = "room-large", 2988
HELP_TURNS = 5
HELP = """
import contextlib, importlib.metadata, json, pathlib, sys, time
out, sys.argv, start = pathlib.Path(sys.argv[1]), ["ns-train", "--help"], time.perf_counter()
from nerfstudio.scripts.train import entrypoint
with contextlib.suppress(SystemExit):
    entrypoint()
helped = time.perf_counter()
assert "iwnerf_ns" not in sys.modules
for distribution in importlib.metadata.distributions(name="iw-nerf"):
    for entry in distribution.entry_points:
        if entry.group.startswith("nerfstudio"):
            entry.load()
loaded = time.perf_counter()
assert "iwnerf_ns.plugin.methods" in sys.modules
out.write_text(json.dumps([helped - start, loaded - helped]))
"""
API = """
import json, pathlib, sys, time, iwnerf_ns
release, leak, key, out = map(pathlib.Path, sys.argv[1:])
calls = {
    "extract a model": lambda _: iwnerf_ns.extract(release, key),
    "extract a screenshot": lambda _: iwnerf_ns.extract(leak, key),
    "release": lambda turn: iwnerf_ns.release(release, out / turn, key, f"Client {turn}"),
}
seconds = {name: [] for name in calls}
for name, call in calls.items():
    for turn in ("first", "second"):
        start = time.perf_counter()
        call(turn)
        seconds[name].append(round(time.perf_counter() - start, 2))
(out / "seconds.json").write_text(json.dumps(seconds))
"""


def with_large_capture(bench: Bench) -> Bench:
    """room, with its photos enlarged to the size that a phone saves."""
    folder = bench.work / "relisted" / LARGE
    listing = json.loads((relist(bench.scenes / "room", folder, moved) / "transforms.json").read_text())
    for frame in listing["frames"]:
        zoom, path = LARGE_WIDTH / frame["w"], folder / Path(frame["file_path"]).name
        frame |= {name: frame[name] * zoom for name in ("fl_x", "fl_y", "cx", "cy")}
        frame |= {name: round(frame[name] * zoom) for name in "wh"}
        if not path.exists():
            with Image.open(frame["file_path"]) as photo:
                photo.resize((frame["w"], frame["h"]), Image.Resampling.LANCZOS).save(path, quality=92)
        frame["file_path"] = path.name
    for split in ("train_filenames", "test_filenames"):
        listing[split] = [Path(name).name for name in listing[split]]
    (folder / "transforms.json").write_text(json.dumps(listing))
    return replace(bench, scenes=folder.parent)


def on_one_capture(bench: Bench, scene: str) -> None:
    """`Bench` records the training and the first release."""
    run, release, key = bench.train(scene), bench.release(scene), bench.key(scene)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)

        def check(suspect: Path, *flags: str) -> dict:
            return bench.run("ns-iw-extract", suspect, "--key", key, "--output-dir", out / "report", *flags)

        def attack(name: str, folder: str) -> dict:
            return bench.run("ns-iw-attack", name, release, "--output-dir", out / folder)

        def attack_and_check(name: str) -> dict:
            return {"attack": attack(name, name), "check": check(out / name)}

        def one_step(*marks: object) -> dict:
            place = ["--output-dir", tempfile.mkdtemp(dir=out), "--vis", "none", "--max-num-iterations", 1]
            return bench.run("ns-train", bench.method, "--data", bench.scenes / scene, *place, *marks)

        def api() -> dict:
            attack("screenshot", "leak")
            whole = bench.run("python", "-c", API, release, out / "leak", key, out)
            return json.loads((out / "seconds.json").read_text()) | {"peak_gb": whole["peak_gb"]}

        further = ["--key", key, "--label", "Client B", "--output-dir", out / "further"]
        render = ["dataset", "--load-config", release / "config.yml", "--rendered-output-names", "rgb"]
        measures = {
            "start-up": lambda: one_step("--unmarked", True),
            "further-copy": lambda: bench.run("ns-iw-release", release, *further),
            "weights": lambda: check(release),
            "both": lambda: check(release, "--radiance"),
            "shuffled": lambda: attack_and_check("permute"),
            "screenshot": lambda: attack_and_check("screenshot"),
            "keys": lambda: bench.run("ns-iw-keys", "--key", key, "--verify"),
            "api": api,
            "render": lambda: bench.run("ns-render", *render, "--output-path", out / "renders"),
            "quick-suite": lambda: bench.run("ns-iw-attack", "suite", run, "--key", key, "--output-dir", out / "suite"),
        }
        for name, measure in measures.items():
            bench.once(f"command-{scene}-{name}", measure)


def help_cost(bench: Bench) -> dict[str, float]:
    """Seconds of `ns-train --help` with the plugin hidden, and of loading the plugin after that.

    Whole commands vary by more than the plugin costs. An empty distribution of its name, earlier on the path, hides it.
    """
    with tempfile.TemporaryDirectory() as hiding:
        Path(hiding, "iw_nerf-0.dist-info").mkdir()
        Path(hiding, "iw_nerf-0.dist-info", "METADATA").write_text("Name: iw-nerf\nVersion: 0\n")
        turns, path = [], Path(hiding, "seconds.json")
        for _ in range(HELP_TURNS):
            bench.run("python", "-c", HELP, path, PYTHONPATH=hiding)
            turns.append(json.loads(path.read_text()))
    return dict(zip(("without", "plugin"), np.median(turns, 0).round(2), strict=True))


def demo(bench: Bench) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        return bench.run("ns-iw-demo", "--output-dir", Path(scratch, "demo"))


def commands(bench: Bench) -> None:
    on_one_capture(bench, "mic")
    on_one_capture(with_large_capture(bench), LARGE)
    bench.once("command-help", partial(help_cost, bench))
    bench.once("command-demo", partial(demo, bench))
