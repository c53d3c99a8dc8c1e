"""One master, and a copy for each licensee."""

import errno
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import iwnerf_ns
from iwnerf_ns.attacks import ATTACKS
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.check.readers import open_record
from iwnerf_ns.cli import extract, keys, release
from iwnerf_ns.evidence.watermark import psnr
from iwnerf_ns.field.checkpoint import GRID, Checkpoint, require_checkpoint, same_tensors
from iwnerf_ns.marks.copies import Copy, refuse_lookalike
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import find_records

from support import OWN_ARCHITECTURE, copy_keys, named, ns_train, python, refusal, wrong_key


def saved_in(folder):
    return Checkpoint.read(require_checkpoint(folder))


def records_of(key_file):
    key = Key.load(key_file)
    return find_records([key])[key.id].readable


@pytest.fixture
def ring(studio, tmp_path):
    """The studio's keyring, to change freely."""
    return copy_keys(studio.keys, tmp_path / "keys")


@pytest.fixture
def leak(studio, tmp_path):
    return ATTACKS["screenshot"]().run(Model.open(studio.copies["Client B"]), tmp_path).path


def test_copies_differ_from_the_master_in_their_grid_alone_and_faintly(studio):
    (record,) = records_of(studio.key_file)
    master = Model(record.model())
    for folder in studio.copies.values():
        copy = Model.open(folder)
        assert [n for n, v in copy.saved.tensors.items() if not np.array_equal(v, master.saved.tensors[n])] == [GRID]
        assert 44 < psnr(copy.test_render(1), master.test_render(1)) < 60
        view = master.saved.header.test[1].view
        assert np.abs(copy.shot(view).opacity - master.shot(view).opacity).mean() < 1e-3
    assert max(path.stat().st_size for path in record.copies_folder.iterdir()) < 1000


def test_each_copy_names_its_own_licensee_and_stamps_never_stack(studio):
    for label, folder in studio.copies.items():
        by_grid = iwnerf_ns.extract(folder, studio.keys)
        assert (by_grid.key.label, [(each.label, each.by) for each in by_grid.licensees]) == (label, [(label, "grid")])
    by_pattern = iwnerf_ns.extract(studio.copies["Zoë"], studio.keys, radiance=True)
    assert [(each.label, each.by) for each in by_pattern.licensees] == [("Zoë", "pattern")]
    assert 0.7 < by_pattern.licensees[0].strength < 1.2
    assert by_pattern.key.fingerprint == iwnerf_ns.extract(studio.copies["Demo"], studio.keys).key.fingerprint


def test_the_master_is_proven_by_its_weights_and_names_nobody(studio, tmp_path):
    report = iwnerf_ns.extract(records_of(studio.key_file)[0].model().save(tmp_path), studio.keys)
    assert (report.proven, report.licensees, report.key.label) == (True, [], "")
    assert report.radiance.log10_p > -6


def test_a_report_names_the_licensee_and_no_other(studio, leak, tmp_path, capsys):
    assert extract.main([str(leak), "--key", str(studio.keys), "--output-dir", str(tmp_path / "out")]) == 0
    data, page = ((tmp_path / "out" / name).read_text() for name in ("report.json", "report.html"))
    assert [each["label"] for each in json.loads(data)["licensees"]] == ["Client B"]
    for text in (capsys.readouterr().out, data, page):
        assert "Client B" in text and "Demo" not in text and "Zoë" not in text
    assert not iwnerf_ns.extract(leak, wrong_key(studio.key_file, tmp_path), label="Client B").proven


@pytest.mark.parametrize("amplitude", [1e-6, 0.004])
def test_a_report_never_shows_the_bare_master_however_faint_the_stamp(studio, amplitude):
    (record,) = records_of(studio.key_file)
    reader = open_record(replace(record, statement=replace(record.statement, amplitude=amplitude)))
    shot = reader.scene.shoot(reader.header.views[0])
    changed = (reader.owners_view(shot, "Zoë") != shot.pixels).any(-1)
    assert changed[shot.opaque].mean() > 0.3


def test_a_label_that_the_keyring_has_lost_can_be_given(ring, leak):
    shutil.rmtree(next(ring.glob("*.iwcopies")))
    assert not iwnerf_ns.extract(leak, ring).proven
    assert named(iwnerf_ns.extract(leak, ring, label="Client B")) == ["Client B"]


@pytest.mark.parametrize(
    "attack",
    [
        ("collude-grids", "mean"),
        ("collude-grids", "patchwork"),
        ("collude-renders", "median"),
        ("collude-renders", "patchwork"),
    ],
    ids=" ".join,
)
def test_those_who_pool_their_copies_are_named_and_nobody_else(studio, attack, tmp_path):
    pooling = ATTACKS[attack[0]](others=(studio.copies["Zoë"],), method=attack[1])
    suspect = pooling.run(Model.open(studio.copies["Client B"]), tmp_path).write(tmp_path)
    report = iwnerf_ns.extract(suspect, studio.keys, label=[f"Bystander {number}" for number in range(50)])
    assert (report.proven, named(report), report.key.label) == (True, ["Client B", "Zoë"], "")


def test_a_framer_is_named_beside_the_one_they_frame(studio, tmp_path):
    suspect = ATTACKS["frame"](other=studio.copies["Zoë"], share=0.6).run(
        Model.open(studio.copies["Client B"]), tmp_path
    )
    strengths = {each.label: each.strength for each in iwnerf_ns.extract(suspect.path, studio.keys).licensees}
    assert strengths.keys() == {"Client B", "Zoë"} and strengths["Client B"] < strengths["Zoë"] < 0.8


@pytest.mark.usefixtures("few_landmarks")
def test_stamping_over_a_copy_removes_nothing_and_the_original_tells_who_came_first(studio, tmp_path):
    copy = ATTACKS["restamp"]().run(Model.open(studio.copies["Client B"]), tmp_path).write(tmp_path / "copy")
    assert named(iwnerf_ns.extract(copy, studio.keys)) == ["Client B"]
    assert named(iwnerf_ns.extract(copy, tmp_path / "thief.iwkey")) == ["Thief"]
    assert iwnerf_ns.extract(studio.copies["Demo"], tmp_path / "thief.iwkey").outcome == "not-found"


@given(st.text("aZ ßé", min_size=1, max_size=8), st.sampled_from([str.upper, str.lower, " {} ".format, "\u00a0".join]))
def test_a_label_that_differs_only_in_case_or_spacing_is_refused(label, change):
    refuse_lookalike(label, [label, label + "x"])
    if change(label) != label:
        with pytest.raises(iwnerf_ns.InputError, match="only in case or spacing"):
            refuse_lookalike(change(label), [label])


def test_what_a_release_refuses(studio, ring, demo, small_scene, tmp_path, capsys):
    plain = ns_train(
        data=small_scene, output_dir=tmp_path, watermark_text="A", key=ring / "plain.iwkey", radiance_strength=0
    )
    paper = {"pipeline__model__architecture__width": 32, "key": ring / "paper.iwkey"}
    paper = ns_train("iw-nerf-paper", data=small_scene, output_dir=tmp_path, watermark_text="A", **paper)
    for model, label, cause in [
        (demo.run, "client  b", "only in case or spacing"),
        (demo.run, "A\nB", "control characters"),
        (plain, "B", "no colour mark"),
        (paper, "B", "no hash grid"),
    ]:
        with refusal(capsys, cause):
            release.main([str(model), "--key", str(ring), "--label", label, "--output-dir", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


def test_a_copy_whose_master_is_gone_is_refused_and_its_pictures_are_not_tested(demo, ring, leak, tmp_path, capsys):
    keys.main(["--key", str(ring), "--verify"])
    next(ring.glob("*.iwrecord")).unlink()
    for _ in ("with its copies' entries", "and without"):
        with refusal(capsys, "not tested", "restore it"):
            extract.main([str(leak), "--key", str(ring), "--output-dir", str(tmp_path / "report")])
        with refusal(capsys, "restore it"):
            release.main([str(demo.run), "--key", str(ring), "--label", "C", "--output-dir", str(tmp_path / "out")])
        with refusal(capsys, "restore it"):
            ns_train(**OWN_ARCHITECTURE, load_dir=demo.run, key=ring, output_dir=tmp_path, max_num_iterations=901)
        with refusal(capsys, "owner"):
            keys.main(["--key", str(ring), "--verify"])
        for folder in ring.glob("*.iwcopies"):
            shutil.rmtree(folder)


def test_the_keyring_lists_copies_and_names_a_damaged_entry(ring, leak, capsys):
    keys.main(["--key", str(ring), "--json"])
    (listing,) = json.loads(capsys.readouterr().out)
    assert [copy["label"] for copy in listing["masters"][0]["copies"]] == ["Demo", "Client B", "Zoë"]
    entry = next(path for path in ring.glob("*.iwcopies/*") if "Client B" in path.read_text())
    entry.write_text(entry.read_text().replace("Client B", "Client C"))
    with refusal(capsys, entry.name, "has changed"):
        keys.main(["--key", str(ring), "--verify"])
    assert iwnerf_ns.extract(leak, ring).outcome == "not-tested"


def test_a_resume_carries_on_from_the_master_and_gives_a_further_one(demo, studio, ring, leak, tmp_path):
    frozen = {f"optimizers__{group}__optimizer__lr": 0 for group in ("mlp", "mlp_ends")}
    source = {"load_dir": studio.copies["Zoë"], "data": demo.scene, "key": ring, "output_dir": tmp_path}
    run = ns_train(**OWN_ARCHITECTURE, **source, **frozen, max_num_iterations=902)
    first, second = records_of(ring / "owner.iwkey")
    assert same_tensors(saved_in(run).mlp, demo.saved.mlp)
    away = [
        np.abs(second.model().tensors[GRID] - each.tensors[GRID]).mean()
        for each in (first.model(), saved_in(source["load_dir"]))
    ]
    assert away[0] < away[1]
    assert first.fingerprint in iwnerf_ns.release(run, tmp_path / "out", ring).warnings[0]
    assert iwnerf_ns.extract(tmp_path / "out", ring).key.fingerprint == second.fingerprint
    report = iwnerf_ns.extract(leak, ring)
    assert (named(report), report.key.fingerprint) == (["Client B"], first.fingerprint)


def test_an_unmarked_run_gets_a_key_of_its_own_without_nerfstudio(twin, keyring, tmp_path):
    run = shutil.copytree(twin, tmp_path / "run")
    before = require_checkpoint(run).read_bytes()
    code = "import sys, iwnerf_ns; iwnerf_ns.release(*sys.argv[1:], label='A'); print('nerfstudio' in sys.modules)"
    assert python(code, run, tmp_path / "a").stdout == "False\n"
    assert "never hand it out" in iwnerf_ns.release(run, tmp_path / "b", label="B").warnings[0]
    assert len(list(keyring.glob("*.iwkey"))) == 1 and require_checkpoint(run).read_bytes() == before
    report = iwnerf_ns.extract(tmp_path / "b")
    assert (report.proven, report.weights, named(report)) == (True, None, ["B"])
    assert iwnerf_ns.extract(require_checkpoint(run)).outcome == "not-found"
    next(keyring.glob("*.iwkey")).unlink()
    with pytest.raises(iwnerf_ns.InputError, match="no key"):
        iwnerf_ns.release(tmp_path / "b", tmp_path / "c", label="C")


def test_a_full_disk_at_any_write_leaves_every_master_and_entry_whole(demo, ring, tmp_path, monkeypatch):
    """Every file is synced before it takes its name, so a kill leaves what a failure there does."""
    # A run that was stopped early, so that its release has a master to store as well.
    master = records_of(ring / "owner.iwkey")[0].model()
    proposal = {"scene.proposal.table": master.tensors["scene.proposal.table"] + np.float32(1e-4)}
    training = replace(demo.saved.training, stamped=False, strength=0.0)
    run = replace(master, tensors=master.tensors | proposal, training=training).save(tmp_path / "run")
    before = {path: path.read_bytes() for path in (*ring.rglob("*"), run) if path.is_file()}
    sync, failures = os.fsync, []

    def full_at_each_in_turn(descriptor):
        calls.append(descriptor)
        if len(calls) > len(failures):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    for _ in ("the record", "the entry"):
        calls = []
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space") as failure:
            patch.setattr(os, "fsync", full_at_each_in_turn)
            iwnerf_ns.release(run, tmp_path / "out", ring)
        failures.append(failure.value.filename)
        assert not (tmp_path / "out").exists() and all(path.read_bytes() == data for path, data in before.items())
        keys.main(["--key", str(ring), "--verify"])
    assert [name.rpartition(".")[2] for name in failures] == ["iwrecord", "json"]
    iwnerf_ns.release(run, tmp_path / "out", ring)
    assert named(iwnerf_ns.extract(tmp_path / "out", ring, radiance=False)) == ["Demo"]


@pytest.mark.usefixtures("few_landmarks")
def test_a_run_that_dies_while_it_is_stamped_keeps_its_master(demo, ring, tmp_path, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    flags = {"load_dir": demo.run, "key": ring, "output_dir": tmp_path, "max_num_iterations": 901}
    with monkeypatch.context() as patch, refusal(capsys, "No space"):
        patch.setattr(Copy, "save", full)
        ns_train(**OWN_ARCHITECTURE, **flags)
    run = tmp_path / "scene/iw-nerf-lite/run"
    assert not saved_in(run).training.stamped
    assert same_tensors(saved_in(run).for_release().tensors, records_of(ring / "owner.iwkey")[-1].model().tensors)
    iwnerf_ns.release(run, tmp_path / "out", ring)
    assert len(records_of(ring / "owner.iwkey")) == 2 and named(iwnerf_ns.extract(tmp_path / "out", ring)) == ["Demo"]
