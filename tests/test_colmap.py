"""COLMAP's models, as text and as binary, with the names and lenses that people have."""

import struct

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from iwnerf_ns.capture import colmap
from iwnerf_ns.capture.layouts import read_capture
from iwnerf_ns.demo.scene import orbit_view
from iwnerf_ns.errors import InputError
from iwnerf_ns.plugin.data.parsers import AutoDataParserConfig
from iwnerf_ns.plugin.data.survey import local_directions

NAMES = ["room.png", "room (2).png", "room (3).png", "a b c 4.png", "café/5.png"]
POSES = [orbit_view(0.3 * index, 0.4, 48).matrix for index in range(len(NAMES))]
POINTS = [(1.0, 2.0, 3.0), (-4.0, 5.0, 6.0)]
PINHOLE = (1, [50.0, 51.0, 24.0, 16.0])


def write_model(root, folder="sparse/0", binary=False, names=NAMES, lens=PINHOLE):
    (model := root / folder).mkdir(parents=True)
    rows = []
    for name, pose in zip(names, POSES, strict=False):
        (root / "images" / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (48, 32)).save(root / "images" / name)
        theirs = colmap.Z_UP[:3, :3].T @ pose * (1, -1, -1, 1)
        x, y, z, w = Rotation.from_matrix(theirs[:, :3].T).as_quat()
        rows.append(((w, x, y, z, *(-theirs[:, :3].T @ theirs[:, 3])), name))
    kind, values = lens
    if binary:
        (model / "cameras.bin").write_bytes(struct.pack(f"<QIIQQ{len(values)}d", 1, 7, kind, 48, 32, *values))
        images = [struct.pack("<I7dI", 1, *p, 7) + n.encode() + struct.pack("<xQddq", 1, 1, 2, -1) for p, n in rows]
        (model / "images.bin").write_bytes(struct.pack("<Q", len(rows)) + b"".join(images))
        points = [struct.pack("<Q3d3BdQII", 1, *point, 0, 0, 0, 0.5, 1, 1, 0) for point in POINTS]
        (model / "points3D.bin").write_bytes(struct.pack("<Q", len(points)) + b"".join(points))
        return model
    (model / "cameras.txt").write_text(f"# Cameras\n7 {colmap.LENSES[kind][0]} 48 32 {' '.join(map(str, values))}\n")
    lines = [f"1 {' '.join(map(str, p))} 7 {n}\n{'1.5 2.5 -1 ' * (4 * i)}\n" for i, (p, n) in enumerate(rows)]
    (model / "images.txt").write_text("# Images\n" + "".join(lines), "utf-8")
    (model / "points3D.txt").write_text("".join(f"1 {x} {y} {z} 0 0 0 0.5 1 0\n" for x, y, z in POINTS))
    return model


@pytest.mark.parametrize("binary", [False, True])
def test_names_poses_and_points(binary, tmp_path):
    write_model(tmp_path, binary=binary)
    capture = read_capture(tmp_path)
    found = {frame.photo.relative_to(tmp_path / "images").as_posix(): frame.pose[:3] for frame in capture.frames}
    assert found.keys() == set(NAMES)
    np.testing.assert_allclose([found[name] for name in NAMES], POSES, atol=1e-9)
    np.testing.assert_allclose(colmap.read_points(capture.points), [(1, 3, -2), (-4, 6, -5)])


def test_a_text_model_saved_by_an_editor(tmp_path):
    path = write_model(tmp_path) / "images.txt"
    lines = filter(str.strip, path.read_text("utf-8").splitlines())
    path.write_text("\r\n".join(lines), "utf-8-sig")
    assert [image.name for image in colmap.read_images(path.parent)] == NAMES


def test_the_largest_model_is_used_and_the_rest_are_named(tmp_path):
    write_model(tmp_path, "sparse/0", names=NAMES[:2])
    write_model(tmp_path, "sparse/1", binary=True)
    capture = read_capture(tmp_path)
    assert len(capture.frames) == len(NAMES)
    assert "sparse/0 (2 photos)" in capture.notes[0]


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin"])
def test_a_truncated_model_is_named(name, tmp_path):
    path = write_model(tmp_path, binary=True) / name
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=f"{name} .* ends early"):
        read_capture(tmp_path)


# Each ray is pycolmap 4.2's for the pixel (40, 6), as (x/z, y/z).
TRACED = [
    (2, [30, 23, 17, 0.1], (0.54385, -0.3519)),
    (3, [30, 23, 17, 0.1, -0.02], (0.54557, -0.35302)),
    (4, [30, 31, 23, 17, 0.1, -0.02, 0.01, 0.02], (0.5315, -0.34137)),
    (5, [30, 31, 23, 17, 0.1, -0.02, 0.01, 0.02], (0.63545, -0.39791)),
    (6, [30, 31, 23, 17, 0.1, -0.02, 0.01, 0.02, 0.03, 0, 0, 0], (0.53064, -0.34079)),
    (8, [30, 23, 17, 0.1], (0.63529, -0.41107)),
    (9, [30, 23, 17, 0.1, -0.02], (0.63801, -0.41283)),
    (10, [30, 31, 23, 17, 0.1, -0.02, 0.01, 0.02, 0.03, 0.01, 0, 0], (0.61415, -0.39442)),
    (11, [30, 31, 23, 17, 0.1, -0.02, 0.01, 0, 0, 0.01, 0.01, 0.02, 0.01, 0, 0.02, 0], (0.62919, -0.42087)),
    (14, [30, 23, 17], (0.67194, -0.43479)),
    (15, [30, 31, 23, 17], (0.66954, -0.41926)),
    (17, [48, 32], (-1.73205, 2.99321)),
]


@pytest.mark.parametrize(("kind", "values", "slope"), TRACED)
def test_lenses_trace_as_in_colmap(kind, values, slope, tmp_path):
    write_model(tmp_path, binary=True, lens=(kind, values))
    cameras = AutoDataParserConfig(data=tmp_path).setup().get_dataparser_outputs().cameras
    ((x, y, z),) = local_directions(cameras, 0, np.array([[40 / 48, 6 / 32]]))
    np.testing.assert_allclose([x / -z, y / z], slope, atol=1e-4)


@pytest.mark.parametrize(
    ("lens", "name"),
    [((16, [50, 50, 24, 16, 0.5, 1]), "EUCM"), ((6, [50, 50, 24, 16, *[0.1] * 8]), "FULL_OPENCV"), ((99, []), "99")],
)
def test_other_lenses_are_refused_by_name(lens, name, tmp_path):
    write_model(tmp_path, binary=True, lens=lens)
    with pytest.raises(InputError, match=f"{name}.*undistort"):
        read_capture(tmp_path)
