"""What the benchmarks share: running commands as a user would, and training each model once."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro

# A child inherits its parent's peak memory, so each command is started from a small process of its own.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

SCENES = ("chair", "trex", "fox", "bear")


@dataclass
class Bench:
    scenes: Path
    """A folder with the scenes chair, mic, fern, trex, room, fox and bear."""
    logo: Path
    """The watermark."""
    work: Path
    """Where models and results go. Finished work there is reused."""
    method: str = "iw-nerf-lite"
    """The preset to measure."""
    seed: int = 0
    """Of the models that are released, checked and attacked."""
    baseline: Path | None = None
    """A checkout of an earlier commit to compare with."""
    splats: Path | None = None
    """A folder with plant.splat and playbot/meta.json. By default, `splats` beside the scenes."""
    node_modules: Path | None = None
    """With npm's three and @sparkjsdev/spark, for the section `web-viewer`."""
    tiny: bool = False
    """Run the section `gpu` at a size that a CPU finishes."""
    code: tyro.conf.Suppress[Path | None] = None
    """The checkout that commands run from, if not this one."""

    def run(self, *command: object, accept: tuple[int, ...] = (0,), **variables: object) -> dict[str, float]:
        """Wall time and peak memory of a whole command, start-up included."""
        program = Path(sys.executable).parent / str(command[0])
        if self.code:
            variables["PYTHONPATH"] = self.code
        result = subprocess.run(
            [sys.executable, "-S", "-c", LAUNCHER, program, *map(str, command[1:])],
            capture_output=True,
            text=True,
            check=True,
            env=os.environ | {name: str(value) for name, value in variables.items()},
        )
        status, seconds, kilobytes = map(float, result.stdout.split())
        if status not in accept:
            raise RuntimeError(f"{command} failed:\n{result.stderr[-3000:]}")
        return {"seconds": round(seconds, 2), "peak_gb": round(kilobytes / 2**20, 2)}

    def once(self, name: str, measure: Any) -> Any:
        path = self.work / "results" / f"{self.method}-{name}.json"
        if not path.exists():
            result = measure()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(result, indent=1))
        result = json.loads(path.read_text())
        # Training in this process silences sys.stdout meanwhile.
        print(name, json.dumps(result), file=sys.__stdout__, flush=True)
        return result

    def model(self, scene: str, name: str) -> Path:
        return self.work / "runs" / scene / self.method / name

    def key(self, scene: str, name: str | None = None) -> Path:
        name = name or f"marked-{self.seed}"
        return self.work / "keys" / f"{self.method}-{scene}-{name}.iwkey"

    def train(self, scene: str, seed: int | None = None, marked: bool = True) -> Path:
        """The preset with its defaults."""
        seed = self.seed if seed is None else seed
        name = f"{'marked' if marked else 'twin'}-{seed}"
        marks = ["--watermark", self.logo, "--key", self.key(scene, name)] if marked else ["--unmarked", "True"]
        place = ["--output-dir", self.work / "runs", "--timestamp", name, "--machine.seed", seed, "--vis", "none"]
        command = ["ns-train", self.method, "--data", self.scenes / scene, *marks, *place]
        self.once(f"train-{scene}-{name}", lambda: self.run(*command))
        return self.model(scene, name)

    def check(self, suspect: Path, key: Path) -> dict:
        """`ns-iw-extract`, timed."""
        with tempfile.TemporaryDirectory() as scratch:
            timing = self.run("ns-iw-extract", suspect, "--key", key, "--output-dir", scratch, accept=(0, 3))
            report = json.loads(Path(scratch, "report.json").read_text())
        named = [[each["label"], round(each["log10_p"])] for each in report["licensees"]]
        z = report["radiance"] and round(report["radiance"]["z"], 1)
        return timing | {"outcome": report["outcome"], "log10_p": round(report["log10_p"]), "z": z, "named": named}

    def release(self, scene: str) -> Path:
        name = f"marked-{self.seed}"
        model, folder = self.train(scene), self.work / "releases" / f"{self.method}-{scene}-{name}"
        command = ["ns-iw-release", model, "--key", self.key(scene, name), "--output-dir", folder]
        self.once(f"release-{scene}-{name}", lambda: self.run(*command))
        return folder
