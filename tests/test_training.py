import base64
import os
import signal
import subprocess
import time

import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity

import iwnerf_ns
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint, saved_steps
from iwnerf_ns.marks.key import Key
from iwnerf_ns.plugin.data.rays import Batch
from iwnerf_ns.plugin.fit import mean_ssim
from iwnerf_ns.plugin.methods import METHODS
from iwnerf_ns.plugin.run import train
from iwnerf_ns.plugin.step import rate_factor
from iwnerf_ns.stamp.owner import find_own_key

from support import arguments, configure, ns_train, python, refusal


@pytest.fixture
def flags(small_scene, tmp_path, keyring):
    return {"data": small_scene, "output_dir": tmp_path / "outputs"}


def saved_in(run):
    return Checkpoint.read(require_checkpoint(run))


def test_nerfstudio_finds_the_methods_whichever_is_imported_first():
    code = """
import iwnerf_ns.plugin.data.parsers, iwnerf_ns.plugin.methods
from nerfstudio.configs.method_configs import all_methods
from nerfstudio.configs.dataparser_configs import all_dataparsers
print(sorted(name for name in [*all_methods, *all_dataparsers] if name.startswith(("iw-", "llff", "auto"))))"""
    result = python(code)
    assert result.stdout == "['auto-data', 'iw-nerf', 'iw-nerf-lite', 'iw-nerf-paper', 'llff-data']\n", result.stderr


def test_the_training_viewer_binds_loopback_and_training_ends():
    for method in METHODS.values():
        assert (method.config.vis, method.config.viewer.websocket_host) == ("viewer", "127.0.0.1")
        assert method.config.viewer.quit_on_train_completion


def test_nothing_in_the_run_folder_or_log_gives_the_key_away(demo):
    secret, carrier = demo.key.data.secret, demo.key.weight_mark.carrier
    files = [path for path in demo.run.rglob("*") if path.is_file() and path.stat().st_size]
    assert {path.name for path in files} == {
        "config.yml",
        "dataparser_transforms.json",
        "held-out.png",
        "released.json",
        "step-000000899.ckpt",
    }
    forms = [
        secret,
        secret.hex().encode(),
        base64.b64encode(secret),
        demo.key.weight_mark.masks.notation().split()[1].encode(),
    ]
    for path in [*files, demo.folder / "train.log"]:
        assert not any(form in path.read_bytes() for form in forms)
    initial = demo.key.secret.initial_weights(carrier)
    assert {name for name in demo.saved.tensors if "mlp" not in name} == {
        "scene.grid.table",
        "scene.proposal.table",
        "device_indicator_param",
    }
    for name, matrix in demo.saved.mlp.items():
        assert (matrix == initial[name]).mean() < 0.002


def test_wrong_flags_are_refused_before_anything_is_written(flags, tmp_path, capsys):
    (tmp_path / "taken.iwkey").write_text("mine")
    cases = [
        ({}, "exactly one"),
        ({"watermark_text": "A", "unmarked": True}, "exactly one"),
        ({"watermark_text": "A", "key": tmp_path / "taken.iwkey"}, "never overwritten"),
        ({"watermark_text": "A", "key": tmp_path / "outputs/scene/iw-nerf-lite/run/k.iwkey"}, "inside the run folder"),
        ({"watermark_text": "A", "data": None}, "--data"),
        ({"watermark_text": "A", "pipeline__model__architecture__depth": 99}, "depth"),
        ({"watermark_text": "A", "watermark_width": 500}, "does not fit"),
        ({"watermark": tmp_path / "absent.png"}, "absent.png"),
        ({"watermark_text": "漢"}, "cannot draw"),
    ]
    for changes, cause in cases:
        with refusal(capsys, cause):
            ns_train(**flags | changes)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("taken.iwkey", "mine")]


def test_resume_finds_its_key_keeps_the_block_and_ends_where_asked(flags, demo, keyring, capsys):
    first = ns_train(**flags, watermark_text="A", label="Client A", optimizers__mlp__optimizer__weight_decay=0.1)
    (key_file,) = keyring.iterdir()
    with refusal(capsys, "already holds a model"):
        ns_train(**flags, watermark_text="A")
    resume = flags | {"load_dir": first / "nerfstudio_models", "timestamp": "more", "max_num_iterations": 40}
    for changes, cause in [
        ({"key": demo.key_file}, "is not the key"),
        ({"watermark_text": "B"}, "another watermark"),
        ({"unmarked": True}, "is marked"),
        ({"max_num_iterations": 6}, "has had 6 steps"),
    ]:
        with refusal(capsys, cause):
            ns_train(**resume | changes)

    trainer = train(configure(**resume, watermark_text="A", steps_per_save=7))
    assert [path.name for path in trainer.checkpoint_dir.iterdir()] == ["step-000000039.ckpt"]
    assert trainer.optimizers.optimizers["grids"].param_groups[0]["lr"] == pytest.approx(0.02 * rate_factor(39, 40))
    assert list(keyring.iterdir()) == [key_file]
    report = iwnerf_ns.extract(trainer.base_dir, radiance=False)
    assert (report.proven, report.weights.lossless, Key.load(key_file).data.label) == (True, True, "Client A")
    assert not np.array_equal(saved_in(first).mlp["layer2"], saved_in(trainer.base_dir).mlp["layer2"])


def test_a_saturated_region_of_the_papers_carrier_is_still_pushed_back(flags):
    sizes = {"pipeline__model__architecture__width": 32, "max_num_iterations": 1}
    trainer = train(configure("iw-nerf-paper", **flags, unmarked=True, **sizes))
    model = trainer.pipeline.model
    head = model.scene.mlp.weights["density"]
    head.data[0] = 100
    losses = model(Batch.unpack(trainer._rays.next(64)))["losses"]
    assert torch.autograd.grad(sum(losses.values()), head)[0][0].sum() > 1e-3


def test_a_killed_run_leaves_key_and_checkpoint_whole_and_resumes(flags, tmp_path):
    marks = {"watermark_text": "A", "key": tmp_path / "k.iwkey"}
    command = ["ns-train", "iw-nerf-lite", *arguments(**flags, **marks, max_num_iterations=10**5, steps_per_save=1)]
    folder = tmp_path / "outputs/scene/iw-nerf-lite/run/nerfstudio_models"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 120
            while not saved_steps(folder):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            # Frozen at any moment, the folder is as a kill at that moment would leave it.
            for _ in range(25):
                process.send_signal(signal.SIGSTOP)
                os.waitpid(process.pid, os.WUNTRACED)
                (only,) = folder.iterdir()
                saved = Checkpoint.read(only)
                assert find_own_key(saved, marks["key"]).weight_mark.watermark.kind == "image"
                process.send_signal(signal.SIGCONT)
                time.sleep(0.017)
        finally:
            process.kill()
    (only,) = folder.iterdir()
    assert list(torch.load(only)["optimizers"]) == ["grids"]
    steps = Checkpoint.read(only).step + 3
    assert saved_in(ns_train(**flags, **marks, load_dir=folder, max_num_iterations=steps)).step == steps - 1


WORKER = """
import sys, numpy, torch.distributed as dist
from nerfstudio.scripts.train import train_loop
from support import configure
rank, data, folder = int(sys.argv[1]), sys.argv[2], sys.argv[3]
dist.init_process_group("gloo", init_method=f"file://{folder}/rendezvous", world_size=2, rank=rank)
config = configure(data=data, output_dir=folder, watermark_text="A", pipeline__model__refine_poses=True)
config.pipeline.datamanager.data, config.machine.device_type, made = config.data, "cpu", []
build = config._target
config._target = lambda *args, **options: made.append(build(*args, **options)) or made[0]
train_loop(rank, 2, config, rank)
with open(f"{folder}/rank{rank}.ckpt", "wb") as file:
    made[0].pipeline.snapshot(0, "iw-nerf-lite").write(file)
numpy.save(f"{folder}/rays{rank}", made[0]._rays.next(8))
dist.destroy_process_group()
"""


def test_two_processes_share_one_key_and_one_model(small_scene, tmp_path, keyring):
    import sys

    variables = os.environ | {"PYTHONPATH": os.path.dirname(__file__), "OMP_NUM_THREADS": "1"}
    if sys.platform == "linux":
        variables["GLOO_SOCKET_IFNAME"] = "lo"
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER, rank, small_scene, tmp_path], env=variables) for rank in "01"
    ]
    try:
        assert [worker.wait(180) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    (key_file,) = keyring.iterdir()
    key, ranks = Key.load(key_file), [Checkpoint.read(tmp_path / f"rank{rank}.ckpt") for rank in (0, 1)]
    assert not np.array_equal(np.load(tmp_path / "rays0.npy"), np.load(tmp_path / "rays1.npy"))
    for name, values in ranks[0].tensors.items():
        np.testing.assert_array_equal(values, ranks[1].tensors[name])
    assert np.array_equal(key.weight_mark.masks.take(ranks[1].mlp), key.weight_mark.block)
    assert iwnerf_ns.extract(tmp_path / "scene/iw-nerf-lite/run").weights.lossless


def test_a_rank_finds_the_runs_folder_made_before_nerfstudio_looks_for_it(flags, monkeypatch):
    """nerfstudio looks and then makes it, which fails if another rank comes between."""
    from nerfstudio.engine.trainer import Trainer

    config, found = configure(**flags, unmarked=True, machine__machine_rank=1), []
    monkeypatch.setattr(Trainer, "train", lambda trainer: found.append(trainer.base_dir.is_dir()))
    train(config)
    assert found == [True]


@pytest.mark.parametrize(("side", "window"), [(24, 11), (11, 11), (8, 7), (7, 7)])
def test_tiles_score_together_as_they_do_one_by_one(side, window):
    first, noise = np.random.default_rng(0).random((2, 5, side, side, 3))
    second = first + 0.3 * noise
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": -1}
    alone = [structural_similarity(*pair, win_size=window, **options) for pair in zip(first, second, strict=True)]
    assert mean_ssim(first, second) == pytest.approx(np.mean(alone), abs=1e-9 if window == 11 else 5e-3)
