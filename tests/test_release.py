import json
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup
from PIL import Image
from scipy.spatial import KDTree

import iwnerf_ns
from iwnerf_ns.cli.release import main
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint
from iwnerf_ns.geometry.camera import spread_out
from iwnerf_ns.marks.key import Key

from support import ns_train, refusal

FORMAT1 = Path(__file__).parent / "data" / "format1"


@pytest.fixture
def moved(demo, tmp_path, monkeypatch):
    """The release as a client has it: elsewhere, renamed, and browsed on a Mac."""
    folder = shutil.copytree(demo.release, tmp_path / "our scene")
    (folder / "nerfstudio_models" / ".DS_Store").write_bytes(b"\0")
    monkeypatch.chdir(tmp_path)
    return folder / "config.yml"


@pytest.fixture(params=["object", "forward", "unbounded", "framed"])
def any_release(request, tmp_path):
    """A release of each kind of space, in a folder with a space in its name."""
    source = (
        request.getfixturevalue("framed_release") if request.param == "framed" else FORMAT1 / request.param / "release"
    )
    return shutil.copytree(source, tmp_path / "our scene") / "config.yml"


def test_config_files_name_no_systems_own_path_class(demo):
    for folder, classes in ((demo.run, {"pathlib.Path"}), (demo.release, set())):
        assert set(re.findall(r"pathlib[\w.]*", (folder / "config.yml").read_text("ascii"))) == classes


def test_a_release_holds_weights_and_cameras_only(demo):
    files = [path for path in demo.release.rglob("*") if path.is_file()]
    assert {path.name for path in files} == {"config.yml", "README.txt", "step-000000899.ckpt"}
    assert set(torch.load(require_checkpoint(demo.release))) == {"step", "pipeline", "iwnerf"}
    for path in files:
        assert not any(
            text.encode() in path.read_bytes() for text in (demo.folder.name, "owner.iwkey", "Demo", demo.key.id)
        )


def test_releasing_again_keeps_the_fingerprint(demo, tmp_path, capsys):
    main([str(demo.run), "--key", str(demo.key_file), "--output-dir", str(tmp_path / "again")])
    key = iwnerf_ns.extract(tmp_path / "again", demo.key_file).key
    assert f"Fingerprint: {key.fingerprint}" in (printed := capsys.readouterr().out)
    assert key.released in printed
    assert len(list(demo.folder.glob("*.iwrecord"))) == 1


def test_release_refuses_rather_than_hand_out_what_cannot_be_proven(demo, twin, small_scene, tmp_path, capsys):
    brief = ns_train(data=small_scene, output_dir=tmp_path, watermark_text="A", key=tmp_path / "brief.iwkey")
    saved = Checkpoint.read(require_checkpoint(brief))
    faint = replace(saved, training=replace(saved.training, fit=None)).save(tmp_path / "faint")
    cases = [
        (demo.run, demo.wrong_key(tmp_path), tmp_path / "out", "is not the key"),
        (twin, demo.key_file, tmp_path / "out", "not its key"),
        (brief, tmp_path / "brief.iwkey", tmp_path / "out", "6 steps are too few"),
        (faint, tmp_path / "brief.iwkey", tmp_path / "out", "colour mark"),
        (demo.run, demo.key_file, demo.scene, "already exists"),
    ]
    for model, key, out, cause in cases:
        with refusal(capsys, cause):
            main([str(model), "--key", str(key), "--output-dir", str(out)])
    assert not list(tmp_path.glob("*out")) + list(tmp_path.glob("brief*.iwcopies"))


def test_the_fingerprint_covers_the_key_and_the_geometry(demo, tmp_path, capsys):
    original, record = (
        iwnerf_ns.extract(demo.release, demo.key_file).key.fingerprint,
        next(demo.folder.glob("*.iwrecord")),
    )
    Key(replace(demo.key.data, label="relabelled")).save(tmp_path / "k.iwkey")
    with zipfile.ZipFile(record) as source, zipfile.ZipFile(tmp_path / record.name, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name) + b"\0" * (name == "model.ckpt"))
    assert iwnerf_ns.extract(demo.release, tmp_path / "k.iwkey", radiance=False).key.fingerprint not in (original, None)
    assert iwnerf_ns.extract(demo.scene / "test" / "0.png", tmp_path / "k.iwkey").outcome == "not-tested"
    assert "fingerprint covers" in capsys.readouterr().err


def test_a_copied_run_loads_its_own_checkpoint(demo, twin, tmp_path):
    copy = shutil.copytree(demo.run, tmp_path / "copy")
    shutil.copy(require_checkpoint(twin), require_checkpoint(copy))
    _, pipeline, path, _ = eval_setup(copy / "config.yml")
    assert path.is_relative_to(copy)
    assert not np.array_equal(pipeline.model.scene.mlp.weights["layer1"].detach().cpu(), demo.saved.mlp["layer1"])


def test_ns_eval_scores_a_run_and_refuses_a_release(demo, moved, tmp_path, capsys):
    from nerfstudio.scripts.eval import ComputePSNR

    ComputePSNR(demo.run / "config.yml", tmp_path / "scores.json").main()
    results = json.loads((tmp_path / "scores.json").read_text())["results"]
    assert results["psnr"] > 30
    assert {"ssim", "lpips"} <= results.keys()
    with refusal(capsys, "photos are not here"):
        ComputePSNR(moved, tmp_path / "none.json").main()


def test_ns_render_opens_a_moved_release(demo, moved, tmp_path):
    from nerfstudio.scripts.render import DatasetRender, RenderInterpolated

    from iwnerf_ns.capture.pictures import flatten, read_picture
    from iwnerf_ns.evidence.watermark import psnr

    DatasetRender(moved, output_path=tmp_path / "views", rendered_output_names=["rgb"], image_format="png").main()
    render = np.asarray(Image.open(tmp_path / "views/test/rgb/00001.png"))
    assert psnr(render, flatten(read_picture(demo.scene / "test/1.png"))) > 30

    RenderInterpolated(
        moved,
        output_path=tmp_path / "leak" / "flight.mp4",
        interpolation_steps=1,
        downscale_factor=0.5,
    ).main()
    assert iwnerf_ns.extract(tmp_path / "leak" / "flight.mp4", demo.key_file).proven
    assert not iwnerf_ns.extract(tmp_path / "leak", demo.wrong_key(tmp_path)).proven


def test_ns_export_opens_a_moved_release(moved, tmp_path):
    import open3d
    from nerfstudio.scripts.exporter import ExportPointCloud

    from iwnerf_ns.demo.scene import BALLS

    ExportPointCloud(moved, tmp_path / "cloud", num_points=3000, num_rays_per_batch=4096).main()
    cloud = open3d.io.read_point_cloud(str(tmp_path / "cloud" / "point_cloud.ply"))
    offsets = np.array([np.asarray(cloud.points) - centre for centre, _, _ in BALLS])
    gaps = np.abs(np.linalg.norm(offsets, axis=-1) - [[radius] for _, radius, _ in BALLS])
    assert np.median(gaps.min(0)) < 0.03
    outwards = offsets[gaps.argmin(0), np.arange(offsets.shape[1])]
    assert np.median((np.asarray(cloud.normals) * outwards).sum(1) / np.linalg.norm(outwards, axis=1)) > 0.5


def test_a_mesh_is_textured_with_the_scenes_colours(any_release, tmp_path):
    import trimesh
    from nerfstudio.scripts.exporter import ExportTSDFMesh

    ExportTSDFMesh(any_release, tmp_path, resolution=64, num_pixels_per_side=256, target_num_faces=3000).main()
    mesh, saved = trimesh.load(tmp_path / "mesh.obj", force="mesh"), Checkpoint.read(require_checkpoint(any_release))
    colors = trimesh.visual.uv_to_color(mesh.visual.uv[mesh.faces].mean(1), mesh.visual.material.image)[:, :3]
    assert (colors.max(1) < 10).mean() < 0.02
    # The exporter also walls off what no camera saw, so only faces on a visible surface are compared.
    shot = saved.scene().shoot(spread_out(saved.header.views, 1)[0])
    gaps, nearest = KDTree(shot.points()[shot.opaque]).query(mesh.triangles_center)
    errors = np.abs(colors.astype(int) - shot.pixels[shot.opaque][nearest])[gaps < 0.012]
    assert len(errors) > 30 and np.median(errors) < 15


def test_cameras_and_every_output_can_be_written(any_release, tmp_path):
    import av
    from nerfstudio.scripts.exporter import ExportCameraPoses
    from nerfstudio.scripts.render import RenderInterpolated

    header = Checkpoint.read(require_checkpoint(any_release)).header
    ExportCameraPoses(any_release, tmp_path).main()
    frames = json.loads((tmp_path / "transforms_train.json").read_text())
    np.testing.assert_allclose([f["transform"] for f in frames], [view.matrix for view in header.views], atol=1e-5)

    names = ["rgb", "accumulation", "depth", "expected_depth", "normals"]
    RenderInterpolated(any_release, tmp_path / "a.mp4", rendered_output_names=names, interpolation_steps=2).main()
    with av.open(str(tmp_path / "a.mp4")) as video:
        frame, view = next(video.decode(video=0)), header.test[0].view
    assert (frame.width, frame.height, frame.format.name) == (5 * view.width, view.height, "yuv420p")
    rgb, _, depth, expected_depth, normals = np.hsplit(frame.to_ndarray(format="rgb24"), 5)
    assert min(picture.std((0, 1)).max() for picture in (rgb, depth, expected_depth, normals)) > 15


def test_a_camera_path_is_rendered_from_a_moved_release(demo, moved, tmp_path):
    from nerfstudio.scripts.render import RenderCameraPath

    view = demo.saved.header.test[0].view
    camera = {"camera_to_world": [*view.pose, 0, 0, 0, 1], "fov": np.degrees(2 * np.arctan(view.cy / view.fy))}
    path = {"render_height": view.height, "render_width": view.width, "seconds": 1, "camera_path": [camera] * 2}
    (tmp_path / "path.json").write_text(json.dumps(path))
    options = {"camera_path_filename": tmp_path / "path.json", "output_format": "images", "image_format": "png"}
    RenderCameraPath(moved, tmp_path / "flight", **options).main()
    frame = np.array(Image.open(tmp_path / "flight/00001.png"))
    assert np.abs(frame.astype(int) - demo.saved.scene().shoot(view).pixels).mean() < 1


def test_depth_is_not_swamped_by_rays_that_miss(demo):
    _, pipeline, _, _ = eval_setup(demo.release / "config.yml")
    camera = pipeline.datamanager.eval_dataset.cameras[:1]
    outputs = pipeline.model.get_outputs_for_camera(replace(camera, fx=camera.fx / 8, fy=camera.fy / 8))
    assert (outputs["accumulation"] == 0).float().mean() > 0.9
    assert 2.5 < outputs["depth"].min() < 4 < outputs["depth"].max() < 7
