"""3D files. Those in data/splats were written from source.ply by PlayCanvas's splat-transform 2.7.1."""

import gzip
import io
import json
import struct
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from gsplat.cuda import _torch_impl as gsplat
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from plyfile import PlyData
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from iwnerf_ns.demo.scene import BALLS, orbit_view
from iwnerf_ns.errors import InputError
from iwnerf_ns.geometry.similarity import MIRROR, Similarity, fit, fit_among_outliers
from iwnerf_ns.intake.companions import Companions
from iwnerf_ns.points import harmonics
from iwnerf_ns.points.formats import sog
from iwnerf_ns.points.formats.files import CODECS, SplatFile, read_points
from iwnerf_ns.points.formats.kinds import find_file, format_of
from iwnerf_ns.points.scene import SplatScene

import synthetic

DATA = Path(__file__).parent / "data/splats"
THEIRS = {"a.compressed.ply": "compressed-ply", "v3.spz": "spz", "v4.spz": "spz", "a.sog": "sog", "source.ply": "ply"}


def read(path):
    return read_points(path, format_of(path, path.name), Companions.beside(path))


def covariances(gaussians):
    axes = Rotation.from_quat(gaussians.rotations).as_matrix() * gaussians.scales[:, None]
    return axes @ axes.swapaxes(1, 2)


def assert_alike(found, source):
    source = source[KDTree(source.places).query(found.places)[1]]
    np.testing.assert_allclose(found.places, source.places, atol=2e-3)
    np.testing.assert_allclose(found.colors.clip(0, 1), source.colors.clip(0, 1), atol=0.012)
    np.testing.assert_allclose(found.opacities, source.opacities, atol=0.005)
    errors = np.abs(covariances(found) - covariances(source)).max((1, 2))
    assert (errors < 0.1 * source.scales.max(1) ** 2).all()
    if found.harmonics.size:
        assert np.corrcoef(found.harmonics.ravel(), source.harmonics.ravel())[0, 1] > 0.85


@pytest.mark.parametrize("name", THEIRS)
def test_another_tools_files_are_known_by_content_and_read_as_their_source(name, tmp_path):
    (path := tmp_path / "unnamed").write_bytes((DATA / name).read_bytes())
    assert format_of(path) == THEIRS[name] and read(path).harmonics.shape == (300, 3, 3)
    assert_alike(read(path), synthetic.splat(300))


def test_a_splat_is_turned_as_another_tool_turns_it():
    source, theirs = read(DATA / "source.ply"), read(DATA / "turned.ply")
    ours = source.moved(fit(source.places, theirs.places, mirrored=False))
    np.testing.assert_allclose(ours.harmonics, theirs.harmonics, atol=1e-4)
    np.testing.assert_allclose(covariances(ours), covariances(theirs), atol=1e-5)


@given(st.sampled_from(list(CODECS)), st.integers(20, 600), st.sampled_from(harmonics.COUNTS))
def test_what_is_written_is_read_back(tmp_path_factory, kind, count, coefficients):
    source = synthetic.splat(count, coefficients)
    path = SplatFile.of(source, kind).write(tmp_path_factory.mktemp("written"), "a.splat")
    assert find_file(path.parent) == (path, kind)
    assert_alike(read(path), source)


def as_text_ply(data, **options):
    PlyData(PlyData.read(io.BytesIO(data)).elements, comments=["kept"], **options).write(buffer := io.BytesIO())
    return buffer.getvalue()


def as_sog_version_1(data):
    files = sog.unbundle(data)
    meta = json.loads(files["meta.json"])
    del meta["version"], meta["shN"]
    meta["means"]["shape"] = [meta.pop("count"), 3]
    for part, (low, high) in {"scales": (-4, -1), "sh0": (-2, 2)}.items():
        meta[part] = {"files": meta[part]["files"], "mins": [low] * 4, "maxs": [high] * 4}
    return sog.bundle(files | {"meta.json": json.dumps(meta).encode()})


def as_spz_version_2(data):
    raw = gzip.decompress(data)
    return gzip.compress(raw[:4] + b"\2" + raw[5 : 16 + 300 * 19] + raw[16 + 300 * 20 :])


MASTERS = {name: SplatFile(kind, (DATA / name).read_bytes()) for name, kind in THEIRS.items()}
MASTERS |= {
    "splat": SplatFile.of(synthetic.splat(300), "splat"),
    "text": SplatFile("ply", as_text_ply(MASTERS["source.ply"].data, text=True)),
    "big-endian": SplatFile("ply", as_text_ply(MASTERS["source.ply"].data, byte_order=">")),
    "sog 1": SplatFile("sog", as_sog_version_1(MASTERS["a.sog"].data)),
    "spz 2": SplatFile("spz", as_spz_version_2(MASTERS["v3.spz"].data)),
}


@pytest.mark.parametrize("name", MASTERS)
def test_recolouring_changes_base_colours_and_nothing_else(name):
    before = MASTERS[name].gaussians()
    wanted = np.random.default_rng(0).permutation(before.colors.clip(0, 1))
    copy = MASTERS[name].recolored(wanted)
    after = copy.gaussians()
    np.testing.assert_allclose(after.colors, wanted, atol=0.01)
    for field in fields(before):
        if field.name != "colors":
            np.testing.assert_array_equal(getattr(after, field.name), getattr(before, field.name))
    assert name == "splat" or copy.data[:2] == MASTERS[name].data[:2]


@given(st.sampled_from([name for name in MASTERS if name != "splat"]), st.floats(0.05, 0.9))
def test_a_file_that_is_cut_short_gets_one_line(name, share):
    with pytest.raises(InputError, match=r"^a is not a readable splat: "):
        replace(MASTERS[name], data=MASTERS[name].data[: int(share * len(MASTERS[name].data))], source="a").gaussians()


@pytest.mark.parametrize(("count", "words"), [(40_000_000, "cut short|hold|sizes"), (2**32 - 1, "limit|cut short")])
def test_a_header_that_claims_too_much_is_refused(count, words):
    files, spz = sog.unbundle(MASTERS["a.sog"].data), gzip.decompress(MASTERS["v3.spz"].data)
    meta = json.dumps(json.loads(files["meta.json"]) | {"count": count}).encode()
    for kind, data in (
        ("ply", MASTERS["source.ply"].data.replace(b"vertex 300", b"vertex %d" % count)),
        ("spz", gzip.compress(spz[:8] + struct.pack("<I", count) + spz[12:])),
        ("spz", MASTERS["v4.spz"].data[:8] + struct.pack("<I", count) + MASTERS["v4.spz"].data[12:]),
        ("sog", sog.bundle(files | {"meta.json": meta})),
    ):
        with pytest.raises(InputError, match=words):
            SplatFile(kind, data).gaussians()


def test_other_files_are_not_taken_for_3d_files(tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in ("meta.json", "a.webp", "leak.png"):
            archive.writestr(name, "")
    noise = np.random.default_rng(0).bytes(6400)
    for data in (b"", noise, bytes(6400), b"glTF/" + bytes(600), b"ply wood", b'{"means": 1}', buffer.getvalue()):
        (tmp_path / "a").write_bytes(data)
        assert format_of(tmp_path / "a") is None


def textured_square(folder, texture_name):
    """Its red rises with x, and its green with y."""
    x, y = np.meshgrid(np.arange(64), np.arange(64)[::-1])
    (folder / "Textures").mkdir()
    Image.fromarray(np.dstack([4 * x + 2, 4 * y + 2, 0 * x]).astype(np.uint8)).save(folder / "Textures/my skin.png")
    (folder / "a.mtl").write_text(f"newmtl m\r\nmap_Kd {texture_name}\r\n")
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    lines = ["mtllib a.mtl", "usemtl m", *(f"v {x} {y} 0\r\nvt {x} {y}" for x, y in corners), "f 1/1 2/2 3/3 4/4"]
    (folder / "a.obj").write_text("\r\n".join(lines), "utf-8-sig")
    return folder / "a.obj"


@pytest.mark.parametrize("texture_name", ["Textures/my skin.png", "textures\\My Skin.PNG", "./Textures/my%20skin.png"])
def test_a_texture_is_found_however_it_is_named_and_lies_the_right_way_up(texture_name, tmp_path):
    texels = read(textured_square(tmp_path, texture_name))
    np.testing.assert_allclose(texels.colors[:, :2], texels.places[:, :2], atol=0.005)
    assert len(texels) >= 64 * 64


def test_a_glb_is_read_where_its_nodes_put_it(tmp_path):
    scene = trimesh.Scene()
    mesh = trimesh.load(textured_square(tmp_path, "Textures/my skin.png"))
    scene.add_geometry(mesh, transform=trimesh.transformations.translation_matrix([5, 0, 0]))
    scene.export(tmp_path / "a.glb")
    texels = read(tmp_path / "a.glb")
    np.testing.assert_allclose(texels.colors[:, :2], texels.places[:, :2] - (5, 0), atol=0.005)
    (tmp_path / "a.glb").write_bytes((tmp_path / "a.glb").read_bytes()[:-40])
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path / "a.glb")


@pytest.mark.parametrize("suffix", ["ply", "obj", "glb"])
def test_vertex_colours_are_read(suffix, tmp_path):
    mesh = trimesh.creation.icosphere(2)
    mesh.visual.vertex_colors = np.rint(127.5 * (mesh.vertices + 1)).astype(np.uint8)
    mesh.export(tmp_path / f"a.{suffix}")
    cloud = read(tmp_path / f"a.{suffix}")
    np.testing.assert_allclose(cloud.colors, (cloud.places + 1) / 2, atol=0.005)


def test_a_mesh_never_reaches_a_file_outside_its_own_folder(tmp_path):
    (folder := tmp_path / "download").mkdir()
    for name in ("../private.png", str(tmp_path / "private.png"), "link.png"):
        path = textured_square(folder, name)
        (folder / "Textures/my skin.png").replace(tmp_path / "private.png")
        (folder / "Textures").rmdir()
        (folder / "link.png").unlink(missing_ok=True)
        (folder / "link.png").symlink_to(tmp_path / "private.png")
        with pytest.raises(InputError, match=r"has no colours, since .*\.png, which it needs, is missing"):
            read(path)


def test_a_mesh_named_alone_reaches_a_texture_of_any_name_and_no_other_file(tmp_path):
    path = textured_square(tmp_path, "skin.tex")
    (tmp_path / "Textures/my skin.png").replace(tmp_path / "skin.tex")
    assert len(read(path).colors)
    (tmp_path / "skin.tex").write_text("the owner's notes")
    with pytest.raises(InputError, match=r"skin\.tex, which it needs, is missing"):
        read(path)


def test_a_texture_that_is_postscript_is_never_opened(tmp_path):
    path = textured_square(tmp_path, "Textures/my skin.png")
    glb = trimesh.load(path).export(file_type="glb")
    (tmp_path / "a.glb").write_bytes(glb.replace(b"\x89PNG", b"%!PS"))
    (tmp_path / "Textures/my skin.png").write_bytes(b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n")
    for suspect in (path, tmp_path / "a.glb"):
        with pytest.raises(InputError, match="PostScript"):
            read(suspect)


def render_with_gsplat(gaussians, view):
    """gsplat's own PyTorch projection and harmonics, composited by brute force."""
    places, scales, turns = map(torch.tensor, (gaussians.places, gaussians.scales, gaussians.rotations))
    pose = torch.eye(4)
    pose[:3] = torch.tensor(view.matrix * (1, -1, -1, 1))
    lens = torch.tensor([[view.fx, 0, view.cx], [0, view.fy, view.cy], [0, 0, 1]])
    covariance = gsplat._quat_scale_to_covar_preci(turns[:, [3, 0, 1, 2]], scales, compute_preci=False)[0]
    cameras = pose.inverse()[None], lens[None], view.width, view.height
    _, centres, depths, conics, compensation = (
        each[0] for each in gsplat._fully_fused_projection(places, covariance, *cameras, calc_compensations=True)
    )
    coefficients = np.dstack([harmonics.from_color(gaussians.colors), gaussians.harmonics]).swapaxes(1, 2)
    colors = (gsplat._spherical_harmonics(3, places - pose[:3, 3], torch.tensor(coefficients)) + 0.5).clamp(min=0)
    dx, dy = (torch.tensor(view.pixel_grid()).float()[..., None, :] - centres).unbind(-1)
    falloff = torch.exp(-0.5 * (conics[:, 0] * dx**2 + conics[:, 2] * dy**2) - conics[:, 1] * dx * dy)
    alphas = (torch.tensor(gaussians.opacities) * compensation * falloff)[..., order := depths.argsort()]
    alphas = alphas.clamp(max=0.999) * (alphas > 1 / 255)
    light = torch.nn.functional.pad(1 - alphas, (1, 0), value=1).cumprod(-1)
    return ((alphas * light[..., :-1]) @ colors[order] + light[..., -1:]).clamp(0, 1).numpy()


def test_the_rasteriser_agrees_with_gsplat():
    gaussians, view = synthetic.splat(700, 15), orbit_view(1.0, 0.4, 64).cropped(5, 0, 59, 50)
    shot = SplatScene(gaussians).shoot(view)
    np.testing.assert_allclose(shot.colors, render_with_gsplat(gaussians, view), atol=0.004)
    heights = np.min([np.linalg.norm(shot.points()[shot.opaque] - centre, axis=1) - r for centre, r, _ in BALLS], 0)
    assert shot.colors.std() > 0.1 and np.median(np.abs(heights)) < np.median(gaussians.scales)


@given(st.integers(0, 1000), st.booleans(), st.floats(1e-3, 1e3))
def test_a_moved_splat_looks_the_same_and_its_frame_is_found_among_wrong_matches(seed, mirrored, scale):
    turn = Rotation.random(random_state=seed).as_matrix() @ (MIRROR if mirrored else np.eye(3))
    similarity = Similarity(turn, scale, scale * np.array([4e5, -5e6, 300]))
    gaussians, view = synthetic.splat(200, 15), orbit_view(1.0, 0.4, 32)
    moved = gaussians.moved(similarity)
    found = SplatScene(moved).shoot(similarity.view(view))
    np.testing.assert_allclose(found.colors, SplatScene(gaussians).shoot(view).colors, atol=0.01)
    matches = np.vstack([gaussians.places[:120], gaussians.places[:80]])
    guess = fit_among_outliers(moved.places, matches, 0.01)[0]
    np.testing.assert_allclose(guess(moved.places), gaussians.places, atol=1e-3)
