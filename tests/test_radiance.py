import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats

import iwnerf_ns
from iwnerf_ns.attacks import ATTACKS
from iwnerf_ns.attacks.base import Model
from iwnerf_ns.check.colors import Traced, own_shots
from iwnerf_ns.check.footage import Picture
from iwnerf_ns.check.inquiry import Inquiry
from iwnerf_ns.check.poses import Locator, adjust
from iwnerf_ns.demo.scene import orbit_view
from iwnerf_ns.evidence.whitening import solve, whiten
from iwnerf_ns.marks.embedding import Embedding
from iwnerf_ns.marks.record import find_records
from iwnerf_ns.plugin.calibration import MAX_BOOST, calibrate
from iwnerf_ns.report import words
from iwnerf_ns.report.findings import RadianceResult

from support import secret, stranger


@pytest.fixture(scope="module")
def model(demo):
    return Model.open(demo.run)


def verdicts(demo, suspect, tmp_path):
    """The right key's report, after making sure that a wrong key is tested and fails."""
    wrong = iwnerf_ns.extract(suspect, demo.wrong_key(tmp_path))
    assert not wrong.proven
    assert abs(wrong.radiance.z) < 5
    return iwnerf_ns.extract(suspect, demo.key_file, tmp_path / "report")


def test_z_is_standard_normal_for_wrong_keys(demo, model):
    traced = Traced.of(model.scene, next(own_shots(model.scene, demo.saved.header.views)), [demo.saved.training.rung])
    assert traced.evidence(demo.key.secret).z > 12
    results = [traced.evidence(secret(number)) for number in range(400)]
    assert min(result.log10_p for result in results) > -9
    assert stats.kstest([result.z for result in results], "norm").pvalue > 1e-6
    assert stats.kstest(np.ravel([result.parts for result in results]), "norm").pvalue > 1e-6


@given(st.integers(0, 2**32 - 1))
def test_solve_agrees_with_lapack(seed):
    factors, vectors = np.split(np.random.default_rng(seed).normal(size=(5, 3, 4)), [3], -1)
    matrices = factors @ factors.swapaxes(1, 2) + 0.1 * np.eye(3)
    np.testing.assert_allclose(solve(matrices.T, vectors[..., 0].T).T, np.linalg.solve(matrices, vectors)[..., 0])


def test_whitening_finds_faint_stripes_under_strong_ones_that_cross_them():
    rows, columns = np.mgrid[:48, :48].astype(np.float32)
    faint, everywhere = np.sin(rows)[..., None] * np.float32([1, 0, 0]), np.ones((48, 48), bool)
    strong = 60 * np.sin(columns)[..., None] * np.float32([1, 0, 0])
    for mark, least, most in ((faint, 0.9, 1), (0 * faint, -0.05, 0.05)):
        assert least < np.corrcoef(whiten(strong + mark, everywhere).ravel(), faint.ravel())[0, 1] < most


def test_a_check_stops_at_its_first_views_only_if_they_leave_no_doubt(demo):
    keys = [demo.key, stranger(demo.key, 1)]
    for chances, settled in [((-200, 0), True), ((-200, -8), False), ((-25, 0), False), ((0, 0), False)]:
        inquiry = Inquiry(keys)
        for key, log10_p in zip(keys, chances, strict=True):
            inquiry.offer(key, RadianceResult(0, log10_p, "record", [], [], None))
        assert inquiry.colors_settled == settled


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        (("record", -2), ("record", -1), 1),
        (("record", -30), ("record", -10), 0),
        (("record", -30), ("record", -40), 1),
        (("unconditional", -1), ("record", -5), 0),
        (("unconditional", -1), ("record", -30), 1),
    ],
)
def test_which_of_two_results_is_reported(demo, first, second, kept):
    inquiry = Inquiry([demo.key])
    results = [RadianceResult(0, log10_p, basis, [], [], None) for basis, log10_p in (first, second)]
    for result in results:
        inquiry.offer(demo.key, result)
    assert inquiry.radiance[demo.key.id] is results[kept]


def test_a_faint_pattern_is_boosted_and_a_clear_one_is_not(demo, twin):
    for run, strength, boost in ((demo.run, 1, 1.0), (twin, 1, MAX_BOOST), (twin, 0, None)):
        embedding = Embedding(demo.key, Model.open(run).scene, strength)
        embedding.set_pattern(demo.saved.training.rung)
        calibrate(embedding, demo.key.secret, demo.saved.header.views, 0.4)
        assert embedding.boost is None
        calibrate(embedding, demo.key.secret, demo.saved.header.views, 0.5)
        assert embedding.boost == boost


def test_the_release_itself_is_at_full_strength(demo):
    assert iwnerf_ns.extract(demo.release, demo.key_file, radiance=True).radiance.strength == pytest.approx(1, abs=0.02)


def test_a_new_mlp_is_proven_from_its_colours_with_no_flag(demo, model, tmp_path):
    copy = ATTACKS["refit-mlp"](steps=250, views=24).run(model, tmp_path).write(tmp_path / "copy")
    report = verdicts(demo, copy, tmp_path)
    assert report.weights.log10_p > -6
    assert (report.proven, report.radiance.basis) == (True, "unconditional")


def test_a_scene_retrained_in_another_frame_is_proven_on_the_record(demo, model, tmp_path):
    copy = ATTACKS["transform"](steps=700, views=40).run(model, tmp_path).write(tmp_path / "copy")
    report = verdicts(demo, copy, tmp_path)
    assert (report.proven, report.radiance.basis) == (True, "record")
    assert report.key.fingerprint in " ".join(words.explanation(report))


@pytest.mark.parametrize(
    "attack",
    [
        ATTACKS["screenshot"](resize=2.5),
        ATTACKS["images"](posed=True, grade=0.5, crop=0.8),
        ATTACKS["images"](smooth_chroma=3),
        ATTACKS["images"](resize=2, jpeg=85),
    ],
    ids=["screenshot", "posed", "smoothed", "jpeg"],
)
def test_pictures_are_proven(demo, model, attack, tmp_path):
    (tmp_path / "leak").mkdir()
    report = verdicts(demo, attack.run(model, tmp_path / "leak").path, tmp_path)
    assert (report.proven, report.weights, report.radiance.basis) == (True, None, "record")
    assert "The matched views" in (tmp_path / "report" / "report.html").read_text()


@pytest.mark.parametrize("name", ["a.iwkey", "z.iwkey"])
def test_pictures_name_their_licensee_wherever_the_key_is_in_the_keyring(demo, model, name, tmp_path):
    keys, leak = tmp_path / "keys", ATTACKS["images"]().run(model, tmp_path).path / "images"
    demo.wrong_key(keys)
    shutil.copy(demo.key_file, keys / name)
    shutil.copy(next(demo.folder.glob("*.iwrecord")), keys)
    report = iwnerf_ns.extract(leak, keys)
    assert (report.proven, report.key.id, report.keys_tried, report.notes) == (True, demo.key.id, 2, [])


def test_averaging_with_another_copy_weakens_the_mark(demo, model, twin, tmp_path):
    (tmp_path / "leak").mkdir()
    # Three views, so that neither check can stop early on a different set from the other's.
    mixed = verdicts(demo, ATTACKS["average"](other=twin, views=3).run(model, tmp_path / "leak").path, tmp_path)
    whole = iwnerf_ns.extract(ATTACKS["images"](views=3).run(model, tmp_path).path / "images", demo.key_file)
    # Half the amplitude reads as about 0.7, because averaging also removes each copy's own noise.
    assert 0.35 < mixed.radiance.strength / whole.radiance.strength < 0.9


def test_the_original_photos_and_an_unmarked_twin_are_located_but_not_proven(demo, twin, tmp_path):
    leaks = (ATTACKS["images"](), ATTACKS["video"](fps=2, resize=2))
    for suspect in (demo.scene / "train", *(leak.run(Model.open(twin), tmp_path).path for leak in leaks)):
        report = iwnerf_ns.extract(suspect, demo.key_file)
        assert len(report.radiance.views) >= 3
        assert not report.proven
        assert report.log10_p > -6


@pytest.mark.parametrize("size", [(200, 200, 3), (3, 2, 3)])
def test_no_pose_is_not_the_same_as_unmarked(demo, tmp_path, size):
    Image.fromarray(np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)).save(tmp_path / "other.png")
    report = iwnerf_ns.extract(tmp_path / "other.png", demo.key_file)
    assert (report.proven, report.radiance) == (False, None)
    assert "No camera pose was found" in report.notes[0]


def test_pictures_need_a_record(demo, tmp_path):
    with pytest.raises(iwnerf_ns.InputError, match="record"):
        iwnerf_ns.extract(demo.scene / "test" / "0.png", shutil.copy(demo.key_file, tmp_path))


def test_a_recovered_camera_is_right_to_a_fraction_of_a_pixel(demo, model):
    shot = model.shot(orbit_view(1.0, 0.33, 160))
    (located,) = Locator(find_records([demo.key])[demo.key.id].readable[0]).locate_all([Picture("a", shot.pixels)])
    errors = np.linalg.norm(located.suspect.points() - shot.points(), axis=-1)[shot.opaque]
    assert np.median(errors) < 0.25 * 4 / shot.view.fx


def test_adjust_finds_a_known_camera():
    truth, generator = orbit_view(1.0, 0.3, 400), np.random.default_rng(0)
    pixels = generator.uniform(0, 400, (200, 2))
    points = truth.matrix[:, 3] + truth.directions(pixels) * generator.uniform(3, 5, (200, 1))
    found = adjust(orbit_view(1.03, 0.28, 400), pixels, points)
    np.testing.assert_allclose(found.directions(pixels), truth.directions(pixels), atol=1e-3)
