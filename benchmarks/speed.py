"""Timing in this process, and a trainer to time."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from bench import Bench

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
