"""A dishonest claimant, with a real key and record, against a picture that was made without their pattern."""

import hashlib
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import iwnerf_ns
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.check.colors import Candidate, read_views
from iwnerf_ns.check.readers import open_record
from iwnerf_ns.color.pattern import Lattice, Pattern
from iwnerf_ns.evidence.colors import ColorTest
from iwnerf_ns.evidence.verdict import is_proven, log10_p
from iwnerf_ns.field.checkpoint import GRID, Checkpoint, require_checkpoint
from iwnerf_ns.locate.search import Index
from iwnerf_ns.locate.sightings import Picture, sightings
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import Record, find_records
from iwnerf_ns.stamp.masters import describe_master

from support import copy_keys, named


@pytest.fixture
def record(demo, tmp_path):
    key = Key.load(copy_keys(demo.folder, tmp_path / "keys") / "owner.iwkey")
    return find_records([key])[key.id].readable[0]


@pytest.fixture
def innocent(record, tmp_path):
    """The bare master, which has none of the patterns and is as like the claimant's scene as can be."""
    master = Model(record.model())
    Image.fromarray(master.test_render(0)).resize((400, 400), Image.BICUBIC).save(tmp_path / "innocent.png")
    return tmp_path / "innocent.png"


def traced(record, path):
    reader = open_record(record)
    index, picture = Index(reader.landmarks()), Picture(np.array(Image.open(path)))
    view = next(read_views(reader, index, [Candidate("", each) for each in sightings(picture, index)]))
    return ColorTest([view.reading.trace])


def test_rule_1_a_master_that_is_tuned_to_the_pattern_draws_a_new_one(demo, record, innocent):
    """The claimant subtracts their pattern from the master, so that whatever is like the master seems to hold it."""
    master = record.model()
    doctored = replace(master, tensors=master.tensors | {GRID: 2 * master.tensors[GRID] - demo.saved.tensors[GRID]})
    content = doctored.to_bytes()
    statement = replace(record.statement, checkpoint_sha256=hashlib.sha256(content).hexdigest())
    forged = Record.save(record.key, statement, content, record.landmarks_bytes())
    assert is_proven(traced(forged, innocent).each_set(record.color_mark.pattern("Demo"))[0].log10_p)
    # The honest record lies beside it, and lends it no pattern.
    report = iwnerf_ns.extract(innocent, record.key.path)
    assert (report.outcome, report.log10_p > -5) == ("not-found", True)

    forged.path.unlink()
    members = {
        "statement.json": record.statement_bytes,
        "model.ckpt": content,
        "landmarks.bin": record.landmarks_bytes(),
    }
    with zipfile.ZipFile(record.path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    assert iwnerf_ns.extract(innocent, record.key.path).outcome == "not-tested"


def test_rule_1_no_other_record_bears_on_a_result(demo, record, tmp_path):
    alone = iwnerf_ns.extract(demo.scene / "test", record.key.path).radiance
    other = replace(record.statement, checkpoint_sha256="f" * 64, pixel=2 * record.statement.pixel)
    Record.save(record.key, other, b"", record.landmarks_bytes())
    beside = iwnerf_ns.extract(demo.scene / "test", record.key.path).radiance
    assert (beside.z, beside.views) == (alone.z, alone.views)


def test_rule_2_lucky_labels_do_not_add_up(record, innocent):
    test = traced(record, innocent)
    z = {label: test.each_set(record.color_mark.pattern(label))[0].z for label in map(str, range(4000))}
    lucky = sorted(z, key=z.get)[-20:]
    assert is_proven(log10_p(sum(z[label] for label in lucky) / 20**0.5))
    report = iwnerf_ns.extract(innocent, record.key.path, label=lucky)
    assert (report.proven, named(report)) == (False, [])
    assert report.log10_p > -6


@pytest.mark.usefixtures("few_landmarks")
def test_rule_3_nothing_that_is_hashed_can_be_calibrated_with_the_pattern(twin, record, innocent, monkeypatch):
    """The claimant gives weight to the lattices that happen to match, which changes the pattern that they matched."""
    test, statement = traced(record, innocent), record.statement
    parts = test.each_set(record.color_mark.pattern("Demo"))[0].parts
    lattices = tuple(
        Lattice(each.cell, tuple(z.clip(0).tolist())) for each, z in zip(statement.lattices, parts, strict=True)
    )
    record.path.unlink()
    tuned = Record.save(record.key, replace(statement, lattices=lattices), b"", b"")
    nodes = np.arange(3000)
    before, after = (each.color_mark.pattern("Demo").values(0, nodes).ravel() for each in (record, tuned))
    assert abs(np.corrcoef(before, after)[0, 1]) < 0.06

    monkeypatch.setattr(Pattern, "__init__", lambda *_: pytest.fail("a pattern took part in making a reference"))
    assert describe_master(Checkpoint.read(require_checkpoint(twin)), Key.create(None))[0].lattices
