"""Speed beside the checkout in `--baseline`. The two take turns, so a machine's changing speed affects both alike."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bench import Bench
from quality import score

RAYS, STEPS = 2048, 3000
"""The baseline's batch and budget."""
EQUAL_RAYS = 1536
"""The batch with which as many steps now reach the baseline's PSNR, as `quality_with_fewer_rays` checks."""
TURNS = 12


def _both(bench: Bench) -> dict[str, Bench]:
    if bench.baseline is None:
        raise SystemExit("name a checkout to compare with, by --baseline")
    return {"now": bench, "baseline": replace(bench, work=bench.work / "baseline", code=bench.baseline)}


def step_times(bench: Bench, scene: str) -> dict:
    """Median milliseconds with both marks, and their ratios to the baseline's."""
    now, baseline = _both(bench).values()
    contestants = {"equal_psnr": (now, EQUAL_RAYS), "equal_rays": (now, RAYS), "baseline": (baseline, RAYS)}
    with ExitStack() as stack:
        timers = {}
        for name, (own, rays) in contestants.items():
            script = Path(__file__).with_name("step_timer.py")
            command = [sys.executable, script, bench.method, bench.scenes / scene, bench.logo, str(rays)]
            variables = os.environ | ({"PYTHONPATH": str(own.code)} if own.code else {})
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            timers[name] = stack.enter_context(subprocess.Popen(command, env=variables, **pipes))

        def turn(name: str, precision: str) -> float:
            print(precision, file=timers[name].stdin, flush=True)
            return float(timers[name].stdout.readline())

        result = {}
        for precision in ("bfloat16", "float32"):
            times = np.array([[turn(name, precision) for name in timers] for _ in range(TURNS + 1)])[1:]
            result[precision] = dict(zip(timers, np.median(times, 0).round(1), strict=True))
            result[precision]["ratios"] = np.median(times[:, :2] / times[:, 2:], 0).round(2).tolist()
    return result


def quality_with_fewer_rays(bench: Bench, scene: str) -> dict:
    """In float32, with the baseline's steps. `earlier-captures` has the baseline's own."""
    name = "fewer-rays"
    flags = ["--max-num-iterations", STEPS, "--pipeline.datamanager.train-num-rays-per-batch", EQUAL_RAYS]
    flags += ["--mixed-precision", False, "--watermark", bench.logo, "--key", bench.key(scene, name)]
    flags += ["--output-dir", bench.work / "runs", "--timestamp", name, "--vis", "none"]
    return bench.run("ns-train", bench.method, "--data", bench.scenes / scene, *flags) | score(bench.model(scene, name))


def screenshot_times(bench: Bench, scene: str) -> dict:
    """Seconds of the whole command. Each checkout proves a screenshot of its own release."""
    with tempfile.TemporaryDirectory() as scratch:
        checks = {}
        for name, own in _both(bench).items():
            leak = Path(scratch, name)
            own.run("ns-iw-attack", "screenshot", own.release(scene), "--output-dir", leak)
            flags = ["--key", own.key(scene), "--output-dir", Path(scratch, "report")]
            checks[name] = partial(own.run, "ns-iw-extract", leak, *flags)
        times = [[check()["seconds"] for check in checks.values()] for _ in range(4)]
    return dict(zip(checks, np.median(times[1:], 0), strict=True))


def against_baseline(bench: Bench, names: tuple[str, ...] = ("chair", "fox")) -> None:
    for scene in names:
        bench.once(f"step-{scene}", partial(step_times, bench, scene))
        bench.once(f"fewer-rays-{scene}", partial(quality_with_fewer_rays, bench, scene))
        bench.once(f"screenshot-{scene}", partial(screenshot_times, bench, scene))
