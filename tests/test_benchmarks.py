"""The GPU benchmark must work when a GPU is at hand, so its code runs here at a tiny size."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import synthetic

RUN = Path(__file__).parents[1] / "benchmarks" / "run.py"


def test_the_gpu_benchmark_runs_every_row(small_scene, tmp_path):
    shutil.copytree(small_scene, tmp_path / "chair")
    synthetic.write_capture(tmp_path / "bear", synthetic.orbit(10, 32))
    options = ["--scenes", tmp_path, "--logo", small_scene / "train/0.png", "--work", tmp_path / "work", "--tiny"]
    result = subprocess.run([sys.executable, RUN, *options, "gpu"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    rows = {path.stem.partition("gpu-")[2]: json.loads(path.read_text()) for path in tmp_path.glob("work/results/*")}
    assert rows["proof"]["proven"] and rows["proof"]["lossless"]
    assert rows["tests"]["tests"] > 3 and rows["tests"]["failures"] == rows["tests"]["errors"] == 0
    assert rows["cold-run"]["psnr"] > 0
    for scene in ("chair", "bear"):
        assert rows[f"ours-{scene}"]["step"]["kernels"] > 50
        assert rows[f"nerfacto-{scene}"]["back_end"] == "torch" and rows[f"ratios-{scene}"]["time_ratio"] > 0
