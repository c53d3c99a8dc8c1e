"""A splat as a master: its copies, and the proofs from them."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from conftest import made_once
from PIL import Image
from scipy import stats
from scipy.spatial.transform import Rotation

import iwnerf_ns
from iwnerf_ns.attacks.plan import Plan
from iwnerf_ns.attacks.stolen import Asset
from iwnerf_ns.cli import attack, extract, keys, release
from iwnerf_ns.color.points import PointReading
from iwnerf_ns.evidence.colors import ColorTest
from iwnerf_ns.evidence.watermark import psnr
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import find_records
from iwnerf_ns.points.cloud import joined
from iwnerf_ns.points.formats.files import SplatFile

import synthetic
from support import copy_keys, fixed_secret, named, refusal, secret, wrong_key

LABELS = ("A", "B", "Zoë")


@dataclass
class Stamped:
    master: Path
    keys: Path
    copies: dict[str, Path]

    @property
    def record(self):
        key = Key.load(self.keys / "owner.iwkey")
        return find_records([key])[key.id].readable[0]


@pytest.fixture(scope="module")
def stamped(tmp_path_factory):
    def make(folder):
        folder.mkdir()
        gaussians = synthetic.splat(30_000)
        gaussians.places[7], gaussians.colors[9] = np.nan, np.inf
        source = SplatFile.of(gaussians, "ply").write(folder, "balls.ply")
        with fixed_secret():
            for label in LABELS:
                iwnerf_ns.release(source, folder / label, folder / "keys/owner.iwkey", label)
                source = folder / label

    folder = made_once("splat", tmp_path_factory, make)
    return Stamped(folder / "balls.ply", folder / "keys", {label: folder / label / "balls.ply" for label in LABELS})


def attacked(path, entry, folder):
    (chain,) = Plan.parse({"attacks": [entry]}).chains
    folder.mkdir()
    return chain.run(Asset.open(path), folder).write(folder)


def test_a_copy_looks_like_its_master_and_holds_one_pattern_though_made_from_another_copy(stamped, tmp_path):
    master, copy = Asset.open(stamped.master), Asset.open(stamped.copies["Zoë"])
    shots = [each.shot(master.cameras[3]) for each in (master, copy)]
    assert 46 < psnr(*(shot.pixels[shots[0].opaque] for shot in shots)) < 49
    report = iwnerf_ns.extract(stamped.copies["Zoë"], stamped.keys, tmp_path / "report")
    assert named(report) == ["Zoë"] and 0.8 < report.licensees[0].strength < 1.2
    assert "2 more are not finite" in report.examined[0].note
    assert (tmp_path / "report/report.html").read_text().count("<img") == 2
    assert iwnerf_ns.extract(stamped.master, stamped.keys).outcome == "not-found"
    assert (
        iwnerf_ns.extract(stamped.copies["A"], wrong_key(stamped.keys / "owner.iwkey", tmp_path)).outcome == "not-found"
    )


ATTACKS = [
    *({"convert": {"to": kind}} for kind in ("compressed-ply", "splat", "sog-folder")),
    ["crop", "move", {"convert": {"to": "spz"}}],
    ["thin", {"move": {"mirror": True}}, {"convert": {"to": "sog"}}],
    [{"noise": {"level": 0.15}}, "move", "drop-harmonics"],
    ["recolor", {"quantize": {"to": "int4"}}],
    {"screenshot": {"jpeg": 60}},
]


@pytest.mark.parametrize("entry", ATTACKS, ids=str)
def test_an_attacked_copy_names_its_licensee_and_the_attacked_master_nobody(stamped, entry, tmp_path):
    leak = attacked(stamped.copies["B"], entry, tmp_path / "leak")
    download = shutil.make_archive(tmp_path / "download", "gztar", tmp_path, "leak")
    report = iwnerf_ns.extract(download, stamped.keys)
    assert named(report) == ["B"] and report.found[0].path.endswith(leak.name)
    assert all(file.tested for file in report.examined if file.kind != "archive")
    assert iwnerf_ns.extract(attacked(stamped.master, entry, tmp_path / "control"), stamped.keys).outcome == "not-found"


def test_a_splat_is_found_in_another_scene_which_alone_is_not_tested(stamped, tmp_path):
    other = SplatFile.of(synthetic.splat(5000, 0, seed=5), "splat").write(tmp_path, "other.splat")
    leak = attacked(stamped.copies["A"], ["crop", {"merge": {"other": str(other)}}, "move"], tmp_path / "leak")
    assert named(iwnerf_ns.extract(leak, stamped.keys)) == ["A"]
    report = iwnerf_ns.extract(other, stamped.keys)
    assert report.outcome == "not-tested" and "could not be lined up" in report.examined[0].note


def test_a_splat_without_its_shapes_is_found_by_its_renders(stamped, tmp_path):
    def as_cloud(path, name):
        asset = Asset.open(attacked(path, "move", tmp_path / name))
        return replace(asset, format=None).write(tmp_path / name)

    assert named(iwnerf_ns.extract(as_cloud(stamped.copies["A"], "leak"), stamped.keys)) == ["A"]
    assert iwnerf_ns.extract(as_cloud(stamped.master, "control"), stamped.keys).outcome == "not-found"


def test_a_screenshot_is_proven_on_any_backdrop(stamped, tmp_path):
    for path, expected in ((stamped.copies["A"], ["A"]), (stamped.master, [])):
        asset = Asset.open(path)
        Image.fromarray(asset.shot(asset.cameras[7]).over((0.1, 0.1, 0.15)).pixels).save(tmp_path / "a.png")
        report = iwnerf_ns.extract(tmp_path / "a.png", stamped.keys)
        assert named(report) == expected and report.radiance
        if expected:
            wrong = wrong_key(stamped.keys / "owner.iwkey", tmp_path)
            assert iwnerf_ns.extract(tmp_path / "a.png", wrong).outcome == "not-found"


def test_a_splat_whose_gaussians_are_all_new_is_tested_by_its_renders(stamped, tmp_path):
    def refitted(path):
        """Each is moved along its longest axis by more than the gaps between them."""
        old = Asset.open(path).cloud
        along = Rotation.from_quat(old.unit_rotations()).apply(old.scales * (old.scales >= old.scales.max(1)[:, None]))
        halves = [replace(old, places=old.places + side * along, scales=0.9 * old.scales) for side in (-0.7, 0.7)]
        return iwnerf_ns.extract(SplatFile.of(joined(*halves), "ply").write(tmp_path, "new.ply"), stamped.keys)

    control, report = refitted(stamped.master), refitted(stamped.copies["A"])
    assert named(report) == ["A"] and "render" in report.radiance.views[0]
    assert control.outcome == "not-found" and "render" in control.radiance.views[0]
    wrong = wrong_key(stamped.keys / "owner.iwkey", tmp_path)
    assert iwnerf_ns.extract(tmp_path / "new.ply", wrong).outcome == "not-found"


@pytest.mark.parametrize("method", ["mean", "patchwork"])
def test_colluders_are_named_and_nobody_else(stamped, method, tmp_path):
    flags = ["--others", str(stamped.copies["Zoë"]), "--method", method, "--output-dir", str(tmp_path / "pooled")]
    attack.main(["collude-splats", str(stamped.copies["A"]), *flags])
    assert named(iwnerf_ns.extract(tmp_path / "pooled", stamped.keys)) == ["A", "Zoë"]


def test_wrong_keys_give_a_standard_normal_z_however_points_crowd_or_repeat(stamped):
    record, (master, copy) = stamped.record, (Asset.open(path).cloud for path in (stamped.master, stamped.copies["A"]))
    crowded = np.concatenate([np.arange(4000), np.repeat(np.arange(20), 500)])
    points = record.splat.extent.to_cube(master.places[crowded])
    test = ColorTest(
        [PointReading.of(points, copy.colors[crowded], master.colors[crowded], record.color_mark.lattices).trace]
    )
    z = [test.each_set(replace(record.color_mark, secret=secret(n).value).pattern("A"))[0].z for n in range(400)]
    assert stats.kstest(z, "norm").pvalue > 0.01 and test.each_set(record.color_mark.pattern("A"))[0].z > 15


def test_a_master_with_the_pattern_taken_out_gets_another_pattern(stamped, tmp_path):
    """The claimant wants the innocent file to look like their master plus their pattern."""
    innocent, copy = (SplatFile("ply", path.read_bytes()) for path in (stamped.master, stamped.copies["A"]))
    with np.errstate(invalid="ignore"):
        forged = innocent.recolored(2 * innocent.gaussians().colors - copy.gaussians().colors)
    with fixed_secret():
        iwnerf_ns.release(forged.write(tmp_path, "balls.ply"), tmp_path / "out", tmp_path / "forger.iwkey", "A")
    assert Key.load(tmp_path / "forger.iwkey").id == stamped.record.key.id
    assert iwnerf_ns.extract(stamped.master, tmp_path / "forger.iwkey").outcome == "not-found"


def test_releasing_again_gives_the_same_copy_and_never_stacks_stamps(stamped, tmp_path, capsys):
    ring = copy_keys(stamped.keys, tmp_path / "keys")
    receipt = iwnerf_ns.release(stamped.master, tmp_path / "again", ring, "B")
    assert (tmp_path / "again/balls.ply").read_bytes() == stamped.copies["B"].read_bytes()
    assert receipt.fingerprint == stamped.record.fingerprint and "never hand it out" in receipt.warnings[0]
    keys.main(["--key", str(ring), "--verify", "--json"])
    assert sorted(copy["label"] for copy in json.loads(capsys.readouterr().out)[0]["masters"][0]["copies"]) == list(
        LABELS
    )
    converted = attacked(stamped.copies["B"], "convert", tmp_path / "converted")
    flags = ["--output-dir", str(tmp_path / "out"), "--key", str(ring), "--label"]
    with refusal(capsys, 'pattern of the copy made for "B"'):
        release.main([str(converted), *flags, "C"])
    with refusal(capsys, "only in case or spacing"):
        release.main([str(stamped.master), *flags, "b"])
    next(ring.glob("*.iwrecord")).unlink()
    with refusal(capsys, "restore it from a backup"):
        release.main([str(stamped.copies["B"]), *flags, "C"])
    assert not (tmp_path / "out").exists() and len(list(ring.glob("*.iwkey"))) == 1


def test_bad_3d_files_get_one_line_and_make_no_key(stamped, keyring, tmp_path, capsys):
    (tmp_path / "cut.ply").write_bytes(stamped.master.read_bytes()[:90_000])
    (tmp_path / "bare.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    (tmp_path / "scene.fbx").write_bytes(b"Kaydara FBX Binary  \0")
    SplatFile.of(synthetic.splat(12), "splat").write(tmp_path, "few.splat")
    out = ["--output-dir", str(tmp_path / "out")]
    for name, words in {"cut.ply": "cut short", "bare.obj": "no colours", "scene.fbx": "convert it"}.items():
        with refusal(capsys, name, words):
            extract.main([str(tmp_path / name), "--key", str(stamped.keys), *out])
    for name, words in {"cut.ply": "cut short", "bare.obj": "cannot be stamped", "few.splat": "hold"}.items():
        with refusal(capsys, name, words):
            release.main([str(tmp_path / name), *out])
    with refusal(capsys, "for a model"):
        attack.main(["prune", str(stamped.master), *out])
    assert not list(keyring.glob("*"))


def test_the_suite_runs_on_a_splat(stamped, tmp_path):
    (tmp_path / "suite.yml").write_text("{views: 1, attacks: [move, prune]}")
    flags = ["--key", str(stamped.keys), "--config", str(tmp_path / "suite.yml"), "--output-dir", str(tmp_path / "out")]
    attack.main(["suite", str(stamped.copies["A"]), *flags])
    moved, pruned = json.loads((tmp_path / "out/report.json").read_text())["results"]
    assert (moved["licensees"], moved["psnr_vs_original"] > 60, pruned["proven"]) == (["A"], True, None)


def test_a_nerf_of_the_same_subject_is_tested_against_a_splat_and_not_proven(stamped, twin):
    report = iwnerf_ns.extract(twin, stamped.keys)
    assert report.outcome == "not-found" and report.radiance.views
