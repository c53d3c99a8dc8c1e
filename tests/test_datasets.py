"""Each way of saving a capture must give the clean one's rays and colours, or one line that names the file."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from scipy.spatial.transform import Rotation

import iwnerf_ns
from iwnerf_ns.capture.pictures import flatten, read_picture, sizes
from iwnerf_ns.demo.scene import orbit_view, trace
from iwnerf_ns.field.warp import warp_for
from iwnerf_ns.plugin.data.manager import IwDataManagerConfig
from iwnerf_ns.plugin.data.parsers import AutoDataParserConfig
from iwnerf_ns.plugin.data.rays import Batch
from iwnerf_ns.plugin.data.survey import local_directions

from support import ns_train, refusal

VIEWS = [orbit_view(0.7 * index, 0.4, 48).cropped(0, 8, 48, 32) for index in range(8)]
PHOTOS = [flatten(trace(view))[..., :1].repeat(3, 2) for view in VIEWS]
MASK = np.arange(48) < np.full((32, 1), 24)


class Files:
    """A grey capture of 8 photos in nerfstudio's layout, to be spoiled in one way."""

    def __init__(self, root):
        self.root, view = root, VIEWS[0]
        (root / "images").mkdir(parents=True)
        self.meta = {"fl_x": view.fx, "fl_y": view.fy, "cx": view.cx, "cy": view.cy, "w": 48, "h": 32, "frames": []}
        for index, view in enumerate(VIEWS):
            self.put(index, Image.fromarray(PHOTOS[index]))
            self.meta["frames"].append(
                {"file_path": f"images/{index}.png", "transform_matrix": [*view.matrix.tolist(), [0, 0, 0, 1]]}
            )

    def put(self, index, image, **options):
        image.save(self.root / f"images/{index}.png", **options)

    def each(self, change, **options):
        for index, photo in enumerate(PHOTOS):
            self.put(index, change(Image.fromarray(photo)), **options)

    def masks(self, image, name="mask.png"):
        image.save(self.root / name)
        for frame in self.meta["frames"]:
            frame["mask_path"] = name

    def write(self, encoding="utf-8"):
        (self.root / "transforms.json").write_text(json.dumps(self.meta), encoding)
        return self.root


def load(root):
    before = sorted(root.rglob("*"))
    manager = IwDataManagerConfig(data=root, dataparser=AutoDataParserConfig()).setup()
    manager.train_rays.next(4)
    assert sorted(root.rglob("*")) == before
    return manager


def seen(dataset):
    """Poses, the slopes of the picture's edges, and colours at a common size."""
    cameras = dataset.cameras
    edges = torch.cat(
        [cameras.cx / cameras.fx, cameras.width / cameras.fx, cameras.cy / cameras.fy, cameras.height / cameras.fy], 1
    )
    images = [dataset[index]["image"].permute(2, 0, 1) for index in range(len(dataset))]
    return (
        cameras.camera_to_worlds,
        edges,
        torch.stack([torch.nn.functional.adaptive_avg_pool2d(i, (4, 6)) for i in images]),
    )


def assert_same(dataset, clean):
    for found, expected, tolerance in zip(seen(dataset), seen(clean), (1e-4, 1e-4, 0.02), strict=True):
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return load(Files(tmp_path_factory.mktemp("clean")).write()).train_dataset


def orientation(value):
    tags = Image.Exif()
    tags[0x0112] = value
    return tags


def turned(image):
    return image.rotate(90, expand=True)


def relisted(files, change):
    for frame in files.meta["frames"]:
        frame["file_path"] = change(frame["file_path"])


def instant_ngp(files):
    files.meta |= {"camera_angle_x": 2 * np.arctan(24 / files.meta["fl_x"]), "aabb_scale": 4}
    for name in ("fl_x", "fl_y", "cx", "cy", "w", "h"):
        del files.meta[name]


MENDED = {
    "palette": lambda f: f.each(lambda image: image.quantize(256)),
    "16-bit grey": lambda f: f.each(lambda image: Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) * 257)),
    "cmyk": lambda f: f.each(lambda image: image.convert("CMYK"), format="JPEG", quality=95),
    "grey with alpha": lambda f: f.each(lambda image: image.convert("LA")),
    "half size": lambda f: f.each(lambda image: image.reduce(2)),
    "double size": lambda f: f.each(lambda image: image.resize((96, 64))),
    "mixed sizes": lambda f: f.put(3, Image.fromarray(PHOTOS[3]).resize((96, 64))),
    "mixed alpha": lambda f: f.put(3, Image.fromarray(trace(VIEWS[3])[..., [0, 0, 0, 3]])),
    "exif, posed as shown": lambda f: f.each(lambda image: image.rotate(90, expand=True), exif=orientation(6)),
    "exif, posed as stored": lambda f: f.each(lambda image: image, exif=orientation(6)),
    "scaled axes": lambda f: [
        frame.update(transform_matrix=(np.array(frame["transform_matrix"]) * (5, 5, 5, 1)).tolist())
        for frame in f.meta["frames"]
    ],
    "heic": lambda f: f.each(lambda image: image, format="HEIF", quality=-1, chroma=444),
    "heic, posed as shown": lambda f: f.each(turned, format="HEIF", quality=-1, exif=orientation(6).tobytes()),
    "heic, posed as stored": lambda f: f.each(lambda i: i, format="HEIF", quality=-1, exif=orientation(6).tobytes()),
    "missing image": lambda f: f.meta["frames"].append(f.meta["frames"][0] | {"file_path": "images/gone.png"}),
    "nan pose": lambda f: f.meta["frames"].append(f.meta["frames"][0] | {"transform_matrix": [[float("nan")] * 4] * 4}),
    "backslashes": lambda f: relisted(f, lambda name: ".\\" + name.replace("/", "\\")),
    "other case": lambda f: relisted(f, str.upper),
    "no suffix": lambda f: relisted(f, lambda name: name[:-4]),
    "only a downscaled folder": lambda f: (
        f.each(lambda i: i.reduce(2)),
        (f.root / "images").rename(f.root / "images_2"),
    ),
    "instant-ngp": instant_ngp,
}


@pytest.mark.parametrize("kind", MENDED)
def test_mended(kind, clean, tmp_path):
    files = Files(tmp_path)
    MENDED[kind](files)
    assert_same(load(files.write()).train_dataset, clean)


@pytest.mark.parametrize("kind", ["TIFF", "JPEG", "PNG", "WEBP", "HEIF"])
@pytest.mark.parametrize("value", range(1, 9))
def test_every_orientation_is_read_both_ways(kind, value, tmp_path):
    stored = Image.fromarray(PHOTOS[0])
    stored.getexif()[0x0112] = value
    shown = ImageOps.exif_transpose(stored)
    Image.fromarray(PHOTOS[0]).save(
        path := tmp_path / "photo", kind, exif=orientation(value).tobytes(), quality=100 if kind != "TIFF" else None
    )
    assert sizes(path) == (stored.size, shown.size if value > 1 else None)
    for as_shown, expected in ((True, shown), (False, stored)):
        assert np.abs(read_picture(path, as_shown=as_shown).astype(int) - expected).mean() < 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings(encoding, clean, tmp_path):
    assert_same(load(Files(tmp_path).write(encoding)).train_dataset, clean)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("mask.jpg", Image.fromarray(MASK * np.uint8(255)).resize((144, 96))),
        ("mask.png", Image.fromarray(MASK).convert("RGB")),
        ("mask.png", Image.fromarray(MASK.astype(np.uint8))),
        ("mask.png", Image.fromarray(MASK.astype(np.uint16))),
        ("mask.png", Image.fromarray((MASK * (1 + np.arange(48) % 3)).astype(np.uint8))),
        ("mask.png", Image.fromarray((MASK * np.where(np.arange(48) % 2, 1, 255)).astype(np.uint8))),
        ("mask.png", Image.fromarray((MASK * 160 + np.arange(32 * 48).reshape(32, 48) % 90).astype(np.uint8))),
        ("mask.png", Image.fromarray(np.dstack([np.full((32, 48), 255), MASK * 255]).astype(np.uint8))),
    ],
)
def test_masked_pixels_are_never_trained_on(name, image, tmp_path):
    files = Files(tmp_path)
    files.masks(image, name)
    files.each(lambda photo: Image.fromarray(np.where(MASK[..., None], photo, np.uint8([0, 255, 0]))))
    manager = load(files.write())
    assert np.array_equal(manager.eval_dataset[0]["mask"][..., 0], MASK)
    target = Batch.unpack(manager.train_rays.next(5000)).target
    torch.testing.assert_close(target[:, 0], target[:, 1])


REFUSED = {
    "another shape": (lambda f: f.put(3, Image.new("RGB", (40, 40))), "3.png"),
    "truncated": (
        lambda f: (f.root / "images/3.png").write_bytes((f.root / "images/3.png").read_bytes()[:200]),
        "3.png",
    ),
    "either way": (lambda f: f.put(3, Image.fromarray(PHOTOS[3]), exif=orientation(3)), "3.png"),
    "focal length": (lambda f: f.meta.update(fl_x=0, fl_y=0), "0.png"),
    "hide every pixel": (lambda f: f.masks(Image.new("L", (48, 32))), "mask.png"),
    "does not exist": (lambda f: f.meta["frames"][2].update(mask_path="gone.png"), "gone.png"),
    "no usable frame": (lambda f: shutil.rmtree(f.root / "images"), "0.png"),
    "lens model EUCM": (lambda f: f.meta["frames"][2].update(camera_model="EUCM"), "2.png"),
    "fl_y = 'n/a'": (lambda f: f.meta.update(fl_y="n/a"), "0.png"),
    "f-theta": (lambda f: f.meta.update(ftheta_p0=0, ftheta_p1=0.01), "0.png"),
    "distortion_params": (lambda f: f.meta.update(distortion_params=[0.1, 0.2]), "0.png"),
    "point cloud": (lambda f: f.meta.update(ply_file_path="images/1.png"), "1.png"),
    "is missing": (lambda f: f.meta.pop("frames"), "transforms.json"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refused_before_any_key_is_made(cause, tmp_path, capsys):
    files, (spoil, named) = Files(tmp_path / "data"), REFUSED[cause]
    spoil(files)
    with refusal(capsys, cause, named):
        ns_train(data=files.write(), output_dir=tmp_path, watermark_text="A", key=tmp_path / "k.iwkey")
    assert not (tmp_path / "k.iwkey").exists()


def test_a_damaged_held_out_photo_is_found_before_training(tmp_path, capsys):
    files = Files(tmp_path / "data")
    files.meta["test_filenames"] = ["images/3.png"]
    REFUSED["truncated"][0](files)
    with refusal(capsys, "3.png"):
        ns_train(data=files.write(), output_dir=tmp_path, watermark_text="A", key=tmp_path / "k.iwkey")
    assert not (tmp_path / "k.iwkey").exists()


def test_each_frame_keeps_its_own_lens_model(tmp_path):
    files = Files(tmp_path)
    files.meta["frames"][1]["camera_model"] = "OPENCV_FISHEYE"
    files.meta["frames"][2] |= {"latlong": True, "w": 48, "h": 32}
    cameras = load(files.write()).train_dataset.cameras
    assert cameras.camera_type[:4, 0].tolist() == [1, 2, 3, 1]
    behind, up = local_directions(cameras, 2, np.array([[0.0, 0.5], [0.5, 0.0]]))
    np.testing.assert_allclose([behind, up], [[0, 0, 1], [0, 1, 0]], atol=1e-5)


def test_a_fisheyes_black_surround_is_never_trained_on(tmp_path):
    files = Files(tmp_path)
    files.meta |= {"camera_model": "OPENCV_FISHEYE", "w": 96, "h": 64, "fisheye_crop_radius": 30}
    inside = np.hypot(*(np.indices((32, 48)) + 0.5 - np.reshape([16, 24], (2, 1, 1)))) <= 15
    files.each(lambda _: Image.fromarray(inside * np.uint8(200)))
    manager = load(files.write())
    assert np.array_equal(manager.eval_dataset[0]["mask"][..., 0], inside)
    assert Batch.unpack(manager.train_rays.next(5000)).target.min() > 0.7


def test_blender_with_suffixes_and_no_validation_split(small_scene, tmp_path):
    copy = shutil.copytree(small_scene, tmp_path / "copy")
    meta = json.loads((copy / "transforms_train.json").read_text())
    meta["frames"] = [frame | {"file_path": frame["file_path"] + ".png"} for frame in meta["frames"]]
    (copy / "transforms_train.json").write_text(json.dumps(meta))
    manager = load(copy)
    assert_same(manager.train_dataset, load(small_scene).train_dataset)
    assert (len(manager.eval_dataset), manager.train_dataset.metadata["space"].kind) == (4, "bounded")


@pytest.mark.parametrize("folder", ["sparse/0", "colmap/sparse/0"])
def test_colmap_with_large_photos(folder, clean, tmp_path):
    Files(tmp_path).each(lambda image: image.resize((1728, 1152)), compress_level=0)
    (tmp_path / folder).mkdir(parents=True)
    view, lines = VIEWS[0].resized(1728, 1152), []
    (tmp_path / folder / "cameras.txt").write_text(f"1 PINHOLE 1728 1152 {view.fx} {view.fy} {view.cx} {view.cy}\n")
    for index, view in enumerate(VIEWS):
        # COLMAP's world has y down, and its cameras look down +z.
        pose = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) @ view.matrix * (1, -1, -1, 1)
        x, y, z, w = Rotation.from_matrix(pose[:, :3].T).as_quat()
        lines.append(" ".join(map(str, [index + 1, w, x, y, z, *(-pose[:, :3].T @ pose[:, 3]), 1, f"{index}.png\n\n"])))
    (tmp_path / folder / "images.txt").write_text("".join(lines))
    dataset = load(tmp_path).train_dataset
    assert dataset[0]["image"].shape == (576, 864, 3)
    for found, expected in zip(seen(dataset), seen(clean), strict=True):
        torch.testing.assert_close(found, expected[1:], atol=0.02, rtol=0)


def test_llff(tmp_path):
    Files(tmp_path)
    (tmp_path / "images").rename(tmp_path / "images_8")
    (tmp_path / "images_8" / "._0.png").write_bytes(b"")
    views, rows = [orbit_view(0.04 * index, 0.1 * (index % 2), 48) for index in range(8)], []
    for view in views:
        right, up, back, place = view.matrix.T
        rows.append([*np.column_stack([-up, right, back, place, [256, 384, 8 * view.fx]]).ravel(), 2.5, 6])
    np.save(tmp_path / "poses_bounds.npy", rows)
    manager = load(tmp_path)
    outputs, space = manager.train_dataparser_outputs, manager.train_dataset.metadata["space"]
    assert (space.kind, len(manager.train_dataset), len(manager.eval_dataset)) == ("framed", 7, 1)
    assert float(outputs.cameras.fx[0]) == pytest.approx(views[0].fx)
    restored = outputs.transform_poses_to_original_space(outputs.cameras.camera_to_worlds, "opengl")
    np.testing.assert_allclose(restored, [view.matrix for view in views[1:]], atol=1e-4)
    warp, batch = warp_for(space), Batch.unpack(manager.train_rays.next(2000))
    for distance in warp.span(batch.origins, batch.directions):
        assert (warp(batch.origins + batch.directions * distance) - 0.5).abs().max() <= 0.5
    run = ns_train(
        extra=["llff-data"], data=tmp_path, output_dir=tmp_path / "out", watermark_text="A", key=tmp_path / "k"
    )
    assert iwnerf_ns.extract(run, tmp_path / "k").proven
    assert space.opaque
    Image.new("RGBA", (48, 32)).save(tmp_path / "images_8" / "3.png")
    assert not load(tmp_path).train_dataset.metadata["space"].opaque


def test_a_real_capture_gets_distortion_masks_pose_refinement_and_appearance(tmp_path):
    from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint

    files = Files(tmp_path / "data")
    files.meta["k1"] = 0.05
    files.masks(Image.fromarray(MASK))
    evaluate = {
        "vis": "tensorboard",
        "steps_per_eval_batch": 2,
        "steps_per_eval_image": 2,
        "steps_per_eval_all_images": 2,
    }
    saved = Checkpoint.read(
        require_checkpoint(
            ns_train(
                data=files.write(), output_dir=tmp_path, unmarked=True, pipeline__model__refine_poses=True, **evaluate
            )
        )
    )
    assert saved.header.space.kind == "framed"
    assert saved.header.train[0].distortion[0] == pytest.approx(0.05)
    assert saved.tensors["exposure"].any()
    assert saved.tensors["camera_optimizer.pose_adjustment"].any()


def test_naming_a_stock_parser_still_works(small_scene, tmp_path):
    from iwnerf_ns.field.architecture import BLENDER_SPACE
    from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint

    copy = shutil.copytree(small_scene, tmp_path / "copy")
    shutil.copy(copy / "transforms_train.json", copy / "transforms_val.json")
    run = ns_train(extra=["blender-data", "--data", str(copy)], output_dir=tmp_path, unmarked=True)
    header = Checkpoint.read(require_checkpoint(run)).header
    assert header.space == BLENDER_SPACE
    assert len(header.test) == 4, "the checkpoint records the test split, not the validation split"
