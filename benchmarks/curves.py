"""Held-out PSNR against training time on a CPU, beside nerfacto."""

import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from nerfstudio.engine.trainer import Trainer

from iwnerf_ns.attacks.nerfacto import nerfacto_config, train_nerfacto
from iwnerf_ns.plugin.methods import preset
from iwnerf_ns.plugin.run import train
from iwnerf_ns.plugin.trainer import IwTrainer

from bench import Bench

NERFACTO_STEPS = {"nerfacto": 30, "nerfacto, turned down": 2000}
OUR_STEPS = (50, 100, 200, 400)
POINTS_PER_CURVE = 10
VIEWS, STRIDE = 4, 4


def held_out_psnr(trainer: Trainer) -> float:
    """On every fourth pixel of a few photos, by the same calls for either method."""
    pipeline, scores = trainer.pipeline.eval(), []
    dataset = pipeline.datamanager.eval_dataset
    for index in range(0, len(dataset), max(1, len(dataset) // VIEWS))[:VIEWS]:
        rays = dataset.cameras[index : index + 1].generate_rays(0, keep_shape=True)[::STRIDE, ::STRIDE]
        render = pipeline.model.get_outputs_for_camera_ray_bundle(rays)["rgb"]
        scores.append(-10 * float((render - dataset[index]["image"][::STRIDE, ::STRIDE]).square().mean().log10()))
    pipeline.train()
    return round(float(np.mean(scores)), 2)


def timed(base: type[Trainer], scored_every: int) -> type[Trainer]:
    class Timed(base):
        """Keeps (seconds in training steps, PSNR) as its `curve`."""

        seconds, curve = 0.0, []

        def train_iteration(self, step: int) -> tuple:
            start = time.perf_counter()
            result = super().train_iteration(step)
            self.seconds += time.perf_counter() - start
            if (step + 1) % scored_every == 0:
                self.curve.append((round(self.seconds, 1), held_out_psnr(self)))
            return result

    return Timed


def nerfacto_curve(data: Path, scratch: str, name: str) -> list:
    """Its poses are not refined, which would cost it time and move it away from the held-out cameras."""
    steps, small = NERFACTO_STEPS[name], name != "nerfacto"
    config = nerfacto_config(data, Path(tempfile.mkdtemp(dir=scratch)), steps, small=small, refine_poses=False)
    config.steps_per_eval_batch = config.steps_per_eval_image = 0
    config._target = timed(Trainer, steps // POINTS_PER_CURVE if small else steps)
    return train_nerfacto(config).curve


def our_curve(bench: Bench, data: Path, scratch: str, bfloat16: bool) -> list:
    """Each point is the end of a run of its own, with the weight mark."""
    curve = []
    for steps in OUR_STEPS:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        marks = {"watermark": bench.logo, "key": folder / "k.iwkey", "watermark_steps": 8, "radiance_strength": 0}
        config = replace(preset(bench.method), output_dir=folder, max_num_iterations=steps, **marks)
        config.pipeline.datamanager.data, config.mixed_precision = data, bfloat16
        config._target = timed(IwTrainer, steps)
        curve += train(config).curve
    return curve


def seconds_to(psnr: float, curve: list) -> float | None:
    """Interpolated in the logarithm of time. If the curve starts above `psnr`, its first time."""
    seconds, scores = np.transpose(curve)
    return round(float(np.exp(np.interp(psnr, scores, np.log(seconds)))), 1) if psnr <= scores.max() else None


def plot(results: dict[str, dict], path: Path) -> None:
    figure = Figure((4.5 * len(results), 3.4), layout="constrained")
    for axes, (scene, result) in zip(figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True):
        for name, curve in result["curves"].items():
            axes.semilogx(*np.transpose(curve), ".-", label=name)
        axes.set(title=scene, xlabel="seconds of training", ylabel="held-out PSNR, dB")
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path)


def against_nerfacto(bench: Bench, names: tuple[str, ...] = ("chair", "bear")) -> None:
    def measure(scene: str) -> dict:
        with tempfile.TemporaryDirectory() as scratch:
            ours = {
                f"{bench.method}, {precision}": our_curve(bench, bench.scenes / scene, scratch, precision == "bfloat16")
                for precision in ("bfloat16", "float32")
            }
            theirs = {name: nerfacto_curve(bench.scenes / scene, scratch, name) for name in NERFACTO_STEPS}
        seconds, best = max((point for curve in theirs.values() for point in curve), key=lambda point: point[1])
        to_best = {"nerfacto": seconds} | {name: seconds_to(best, curve) for name, curve in ours.items()}
        return {"curves": ours | theirs, "nerfactos_best": best, "seconds_to_it": to_best}

    results = {scene: bench.once(f"nerfacto-{scene}", partial(measure, scene)) for scene in names}
    plot(results, bench.work / "nerfacto.png")
