"""A real capture is framed by its own depths, wherever it lies and whatever its unit."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from nerfstudio.cameras.camera_paths import get_spiral_path
from PIL import Image
from plyfile import PlyData, PlyElement
from scipy.spatial.transform import Rotation

from iwnerf_ns.demo.scene import BALLS, write_scene
from iwnerf_ns.field.architecture import BLENDER_SPACE
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint
from iwnerf_ns.field.framing import measure_depths, place_scene, scene_space, upright
from iwnerf_ns.field.warp import warp_for
from iwnerf_ns.plugin.data.parsers import AutoDataParserConfig

import synthetic
from support import ns_train

SURVEY_ORIGIN = (441547.502, 5121946.513, 345.087)


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captures")
    views = {"facing": synthetic.facing(12, 128), "orbit": synthetic.orbit(30, 128)}
    return {name: synthetic.write_capture(folder / name, each) for name, each in views.items()}


def relisted(source, folder, change, name="transforms.json", **settings):
    shutil.copytree(source, folder)
    listing = json.loads((folder / "transforms.json").read_text()) | settings
    (folder / "transforms.json").unlink()
    poses = change(np.array([frame["transform_matrix"] for frame in listing["frames"]]))
    for frame, pose in zip(listing["frames"], poses, strict=True):
        frame["transform_matrix"] = pose.tolist()
    (folder / name).write_text(json.dumps(listing))
    return folder


def moved(scale=1.0, shift=(0, 0, 0)):
    def change(poses):
        poses[:, :3, 3] = poses[:, :3, 3] * scale + shift
        return poses

    return change


def parse(folder):
    return AutoDataParserConfig(data=folder).setup().get_dataparser_outputs()


def nears(outputs):
    """In the capture's own unit."""
    poses = outputs.cameras.camera_to_worlds
    return warp_for(outputs.metadata["space"]).span(poses[..., 3], -poses[..., 2])[0][:, 0] / outputs.dataparser_scale


@pytest.mark.parametrize("kind", ["facing", "orbit"])
def test_rays_start_a_little_before_the_nearest_surface(kind, captures):
    outputs = parse(captures[kind])
    places = outputs.transform_poses_to_original_space(outputs.cameras.camera_to_worlds, "opengl")[..., 3].numpy()
    nearest = np.min([np.linalg.norm(places - centre, axis=1) - radius for centre, radius, _ in BALLS], 0)
    share = nears(outputs).numpy() / nearest
    assert share.min() > 0.4 and share.max() < 1
    assert not outputs.metadata["survey"].poses_are_rough


@pytest.mark.parametrize("change", [moved(shift=SURVEY_ORIGIN), moved(1000), moved(0.001)])
def test_origin_and_unit_make_no_difference(change, captures, tmp_path):
    clean, found = parse(captures["facing"]), parse(relisted(captures["facing"], tmp_path / "moved", change))
    np.testing.assert_allclose(found.cameras.camera_to_worlds, clean.cameras.camera_to_worlds, atol=1e-5)
    spaces = [outputs.metadata["space"].framing for outputs in (found, clean)]
    np.testing.assert_allclose(*([*each.centre, each.radius, each.depth] for each in spaces), atol=1e-5)


@pytest.mark.parametrize("kind", ["facing", "orbit"])
def test_nerfstudios_spiral_is_upright(kind, captures):
    first = AutoDataParserConfig(data=captures[kind]).setup().get_dataparser_outputs("test").cameras[:1]
    ups = get_spiral_path(first, radius=0.1).camera_to_worlds[..., 1]
    assert (ups @ first.camera_to_worlds[0, :, 1]).min() > 0.999


def test_a_surveyed_capture_keeps_its_exact_transform(captures, tmp_path):
    data = relisted(captures["facing"], tmp_path / "data", moved(shift=SURVEY_ORIGIN))
    run = ns_train(data=data, output_dir=tmp_path, unmarked=True)
    saved = json.loads((run / "dataparser_transforms.json").read_text())
    first = json.loads((data / "transforms.json").read_text())["frames"][0]["transform_matrix"]
    place = saved["scale"] * np.array(saved["transform"]) @ np.array(first)[:, 3]
    np.testing.assert_allclose(place, Checkpoint.read(require_checkpoint(run)).header.views[0].matrix[:, 3], atol=1e-5)


def test_a_real_capture_in_blenders_layout_is_not_put_in_a_box(captures, tmp_path):
    lens = {"camera_model": "OPENCV_FISHEYE", "aabb_scale": 32}
    for name, change in {"centred": moved(), "off": moved(shift=(3, 1, 0))}.items():
        outputs = parse(relisted(captures["orbit"], tmp_path / name, change, "transforms_train.json", **lens))
        assert (outputs.metadata["space"].kind, int(outputs.cameras.camera_type[0])) == ("framed", 2)


def test_an_object_keeps_its_frame_or_is_brought_into_the_box(tmp_path):
    clean = parse(folder := write_scene(tmp_path / "object", 96, 20))
    assert (clean.metadata["space"], clean.dataparser_scale) == (BLENDER_SPACE, 1)
    (folder / "transforms_test.json").unlink()
    (folder / "transforms_train.json").rename(folder / "transforms.json")
    found = parse(relisted(folder, tmp_path / "moved", moved(1000, SURVEY_ORIGIN), "transforms_train.json"))
    assert found.metadata["space"] == BLENDER_SPACE
    np.testing.assert_allclose(found.cameras.camera_to_worlds, clean.cameras.camera_to_worlds, atol=0.04)


def test_sparse_points_are_used_only_where_the_photos_bear_them_out(captures, tmp_path):
    found = parse(captures["facing"]).metadata["survey"].points
    for name, points in {"right": found, "wrong": found[:, [1, 0, 2]] * (1, 1, -1) + 2}.items():
        folder = relisted(captures["facing"], tmp_path / name, moved(), ply_file_path="points.ply")
        vertices = np.rec.fromarrays(points.T.astype("f4"), names="x,y,z")
        PlyData([PlyElement.describe(vertices, "vertex")]).write(folder / "points.ply")
        survey = parse(folder).metadata["survey"]
        assert (len(survey.points), len(survey.notes)) == ((2 * len(found), 0) if name == "right" else (len(found), 1))


def test_rough_poses_are_refined_and_exact_ones_are_not(captures, tmp_path):
    def shaken(poses):
        turns = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.01, (len(poses), 3)))
        poses[:, :3, :3] = turns.as_matrix() @ poses[:, :3, :3]
        return poses

    for name, change in {"exact": moved(), "rough": shaken}.items():
        run = ns_train(data=relisted(captures["facing"], tmp_path / name, change), output_dir=tmp_path, unmarked=True)
        tensors = Checkpoint.read(require_checkpoint(run)).tensors
        assert ("camera_optimizer.pose_adjustment" in tensors) == (name == "rough")


def test_a_stock_parser_is_framed_by_depths_too(captures, tmp_path):
    run = ns_train(extra=["nerfstudio-data", "--data", str(captures["facing"])], output_dir=tmp_path, unmarked=True)
    header = Checkpoint.read(require_checkpoint(run)).header
    assert 1.1 < min(station.near for station in header.space.framing.stations) / header.scale < 2.9


@pytest.mark.usefixtures("few_landmarks")
def test_a_forward_facing_capture_fits_and_the_run_says_so(captures, tmp_path, keyring, capsys):
    run = ns_train(data=captures["facing"], output_dir=tmp_path, watermark_text="A", **synthetic.BRIEF)
    printed, fit = capsys.readouterr(), Checkpoint.read(require_checkpoint(run)).training.fit
    assert (fit.psnr > 25, fit.problem, printed.err) == (True, None, "")
    assert len(printed.out.splitlines()) < 30
    for words in ("11 photos at 128 x 128", "Device:", "to go", f"{fit.psnr:.1f} dB PSNR", f"ns-iw-release {run}"):
        assert words in printed.out
    assert str(next(keyring.glob("*.iwkey"))) in printed.out
    assert Image.open(run / "held-out.png").size == (3 * 128, 128)


def test_shuffled_poses_are_named_at_the_start_at_the_end_and_at_release(captures, tmp_path, keyring, capsys):
    from iwnerf_ns.cli.release import main

    data = relisted(captures["facing"], tmp_path / "data", np.random.default_rng(0).permutation)
    run = ns_train(data=data, output_dir=tmp_path, watermark_text="A", radiance_strength=0, **synthetic.BRIEF)
    printed = capsys.readouterr()
    assert "poses do not belong to these photos" in printed.err
    assert "FAILED" in printed.out and "poses do not belong" in printed.out and "ns-iw-release" not in printed.out
    main([str(run), "--output-dir", str(tmp_path / "out")])
    assert "did not fit" in capsys.readouterr().err


def looking(places, facings, ups):
    back = -np.array(facings, float)
    right = np.cross(ups, back)
    return np.stack(np.broadcast_arrays(right, np.cross(back, right), back, places), -1)


def walk_through(generator):
    """A hall, and then a narrow passage."""
    along = generator.uniform(0, 60, 4000)
    half_width = np.where(along < 40, 6.0, 0.5)
    walls = np.column_stack(
        [half_width * generator.choice([-1, 1], 4000), along, generator.uniform(-1, 1, 4000) * half_width]
    )
    return looking(np.outer(np.linspace(0, 55, 200), [0, 1, 0]), [0, 1, 0], [0, 0, 1]), walls


def drone(generator):
    """Straight down, in rows flown both ways."""
    places = np.array([(x, y, 30.0) for x in range(0, 100, 10) for y in range(0, 100, 10)])
    ups = np.outer(np.where(places[:, 0] % 20, 1, -1), [0, 1, 0])
    return looking(places, [0, 0, -1], ups), generator.uniform((-20, -20, 0), (110, 110, 4), (4000, 3))


@given(st.sampled_from([walk_through, drone]), st.integers(0, 99))
def test_no_camera_is_clipped_and_none_starts_needlessly_near(scene, seed):
    poses, points = scene(np.random.default_rng(seed))
    depths = measure_depths(poses, np.full(len(poses), 0.7), points)
    placement = place_scene(depths, upright(poses, poses[0]))
    np.testing.assert_allclose(placement.rotation[2], [0, 0, 1], atol=1e-9)
    placed = torch.tensor(placement.poses(poses)).float()
    space = scene_space(placement.poses(poses), depths.placed(placement))
    near = warp_for(space).span(placed[..., 3], -placed[..., 2])[0][:, 0].numpy() / placement.scale
    assert (near <= 0.56 * depths.nearest).all()
    assert np.median(near / depths.nearest) > 0.47
    assert scene is drone or near[0] > 5 * near[-1]


@pytest.mark.parametrize(("points_in_front", "is_cleared"), [(2, False), (6, True)])
def test_a_small_thing_in_front_is_not_clipped_and_stray_points_are_passed_over(points_in_front, is_cleared):
    generator = np.random.default_rng(0)
    poses = np.array([view.matrix for view in synthetic.facing(12, 128)])
    eye, ahead = poses[..., 3].mean(0), -poses[..., 2].mean(0)
    wall = eye + 40 * ahead + generator.normal(size=(3000, 3))
    railing = eye + 12 * ahead + 0.1 * generator.normal(size=(points_in_front, 3))
    depths = measure_depths(poses, np.full(12, 0.7), np.vstack([wall, railing]))
    assert (max(station.near for station in scene_space(poses, depths).framing.stations) < 11) == is_cleared
