"""Train, release and check the demo scene, with the right key and with a wrong one."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from iwnerf_ns.check.case import Case
from iwnerf_ns.check.ownership import examine
from iwnerf_ns.demo.scene import orbit_view, write_scene
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint
from iwnerf_ns.files import require_empty
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import Record, find_records
from iwnerf_ns.marks.secret import Secret
from iwnerf_ns.report import words
from iwnerf_ns.report.findings import Findings
from iwnerf_ns.report.write import write_report
from iwnerf_ns.stamp.release import release

NS_TRAIN = [sys.executable, "-m", "nerfstudio.scripts.train"]


def _train(folder: Path) -> Path:
    flags = {
        "--data": folder / "scene",
        "--watermark-text": "© Demo Studio",
        "--watermark-steps": 700,
        "--label": "Demo",
        "--key": folder / "owner.iwkey",
        "--output-dir": folder / "outputs",
        "--timestamp": "demo",
        "--max-num-iterations": 900,
        "--pipeline.datamanager.train-num-rays-per-batch": 2048,
        "--vis": "none",
    }
    with (folder / "train.log").open("w") as log:
        arguments = [str(part) for flag in flags.items() for part in flag]
        if subprocess.run([*NS_TRAIN, "iw-nerf-lite", *arguments], stdout=log, stderr=log, check=False).returncode:
            raise InputError(f"ns-train failed; see {folder / 'train.log'}")
    return folder / "outputs" / "scene" / "iw-nerf-lite" / "demo"


def _picture(release: Path, checks: dict[str, Findings]) -> Figure:
    figure = Figure((10, 3.6), layout="constrained")
    scene, *panels = figure.subplots(1, 3)
    scene.imshow(Checkpoint.read(require_checkpoint(release)).scene().shoot(orbit_view(0.3, 0.5, 320)).pixels)
    scene.set_title("The released scene")
    for axes, (name, findings) in zip(panels, checks.items(), strict=True):
        report = findings.report
        axes.set_title(f"{name}: {report.outcome.replace('-', ' ')}\nlog10 p = {round(report.log10_p)}")
        if findings.extracted:
            axes.imshow(findings.extracted.pixels[0])
    for axes in figure.axes:
        axes.set_axis_off()
    return figure


def _stranger(owner: Key, folder: Path) -> Key:
    """A claimant who has even the master, but another secret."""
    key = Key(replace(owner.data, secret=Secret().value, label="Stranger"))
    key.save(folder / "stranger.iwkey")
    (record,) = find_records([owner])[owner.id].readable
    Record.save(key, record.statement, record.model_bytes(), record.landmarks_bytes())
    return key


def run_demo(folder: Path, say: Callable[..., None]) -> bool:
    """Whether the right key proved and the wrong one did not."""
    require_empty(folder)
    say("1/4 Making a scene...")
    write_scene(folder / "scene")
    say("2/4 Training it with ns-train iw-nerf-lite (about a minute on two cores)...")
    run = _train(folder)
    say("3/4 Releasing it...")
    release(run, folder / "release", folder / "owner.iwkey")
    say("4/4 Checking the release's weights and colours...")
    owner = Key.load(folder / "owner.iwkey")
    keys = {"Right key": owner, "Wrong key": _stranger(owner, folder / "stranger")}
    checks = {name: examine(folder / "release", Case([key], radiance=True)) for name, key in keys.items()}
    for name, findings in checks.items():
        write_report(findings, folder / name.lower().replace(" ", "-"))
        say("", f"{name}. {words.headline(findings.report)}", *words.explanation(findings.report))
    _picture(folder / "release", checks).savefig(folder / "demo.png")
    say("", f"Look at {folder / 'demo.png'} and {folder / 'right-key' / 'report.html'}")
    return [findings.report.proven for findings in checks.values()] == [True, False]
