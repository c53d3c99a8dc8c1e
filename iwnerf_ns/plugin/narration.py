"""What a run prints: a few lines as it opens, its progress, and how it went."""

import time
from pathlib import Path

import torch

from iwnerf_ns.field import backend
from iwnerf_ns.field.checkpoint import Fit
from iwnerf_ns.field.framing import MIN_POINTS
from iwnerf_ns.plugin.config_file import quoted
from iwnerf_ns.plugin.data.manager import IwDataManager
from iwnerf_ns.plugin.fit import WRONG_POSES, Score, poses_disagree
from iwnerf_ns.plugin.options import Options
from iwnerf_ns.text import say, warn

LAYOUTS = {"blender": "Blender", "transforms": "transforms.json", "colmap": "COLMAP", "llff": "LLFF"}
SETTLING_STEPS = 10
"""The first steps compile kernels, so they are not timed."""
TIMED_STEPS = 30
WATERMARK_FLAGS = ("expansion", "watermark_depth", "watermark_width", "watermark_steps")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def opening(config: Options, manager: IwDataManager, device: str) -> None:
    dataset = manager.train_dataset
    survey, sizes = dataset.metadata.get("survey"), {photo.size for photo in dataset.photos}
    size = "up to " * (len(sizes) > 1) + "{} x {}".format(*max(sizes))
    source = LAYOUTS.get(survey and survey.layout, "the saved run" if config.pipeline.checkpoint else "the parser")
    masked = sum(bool(file.mask or file.circle) for file in dataset.files)
    say(
        f"Capture:   {len(dataset)} photos at {size}, and {len(manager.test_dataset)} held out, from {source}"
        + f"; {masked} are masked" * bool(masked)
    )
    if survey:
        if dataset.metadata["space"].kind == "bounded":
            say("Scene:     one object in a box")
        elif len(survey.points) >= MIN_POINTS:
            say(f"Scene:     framed by the depths of {len(survey.points):,} points")
        else:
            say("Scene:     framed by its cameras alone, since no surface was found between neighbouring photos")
        if survey.poses_are_rough and config.pipeline.model.refine_poses is None:
            say(f"           Its poses are off by about {survey.miss:.1f} pixels, so they are refined.")
        say(*(f"           {note}" for note in survey.notes))
    if device.startswith("cuda"):
        say(f"Device:    {torch.cuda.get_device_name(device)}")
    else:
        threads = torch.get_num_threads()
        advice = "; iw-nerf-lite is the preset for a CPU" * (config.method_name == "iw-nerf")
        say(f"Device:    {device}, {threads} thread{'s' * (threads > 1)}{advice}")
    backend.choose(config.pipeline.model.implementation, torch.device(device)).announce()
    idle = WATERMARK_FLAGS if config.unmarked else ("watermark_steps",) if config.resume_from() else ()
    if given := [f"--{name.replace('_', '-')}" for name in idle if getattr(config, name) is not None]:
        say(f"Not used:  {', '.join(given)}, since this run makes no key")
    if poses_disagree(survey):
        warn(f"only {survey.agreement:.0%} of the photos' matches fit their poses. Most likely {WRONG_POSES}.")


class Progress:
    """A line once the pace is known, and one at each tenth of the run."""

    def __init__(self, first_step: int, total: int) -> None:
        self._timed_from, self._total = first_step + SETTLING_STEPS, total
        self._started = 0.0

    def after(self, step: int, error: torch.Tensor) -> None:
        timed, done = step - self._timed_from, step + 1
        new_tenth = 10 * done // self._total > 10 * step // self._total
        if timed == 0 or timed == TIMED_STEPS or (timed > TIMED_STEPS and new_tenth and done < self._total):
            # Reading the error waits for the device, so the clock is right on a GPU too.
            psnr = float(-10 * error.log10())
            if timed == 0:
                self._started = time.monotonic()
                return
            left = duration((time.monotonic() - self._started) / timed * (self._total - done))
            say(f"Training:  step {done:,} of {self._total:,}, {psnr:.1f} dB, about {left} to go")


def scores(fit: Fit, score: Score, picture: Path, held_out: bool) -> None:
    photos = f"{score.photos} {'held-out' if held_out else 'training'} photo{'s' * (score.photos != 1)}"
    part = f"{score.share:.0%} of the pixels of " * (score.share < 0.995)
    say(
        f"Quality:   {fit.psnr:.1f} dB PSNR and {fit.ssim:.3f} SSIM, on {part}{photos}",
        f"Picture:   {picture} (photo, render and depth)",
    )


def closing(config: Options, key: Path | None, fit: Fit | None, finished: bool) -> None:
    folder = config.get_base_dir()
    own_key = f" --key {quoted(config.key)}" * bool(config.key)
    say(
        f"Run:       {folder}",
        *[f"Key:       {key} (back up its folder: the key and its record are the proof)"] * bool(key),
    )
    if not finished:
        place = f" --output-dir {quoted(config.output_dir)}" * (config.output_dir != Path("outputs"))
        say(f"Next:      ns-train {config.method_name} --load-dir {quoted(folder)}{own_key}{place}")
    elif fit and fit.problem:
        say(f"FAILED.    {fit.problem}")
    elif key:
        say(f"Next:      ns-iw-release {quoted(folder)}{own_key} --output-dir release")
    else:
        say(f"Next:      ns-viewer --load-config {quoted(folder / 'config.yml')} --viewer.websocket-host 127.0.0.1")
