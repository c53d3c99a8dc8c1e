"""The colour test from end to end: on retrained models, on pictures, and on what is innocent."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import iwnerf_ns
from iwnerf_ns.attacks import ATTACKS
from iwnerf_ns.attacks.reposts import REPOSTS
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.check.colors import _adds_nothing, is_settled
from iwnerf_ns.check.readers import open_record
from iwnerf_ns.demo.scene import orbit_view
from iwnerf_ns.field.checkpoint import PANORAMA, StoredCamera
from iwnerf_ns.format1.whitening import solve, whiten
from iwnerf_ns.locate.features import STILL, Features, root_sift
from iwnerf_ns.locate.poses import Projection, adjust
from iwnerf_ns.locate.search import Index, Matches, Region
from iwnerf_ns.locate.sightings import Picture, Sighting, locate, sightings
from iwnerf_ns.marks.record import find_records
from iwnerf_ns.report import words

from support import copy_keys, named


@pytest.fixture(scope="module")
def model(demo):
    return Model.open(demo.run)


@pytest.fixture(scope="module")
def master(demo):
    """The hardest control: all that the copy is, but its pattern."""
    return Model(find_records([demo.key])[demo.key.id].readable[0].model())


def verdicts(demo, suspect, tmp_path):
    """The right key's report, after making sure that a wrong key is tested and fails."""
    wrong = iwnerf_ns.extract(suspect, demo.wrong_key(tmp_path))
    assert not wrong.proven
    assert abs(wrong.radiance.z) < 5
    return iwnerf_ns.extract(suspect, demo.key_file, tmp_path / "report")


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


@pytest.mark.parametrize(
    ("chances", "settled"),
    [((-200, 0), True), ((-200, -8), False), ((-200, -40), True), ((-25, 0), False), ((0, 0), False)],
)
def test_a_check_stops_at_its_first_views_only_if_they_leave_no_doubt(chances, settled):
    assert is_settled(list(chances)) == settled


def test_a_new_mlp_is_proven_from_its_colours_whatever_its_header_says(demo, model, tmp_path):
    refitted = ATTACKS["refit-mlp"](steps=200, views=12).run(model, tmp_path)
    blinded = ATTACKS["edit-cameras"]().run(refitted, tmp_path).saved
    elsewhere = replace(blinded.header, space=replace(blinded.header.space, corner=(40.0, 0.0, 0.0), size=0.5))
    report = verdicts(demo, replace(blinded, stored_header=elsewhere).save(tmp_path / "copy"), tmp_path)
    assert report.weights.log10_p > -6
    assert (report.proven, report.radiance.basis, named(report)) == (True, "unconditional", ["Demo"])
    page = (tmp_path / "report" / "report.html").read_text()
    assert "extracted watermark" not in page and "owner's scene" in page


def test_a_scene_retrained_in_another_frame_is_proven_with_its_own_cameras_or_none(demo, model, tmp_path):
    moved = ATTACKS["transform"](steps=400, views=20).run(model, tmp_path)
    report = verdicts(demo, moved.write(tmp_path / "copy"), tmp_path)
    assert (report.proven, named(report)) == (True, ["Demo"])
    assert "unconditional" in " ".join(words.explanation(report))
    blinded = ATTACKS["edit-cameras"]().run(moved, tmp_path).write(tmp_path / "blinded")
    assert named(iwnerf_ns.extract(blinded, demo.key_file)) == ["Demo"]


@pytest.mark.parametrize(
    "attack",
    [
        ATTACKS["screenshot"](resize=2.5),
        ATTACKS["screenshot"](bend=1),
        ATTACKS["screenshot"](lens="fisheye"),
        ATTACKS["screenshot"](lens="panorama"),
        ATTACKS["images"](posed=True, grade=0.5, crop=0.8),
        ATTACKS["images"](smooth_chroma=3),
        ATTACKS["images"](resize=2, jpeg=85),
    ],
    ids=["screenshot", "bent", "fisheye", "panorama", "posed", "smoothed", "jpeg"],
)
def test_pictures_are_proven(demo, model, master, attack, tmp_path):
    for folder in ("leak", "control"):
        (tmp_path / folder).mkdir()
    assert iwnerf_ns.extract(attack.run(master, tmp_path / "control").path, demo.key_file).outcome == "not-found"
    report = iwnerf_ns.extract(attack.run(model, tmp_path / "leak").path, demo.key_file)
    assert (report.proven, report.weights, report.radiance.basis) == (True, None, "unconditional")
    assert named(report) == ["Demo"]


@pytest.mark.parametrize("repost", REPOSTS)
def test_one_render_is_proven_however_it_is_reposted(demo, model, master, repost, tmp_path):
    def check(source):
        pixels = REPOSTS[repost](source.shot(orbit_view(1.0, 0.33, 320)).pixels, np.random.default_rng(0))
        Image.fromarray(pixels).save(tmp_path / "leak.png")
        return iwnerf_ns.extract(tmp_path / "leak.png", demo.key_file)

    control, report = check(master), check(model)
    assert control.outcome == "not-found" and abs(control.radiance.z) < 5
    assert (report.proven, named(report)) == (True, ["Demo"])
    corners = np.array(report.found[0].outline)
    if repost == "collage":
        assert corners.min() > 0.5
    if repost == "bars":
        assert report.radiance.strength > 0.6 and 0.21 < corners[:, 0].min() < corners[:, 0].max() < 0.79


@pytest.mark.parametrize(
    ("matches", "mirrored", "is_tested"), [(90, True, True), (30, True, True), (20, True, False), (90, False, False)]
)
def test_a_located_place_is_tested_again_only_for_a_close_mirrored_rival(matches, mirrored, is_tested):
    def sighting(picture, count, mirrored):
        agreeing = Matches(np.full((count, 2), 5.0), np.zeros((count, 3)))
        return Sighting(picture, Region(agreeing, agreeing, orbit_view(0, 0, 10)), mirrored)

    picture, other = (Picture(np.zeros((10, 10, 3), np.uint8)) for _ in range(2))
    located = sighting(picture, 100, False), np.float32([(0, 0), (10, 0), (10, 10), (0, 10)])
    assert _adds_nothing(sighting(picture, matches, mirrored), *located) != is_tested
    assert not _adds_nothing(sighting(other, matches, mirrored), *located)


@pytest.mark.parametrize("name", ["a.iwkey", "z.iwkey"])
def test_pictures_find_their_key_wherever_it_is_in_the_keyring(demo, model, name, tmp_path):
    keys, leak = copy_keys(demo.folder, tmp_path / "keys"), ATTACKS["images"]().run(model, tmp_path).path / "images"
    demo.wrong_key(keys)
    (keys / "owner.iwkey").rename(keys / name)
    report = iwnerf_ns.extract(leak, keys)
    assert (report.proven, report.key.id, report.keys_tried, report.notes) == (True, demo.key.id, 2, [])


def test_averaging_with_another_model_halves_the_strength(demo, model, twin, tmp_path):
    (tmp_path / "leak").mkdir()
    mixed = verdicts(demo, ATTACKS["average"](other=twin, views=3).run(model, tmp_path / "leak").path, tmp_path)
    whole = iwnerf_ns.extract(ATTACKS["images"](views=3).run(model, tmp_path).path / "images", demo.key_file)
    assert 0.35 < mixed.radiance.strength / whole.radiance.strength < 0.7


def test_the_original_photos_and_an_unmarked_twin_are_located_but_not_proven(demo, twin, tmp_path):
    leaks = (ATTACKS["images"](views=2), ATTACKS["video"](seconds=1, fps=2, resize=2))
    for suspect in (demo.scene / "test", *(leak.run(Model.open(twin), tmp_path).path for leak in leaks)):
        report = iwnerf_ns.extract(suspect, demo.key_file)
        assert report.outcome == "not-found"
        assert report.log10_p > -6


@pytest.mark.parametrize("size", [(200, 200, 3), (3, 2, 3)])
def test_no_pose_is_not_the_same_as_unmarked(demo, tmp_path, size):
    Image.fromarray(np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)).save(tmp_path / "other.png")
    report = iwnerf_ns.extract(tmp_path / "other.png", demo.key_file)
    assert (report.outcome, report.radiance, report.examined[0].tested) == ("not-tested", None, False)
    assert words.headline(report).startswith("NOT TESTED")


def test_pictures_need_a_record(demo, tmp_path):
    with pytest.raises(iwnerf_ns.InputError, match="record"):
        iwnerf_ns.extract(demo.scene / "test" / "0.png", shutil.copy(demo.key_file, tmp_path))


def test_a_recovered_camera_is_right_to_a_fraction_of_a_pixel(demo, model):
    truth, reader = orbit_view(1.0, 0.33, 160), open_record(find_records([demo.key])[demo.key.id].readable[0])
    index = Index(reader.landmarks())
    overlay = locate(sightings(Picture(model.shot(truth).pixels), index)[0], reader.scene, reader.pixel, index)
    places = truth.project(overlay.shot.points()[overlay.matched])
    assert np.abs(np.array([places.min(0), places.max(0)]) - [overlay.outline.min(0), overlay.outline.max(0)]).max() < 3
    assert np.median(np.abs(overlay.colors - overlay.shot.colors)[overlay.matched]) < 2 / 255


@pytest.mark.parametrize(("backdrop", "surround"), [(1.0, 20), (0.0, 245)])
def test_the_backdrop_is_the_renders_own_and_not_the_pages(demo, model, backdrop, surround):
    reader = open_record(find_records([demo.key])[demo.key.id].readable[0])
    render = model.shot(orbit_view(2.8, 0.33, 240)).over(np.full(3, backdrop)).pixels[20:-20, 20:-20]
    page, index = np.pad(render, ((200, 200), (200, 200), (0, 0)), constant_values=surround), Index(reader.landmarks())
    shot = locate(sightings(Picture(page), index)[0], reader.scene, reader.pixel, index).shot
    assert np.median(shot.colors[shot.opacity < 0.01]) == pytest.approx(backdrop, abs=0.02)


@pytest.mark.parametrize(("zoom", "side"), [(1, 160), (2, 110)], ids=["as trained", "small and finer"])
def test_the_master_is_rendered_on_a_pictures_own_pixels_so_that_their_aliasing_cancels(demo, master, zoom, side):
    reader = open_record(find_records([demo.key])[demo.key.id].readable[0])
    view, index = master.test_cameras[0], Index(reader.landmarks())
    view = view.resized(zoom * view.width, zoom * view.height).central(side)
    sighting = Sighting(Picture(master.shot(view).pixels), None, view=view, is_exact=False)
    found = locate(sighting, reader.scene, reader.pixel, index)
    surfaces = found.shot.points()[found.matched]
    assert np.median(abs(view.project(surfaces) % 1 - 0.5)) < 0.1
    assert 255 * (found.colors - found.shot.colors)[found.matched].std() < 1.5


@given(st.floats(0.7, 1.4), st.floats(-0.1, 0.1))
def test_a_stretched_and_cropped_camera_has_a_pinhole_and_a_fisheye_has_none(stretch, shift):
    plain, generator = Projection.of(orbit_view(1.0, 0.3, 400)), np.random.default_rng(0)
    camera = replace(plain, focal=plain.focal * (stretch, 1), principal=plain.principal * (1 + shift))
    points = generator.uniform(-1.2, 1.2, (300, 3))

    def worst_error(camera):
        return abs(camera.pinhole(points).project(points) - camera.pixels(points)).max()

    assert worst_error(camera) < 1e-6
    assert worst_error(replace(camera, fisheye=1.0)) > 1


@given(st.floats(0.7, 1.4), st.floats(-0.1, 0.1), st.floats(0, 1))
def test_adjust_finds_a_stretched_and_skewed_fisheye(stretch, skew, fisheye):
    start, generator = Projection.of(orbit_view(1.03, 0.28, 400)), np.random.default_rng(0)
    truth = Projection.of(orbit_view(1.0, 0.3, 400))
    truth = replace(truth, focal=truth.focal * (stretch, 1), skew=skew, fisheye=fisheye)
    points = generator.uniform(-1.2, 1.2, (300, 3))
    matches = Matches(truth.pixels(points), points)
    assert np.median(adjust(adjust(start, matches, 10), matches, 0.3).errors(matches)) < 0.1


def test_a_picture_on_disk_is_unchanged_and_its_file_goes_with_it(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)
    picture = Picture(pixels)
    picture.move_to_disk(tmp_path)
    assert np.array_equal(picture.pixels, pixels) and picture.size == (60, 40) and len(list(tmp_path.iterdir())) == 1
    del picture
    assert not list(tmp_path.iterdir())


def test_mirrored_features_are_those_of_the_mirrored_picture():
    pixels = REPOSTS["collage"](np.zeros((150, 150, 3), np.uint8), np.random.default_rng(0))
    predicted, found = Features.of(pixels, STILL).mirrored(300), Features.of(pixels[:, ::-1].copy(), STILL)
    likeness = root_sift(predicted.descriptors) @ root_sift(found.descriptors).T
    assert np.median(np.linalg.norm(predicted.places - found.places[likeness.argmax(1)], axis=1)) < 0.5


def test_a_panoramas_pinhole_views_have_its_pixels_size():
    panorama = replace(orbit_view(0, 0.3, 400), fx=200, fy=200, width=400, height=200)
    faces = StoredCamera(panorama, model=PANORAMA).pinhole_views()
    assert len(faces) == 6 and faces[0].fx == pytest.approx(400 / (2 * np.pi))
    np.testing.assert_allclose(faces[0].matrix, panorama.matrix, atol=1e-9)
