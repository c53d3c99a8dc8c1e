"""Proof from what `ns-export` writes."""

import shutil
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
import trimesh
from conftest import made_once
from nerfstudio.scripts.exporter import ExportPointCloud, ExportTSDFMesh

import iwnerf_ns
from iwnerf_ns.attacks.plan import Plan
from iwnerf_ns.attacks.stolen import Asset
from iwnerf_ns.geometry.similarity import Similarity
from iwnerf_ns.locate import sightlines
from iwnerf_ns.locate.sightlines import Alignment, Rays
from iwnerf_ns.points.cloud import Cloud, Texels

from support import named, wrong_key

ELSEWHERE = trimesh.transformations.compose_matrix([-40, 40, 40], angles=(1.0, 0.5, -0.7), translate=(5, -200, 9))


def exported_cloud(model, folder):
    torch.manual_seed(0)
    ExportPointCloud(model / "config.yml", folder, num_points=80_000, remove_outliers=False).main()
    return folder / "point_cloud.ply"


def test_a_cloud_is_proven_as_written_and_as_a_moved_splat_and_a_twins_is_not(studio, twin, tmp_path):
    cloud = exported_cloud(studio.copies["Client B"], tmp_path / "copy")
    assert named(iwnerf_ns.extract(cloud, studio.keys)) == ["Client B"]
    assert iwnerf_ns.extract(cloud, wrong_key(studio.key_file, tmp_path)).outcome == "not-found"
    (chain,) = Plan.parse({"attacks": [[{"thin": {"keep": 0.7}}, "recolor", "move", "convert"]]}).chains
    assert named(iwnerf_ns.extract(chain.run(Asset.open(cloud), tmp_path).write(tmp_path), studio.keys)) == ["Client B"]
    assert iwnerf_ns.extract(exported_cloud(twin, tmp_path / "twin"), studio.keys).outcome == "not-found"


@pytest.mark.parametrize(("kind", "tried"), [(Texels, 2), (Cloud, 1)])
def test_a_texture_that_fits_only_whole_rays_gets_its_further_guesses(kind, tried):
    """The first two are from half of a Poisson mesh of fox: a wrong place, and the right one."""
    results = [(Rays(None, 0.003), 0.34), (Rays(0.035), 0.03), (Rays(0.035), 0.02)]
    alignments = [Alignment(Similarity(), *each) for each in results]
    with mock.patch.object(sightlines, "_align", side_effect=alignments):
        best = sightlines.best_alignment(None, [], [(Similarity(), mock.Mock(spec=kind))] * 3)
    assert best is alignments[tried - 1]


def exported_mesh(model, folder):
    ExportTSDFMesh(model / "config.yml", folder, resolution=64, unwrap_method="custom", target_num_faces=6000).main()
    (folder / "tsdf_mesh.ply").unlink()
    return folder / "mesh.obj"


@pytest.fixture(scope="module")
def mesh(demo, tmp_path_factory):
    return made_once("mesh", tmp_path_factory, partial(exported_mesh, demo.release)) / "mesh.obj"


def test_an_unmarked_twins_mesh_is_tested_and_not_proven(demo, twin, tmp_path):
    report = iwnerf_ns.extract(exported_mesh(twin, tmp_path), demo.key_file)
    assert report.outcome == "not-found" and abs(report.radiance.z) < 5


def test_a_mesh_is_proven_with_its_texture_in_a_zip_and_as_a_mirrored_glb(demo, mesh, tmp_path):
    report = iwnerf_ns.extract(shutil.make_archive(tmp_path / "mesh", "zip", mesh.parent), demo.key_file)
    assert named(report) == ["Demo"] and all(file.tested for file in report.examined if file.kind != "archive")
    trimesh.load(mesh, process=False).apply_transform(ELSEWHERE).export(tmp_path / "leak.glb")
    assert named(iwnerf_ns.extract(tmp_path / "leak.glb", demo.key_file)) == ["Demo"]


def test_a_mesh_that_is_named_alone_lists_the_files_that_it_needs(demo, mesh, tmp_path):
    report = iwnerf_ns.extract(mesh, demo.wrong_key(tmp_path))
    assert report.outcome == "not-found" and np.isfinite(report.radiance.z)
    assert [file.path for file in report.examined if file.sha256] == ["material_0.mtl", "material_0.png", "mesh.obj"]


def test_a_mesh_cannot_get_a_file_that_lies_beside_it_into_the_report(demo, tmp_path):
    ball = trimesh.creation.icosphere(1)
    ball.visual.vertex_colors = np.random.default_rng(0).integers(256, size=(len(ball.vertices), 3))
    (tmp_path / "ball.obj").write_text("mtllib notes.txt\n" + ball.export(file_type="obj"))
    (tmp_path / "notes.txt").write_text("private")
    assert [file.path for file in iwnerf_ns.extract(tmp_path / "ball.obj", demo.key_file).examined] == ["ball.obj"]
