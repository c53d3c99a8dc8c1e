"""Runs as people start, stop and resume them: nothing is lost, replaced or ignored."""

import errno
import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from PIL import Image, ImageOps

import iwnerf_ns
from iwnerf_ns.demo.scene import write_scene
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint, same_tensors
from iwnerf_ns.files import claim
from iwnerf_ns.marks.keyring import load_keys
from iwnerf_ns.plugin import config_file
from iwnerf_ns.plugin.step import EagerStep

from support import OWN_ARCHITECTURE, arguments, configure, copy_keys, ns_train, refusal


@pytest.fixture
def flags(small_scene, tmp_path, keyring):
    return {"data": small_scene, "output_dir": tmp_path / "outputs"}


def saved_in(run):
    return Checkpoint.read(require_checkpoint(run))


def resume(run, tmp_path, **changes):
    bare = {"timestamp": "more", "max_num_iterations": 9, "pipeline__datamanager__train_num_rays_per_batch": None}
    place = {"load_dir": run, "output_dir": tmp_path / "outputs", "watermark_steps": None}
    return ns_train(**OWN_ARCHITECTURE | bare | place | changes)


def test_a_resume_keeps_the_runs_settings_and_name(flags, tmp_path):
    switches = {"pipeline__model__refine_poses": True, "pipeline__model__appearance": True}
    shrunk = ["auto-data", "--downscale-factor", "2"]
    first = ns_train(extra=shrunk, **flags, watermark_text="A", radiance_strength=2, **switches)
    for run, strength in [
        (resume(first, tmp_path), 2),
        (resume(first, tmp_path, extra=shrunk, data=flags["data"], timestamp="same", radiance_strength=1), 1),
        (resume(None, tmp_path, load_config=first / "config.yml", timestamp="by-config"), 2),
    ]:
        saved, values = saved_in(run), config_file.read_values(run)
        assert (run.parent, saved.step, values["radiance_strength"]) == (first.parent, 8, strength)
        assert values["pipeline"]["datamanager"]["train_num_rays_per_batch"] == 64
        assert saved.header == saved_in(first).header and saved.header.views[0].width == 16
        assert {"exposure", "camera_optimizer.pose_adjustment"} <= saved.tensors.keys()


def test_a_resume_refuses_what_it_cannot_change(flags, tmp_path, capsys):
    first = ns_train(**flags, watermark_text="A", label="Client A", radiance_strength=0)
    for changes, cause in [
        ({"label": "Client B"}, 'has the label "Client A"'),
        ({"pipeline__model__architecture__width": 64}, "architecture.width 160"),
        ({"watermark_width": 32}, "another watermark"),
        ({"radiance_strength": 2}, "no colour mark"),
        ({"extra": ["auto-data", "--downscale-factor", "2"]}, "size of its photos"),
        ({"data": write_scene(tmp_path / "other", 32, 10)}, "is not the capture"),
    ]:
        with refusal(capsys, cause):
            resume(first, tmp_path, **changes)


@pytest.mark.usefixtures("few_landmarks")
def test_a_resume_follows_moved_photos_but_not_other_ones(demo, tmp_path, capsys):
    moved = shutil.copytree(demo.scene, tmp_path / "moved")
    more = {"data": moved, "key": copy_keys(demo.folder, tmp_path / "keys"), "max_num_iterations": 902}
    assert saved_in(resume(demo.run, tmp_path, **more)).training.train[0].path == str(moved / "train/0.png")
    for photo in (moved / "train").iterdir():
        ImageOps.flip(Image.open(photo)).save(photo)
    with refusal(capsys, "not the photos"):
        resume(demo.run, tmp_path, timestamp="other", **more)


def test_two_releases_under_one_key_always_share_their_mlp(flags, tmp_path, capsys):
    first = ns_train(**flags, watermark_text="A", radiance_strength=0)
    early = resume(first, tmp_path, timestamp="early")
    receipt = iwnerf_ns.release(first, tmp_path / "a")
    with pytest.raises(iwnerf_ns.InputError, match="give the watermark away"):
        iwnerf_ns.release(early, tmp_path / "b")
    with refusal(capsys, "give the watermark away"):
        resume(early, tmp_path, max_num_iterations=12)
    second = iwnerf_ns.release(resume(first, tmp_path), tmp_path / "b")
    assert receipt.fingerprint in second.warnings[-1]
    a, b = saved_in(tmp_path / "a"), saved_in(tmp_path / "b")
    assert same_tensors(a.mlp, b.mlp) and not same_tensors(a.tensors, b.tensors)


def test_a_run_that_is_resumed_in_its_own_folder_can_be_released_again(flags, tmp_path):
    run = ns_train(**flags, watermark_text="A", radiance_strength=0)
    first = iwnerf_ns.release(run, tmp_path / "a")
    assert resume(run, tmp_path, timestamp="run") == run
    assert iwnerf_ns.release(run, tmp_path / "b").fingerprint != first.fingerprint


def test_runs_that_start_together_never_share_a_folder(flags, capsys):
    folder = flags["output_dir"] / "scene/iw-nerf-lite/run"
    folder.mkdir(parents=True)
    other_process = claim(folder / ".training", folder)
    with refusal(capsys, "another process"):
        ns_train(**flags, unmarked=True)
    config = configure(**flags, unmarked=True, timestamp=None)
    config.set_timestamp()
    config.timestamp = "run"
    config.save_config()
    assert config.get_base_dir().name == "run-2"
    assert not (folder / "config.yml").exists()
    other_process.release()


def test_ctrl_c_saves_and_the_printed_command_carries_on(flags, keyring, tmp_path):
    command = ["ns-train", "iw-nerf-lite", *arguments(**flags, watermark_text="A", max_num_iterations=10**5)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stdout if line.startswith("Training:"))
            time.sleep(0.1)
            process.send_signal(signal.SIGINT)
            printed = process.communicate(timeout=60)[0]
        finally:
            process.kill()
    run = flags["output_dir"] / "scene/iw-nerf-lite/run"
    steps = saved_in(run).step + 1
    assert process.returncode == 130 and steps > 40
    assert f"after {steps:,} of" in printed and f"ns-train iw-nerf-lite --load-dir {run}" in printed
    config = configure(load_dir=run, output_dir=tmp_path, max_num_iterations=None)
    config.save_config()
    assert config.max_num_iterations == 10**5


def test_ctrl_c_during_the_watermarks_fit_leaves_the_keys_name_free(flags, tmp_path, monkeypatch):
    monkeypatch.setattr("iwnerf_ns.marks.fit.fit", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(SystemExit, match="130"):
        ns_train(**flags, watermark_text="A", key=tmp_path / "k.iwkey")
    assert not (tmp_path / "k.iwkey").exists()


def test_a_full_disk_or_too_little_memory_gets_one_line_and_leaves_no_key(flags, tmp_path, monkeypatch, capsys):
    import torch

    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    faults = [
        (Checkpoint, "write", full, ("No space left", ".ckpt")),
        (EagerStep, "__call__", lambda *_: torch.empty(2**50), ("not enough memory",)),
    ]
    for owner, name, fault, words in faults:
        with monkeypatch.context() as patch, refusal(capsys, *words):
            patch.setattr(owner, name, fault)
            ns_train(**flags, watermark_text="A", key=tmp_path / "k.iwkey")
        assert not (tmp_path / "k.iwkey").exists()


def test_values_out_of_range_are_refused_at_once(flags, tmp_path, capsys):
    for changes, cause in [
        ({"watermark_steps": 0}, "--watermark-steps"),
        ({"extra": ["auto-data", "--downscale-factor", "-2"]}, "--downscale-factor"),
        ({"extra": ["auto-data", "--downscale-factor", "30"]}, "shrunk to 1 x 1"),
        ({"optimizers__grids__optimizer__lr": "nan"}, "optimizer.lr"),
        ({"start_paused": True}, "--start-paused"),
        ({"label": "A\x1b[2J"}, "control characters"),
        ({"label": "A\u202eB"}, "control characters"),
    ]:
        with refusal(capsys, cause):
            ns_train(**flags | {"watermark_text": "A"} | changes)
    assert not (tmp_path / "keyring").exists()


def test_flags_without_effect_are_not_offered(capsys):
    with pytest.raises(SystemExit):
        configure(extra=["--help"])
    offered = " ".join(re.findall(r"--[\w.-]+", capsys.readouterr().out))
    assert "--radiance-strength" in offered
    absent = "scheduler accumulation max-norm load-step log-gradients grad-scaler loss-coefficients sample-from"
    for words in (*absent.split(), "patch-size", "relative-model-dir", "collider", "pixel-sampler", "on-gpu"):
        assert words not in offered


def test_any_name_trains_releases_and_is_printed(flags, tmp_path, capsys):
    from iwnerf_ns.cli.release import main

    data = shutil.copytree(flags["data"], tmp_path / os.fsdecode(b"caf\xe9"))
    label = "株式会社\u3000A\u00a0می\u200cشود"
    run = ns_train(data=data, output_dir=tmp_path / "o[/x]", watermark_text="A", label=label, radiance_strength=0)
    main([str(resume(run, tmp_path)), "--output-dir", str(tmp_path / "out")])
    assert load_keys()[0].data.label == label and label in capsys.readouterr().out


def test_a_whole_run_prints_a_screenful_and_no_warning_once_it_has_begun(demo):
    log = (demo.folder / "train.log").read_text()
    assert len(log.splitlines()) < 40 and "Warning" not in log[log.index("Capture:") :]
