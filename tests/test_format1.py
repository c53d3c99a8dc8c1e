"""Files saved by commit 7674020 open whole, prove, resume and render, for ever."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup

import iwnerf_ns
from iwnerf_ns.capture.pictures import read_picture, to_pixels
from iwnerf_ns.check.readers import open_record
from iwnerf_ns.evidence.watermark import psnr
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import Record, find_records
from iwnerf_ns.report import words

from support import OWN_ARCHITECTURE, named, ns_train, wrong_key

FIXTURES = Path(__file__).parent / "data" / "format1"


@pytest.fixture(params=["object", "forward", "unbounded"])
def old(request, tmp_path):
    return shutil.copytree(FIXTURES / request.param, tmp_path / request.param)


def expected(old):
    return json.loads((old / "expected.json").read_text())


def test_everything_opens_whole(old):
    key = Key.load(old / "owner.iwkey")
    record = Record.load(next(old.glob("*.iwrecord")), key)
    assert (key.data.label, record.fingerprint) == (f"Format 1 {old.name}", expected(old)["fingerprint"])
    assert len(open_record(record).landmarks().table) > 100
    for name in ("run", "release"):
        path = require_checkpoint(old / name)
        saved = Checkpoint.read(path)
        assert (saved.step, saved.header.space.kind) == (expected(old)["step"], expected(old)["space"])
        assert {f"_model.{tensor}" for tensor in saved.tensors} == set(torch.load(path)["pipeline"])
        for tensor, values in record.model().tensors.items():
            np.testing.assert_array_equal(saved.tensors[tensor], values)


def test_weights_and_a_picture_prove_with_the_same_fingerprint(old, tmp_path):
    stranger = wrong_key(old / "owner.iwkey", tmp_path)
    for suspect in ("run", "release", "render.png"):
        report = iwnerf_ns.extract(old / suspect, old / "owner.iwkey")
        assert (report.proven, report.key.fingerprint) == (True, expected(old)["fingerprint"])
        assert (report.key.label, named(report)) == (f"Format 1 {old.name}", [f"Format 1 {old.name}"])
        assert words.rests_on_record(report) == (suspect == "render.png")
        if report.weights:
            assert report.weights.lossless
            assert report.weights.z == pytest.approx(expected(old)["weights_z"], abs=1e-3)
        control = iwnerf_ns.extract(old / suspect, stranger)
        assert control.radiance and not control.proven


def test_the_same_pixels_are_rendered(old):
    saved, then = Checkpoint.read(require_checkpoint(old / "release")), read_picture(old / "render.png")
    now = saved.scene("cpu", mixed_precision=False).shoot(saved.header.test[0].view).pixels
    assert np.abs(now.astype(int) - then).max() <= 1
    assert (now != then).mean() < 0.01


@pytest.mark.parametrize("folder", ["run", "release"])
def test_nerfstudio_opens_the_old_config(old, folder):
    _, pipeline, _, _ = eval_setup(old / folder / "config.yml")
    camera = pipeline.datamanager.eval_dataset.cameras[:1]
    pixels = to_pixels(pipeline.model.get_outputs_for_camera(camera)["rgb"].cpu().numpy())
    assert psnr(pixels, read_picture(old / "render.png")) > 40


def test_releasing_again_keeps_the_fingerprint(old, tmp_path):
    receipt = iwnerf_ns.release(old / "run", tmp_path / "again", old / "owner.iwkey")
    assert receipt.fingerprint == expected(old)["fingerprint"]
    assert receipt.checkpoint_sha256 == expected(old)["checkpoint_sha256"]


def test_a_resume_carries_on_in_the_same_frame(old, tmp_path):
    before = Checkpoint.read(require_checkpoint(old / "run"))
    flags = {"data": old / "capture", "key": old / "owner.iwkey", "output_dir": tmp_path / "outputs"}
    run = ns_train(**flags | OWN_ARCHITECTURE, load_dir=old / "run", max_num_iterations=before.step + 11)
    after = Checkpoint.read(require_checkpoint(run))
    assert (after.step, after.header.space) == (before.step + 10, before.header.space)
    np.testing.assert_allclose(after.header.test[0].view.pose, before.header.test[0].view.pose, atol=1e-5)
    key = Key.load(old / "owner.iwkey")
    master = find_records([key])[key.id].readable[-1].model()
    assert psnr(master.scene().shoot(after.header.test[0].view).pixels, read_picture(old / "render.png")) > 33
    assert iwnerf_ns.extract(run, old / "owner.iwkey", radiance=False).weights.lossless
    # It ends as a stamped copy under a further record, and the first still proves what went out before.
    assert after.training.stamped and len(list(old.glob("*.iwrecord"))) == 2
    assert iwnerf_ns.extract(old / "render.png", old / "owner.iwkey").key.fingerprint == expected(old)["fingerprint"]


def test_a_second_label_is_refused(old, tmp_path):
    with pytest.raises(iwnerf_ns.InputError, match="format 1 key"):
        iwnerf_ns.release(old / "run", tmp_path / "b", old / "owner.iwkey", "Client B")


def test_a_model_proves_by_its_own_colours_without_any_record(tmp_path):
    key = shutil.copy(FIXTURES / "object/owner.iwkey", tmp_path)
    colors = iwnerf_ns.extract(FIXTURES / "object/release", key, radiance=True).radiance
    assert colors.basis == "unconditional" and colors.log10_p < -25
    control = iwnerf_ns.extract(FIXTURES / "forward/release", key, radiance=True)
    assert control.radiance.log10_p > -6 and not control.proven
