"""Stamped splats: what the stamp costs, what it survives, and how it scales."""

import json
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

import iwnerf_ns
from iwnerf_ns.attacks.listing import write_frames, write_listing
from iwnerf_ns.attacks.plan import Plan
from iwnerf_ns.attacks.stolen import Asset
from iwnerf_ns.capture.pictures import to_pixels
from iwnerf_ns.evidence.watermark import psnr
from iwnerf_ns.field.checkpoint import StoredCamera
from iwnerf_ns.geometry.shots import Shot
from iwnerf_ns.points.cloud import Gaussians
from iwnerf_ns.points.formats.files import SplatFile
from iwnerf_ns.points.viewpoints import Viewpoints

from bench import Bench
from copies import COLLUDERS, with_licensees
from exports import export
from web_viewer import screenshots

SPLATS = {"plant": "plant.splat", "playbot": "playbot/meta.json"}
FORMATS = ("ply", "compressed-ply", "splat", "spz", "sog")


def source(bench: Bench, name: str) -> Path:
    return (bench.splats or bench.scenes.with_name("splats")) / SPLATS[name]


def key_of(bench: Bench, name: str) -> Path:
    return bench.work / "splat-keys" / name / "owner.iwkey"


def copy_of(bench: Bench, name: str, number: int) -> Path:
    folder = bench.work / "releases" / f"{name}-client-{number}"
    if not folder.exists():
        iwnerf_ns.release(source(bench, name), folder, key_of(bench, name), f"Client {number}")
    return folder


def _attacked(asset: Asset, entry: object, folder: Path) -> Path:
    (chain,) = Plan.parse({"attacks": [entry]}).chains
    folder = Path(tempfile.mkdtemp(dir=folder))
    return chain.run(asset, folder).write(folder)


def _fidelity(bench: Bench, name: str) -> dict:
    """The copy against its master on the object's pixels, in 8-bit renders, with the master in each format."""
    original, results = Asset.open(source(bench, name)), {}
    for kind in FORMATS:
        with tempfile.TemporaryDirectory() as scratch:
            path = replace(original, format=kind).write(Path(scratch))
            iwnerf_ns.release(path, Path(scratch, "copy"), Path(scratch, "owner.iwkey"))
            master, copy = Asset.open(path), Asset.open(Path(scratch, "copy"))
            shots = [(master.shot(view), copy.shot(view)) for view in original.cameras[::4]]
            on_object = [[shot.pixels[pair[0].opacity > 0.5] for shot in pair] for pair in shots]
            report = iwnerf_ns.extract(Path(scratch, "copy"), Path(scratch, "owner.iwkey"))
        results[kind] = {"psnr": psnr(*map(np.concatenate, zip(*on_object, strict=True))), "z": report.radiance.z}
    Image.fromarray(np.hstack([shot.pixels for shot in shots[0]])).save(bench.work / f"{name}-master-and-copy.png")
    return results


def _collusion(bench: Bench, name: str) -> dict:
    first, *others = (copy_of(bench, name, number) for number in range(COLLUDERS))
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        keys = with_licensees(key_of(bench, name), 100, Path(scratch, "keys"))
        for method in ("mean", "median", "patchwork"):
            entry = {"collude-splats": {"others": list(map(str, others)), "method": method}}
            named = iwnerf_ns.extract(_attacked(Asset.open(first), entry, Path(scratch)), keys).licensees
            colluders = [each.z for each in named if each.label.startswith("Client")]
            results[method] = {
                "colluders": len(colluders),
                "others": len(named) - len(colluders),
                "least_z": min(colluders),
            }
    return results


def _suite(bench: Bench, name: str) -> dict:
    other = str(source(bench, next(each for each in SPLATS if each != name)))
    entries = [
        *({"convert": {"to": kind}} for kind in FORMATS),
        *([{attack: {"keep": 0.1}}, "move", {"convert": {"to": "spz"}}] for attack in ("crop", "thin")),
        {"move": {"mirror": True}},
        [{"merge": {"other": other}}, "move"],
        {"quantize": {"to": "int4"}},
        [{"noise": {"level": 0.25}}, "move"],
        "recolor",
        "drop-harmonics",
        *({"screenshot": {"view": view, "jpeg": 60}} for view in (0, 5, 10, 15, 20)),
        {"video": {"seconds": 2, "fps": 6}},
    ]
    asset, results = Asset.open(copy_of(bench, name, 0)), {}
    with tempfile.TemporaryDirectory() as scratch:
        for entry in entries:
            report = iwnerf_ns.extract(_attacked(asset, entry, Path(scratch)), key_of(bench, name))
            results[json.dumps(entry).replace(other, "other")] = round(report.log10_p), len(report.licensees)
    return results


def real_splats(bench: Bench, names: tuple[str, ...] = tuple(SPLATS)) -> None:
    for name in names:
        for measure in (_suite, _fidelity, _collusion):
            bench.once(f"splat{measure.__name__.replace('_', '-')}-{name}", partial(measure, bench, name))


def web_viewer(bench: Bench, names: tuple[str, ...] = tuple(SPLATS)) -> None:
    """Screenshots of 1,280 x 960 pixels after JPEG 60. The last is of the master."""

    def measure(name: str) -> dict:
        asset, results = Asset.open(copy_of(bench, name, 0)), {}
        views = [view.resized(1280, 960) for view in asset.cameras[1::8]]
        shots = list(zip(views, ("white", "black", "#667"), strict=True))
        for kind, held, wanted in (("copy", asset, shots), ("master", Asset.open(source(bench, name)), shots[:1])):
            with tempfile.TemporaryDirectory() as scratch:
                path = replace(held, format="ply").write(Path(scratch))
                for (view, backdrop), pixels in zip(wanted, screenshots(path, bench.node_modules, wanted), strict=True):
                    Image.fromarray(pixels).save(picture := Path(scratch, "screenshot.jpg"), quality=60)
                    results[f"{kind} on {backdrop}"] = bench.check(picture, key_of(bench, name))
                    if backdrop == "white":
                        results[f"{kind}: our render, dB"] = psnr(held.shot(view).pixels, pixels)
        return results

    for name in names:
        bench.once(f"web-viewer-{name}", partial(measure, name))


def _subdivided(gaussians: Gaussians, count: int) -> Gaussians:
    """The same thing in `count` smaller Gaussians, each of its own shape, with harmonics of degree 3."""
    generator = np.random.default_rng(0)
    parents = gaussians[generator.integers(len(gaussians), size=count)]

    def noise(*shape: int) -> np.ndarray:
        return generator.standard_normal((count, *shape), np.float32)

    return Gaussians(
        parents.places
        + Rotation.from_quat(parents.unit_rotations()).apply(0.7 * parents.scales * noise(3)).astype("f4"),
        parents.colors + 0.02 * noise(3),
        parents.scales * (len(gaussians) / count) ** 0.35 * np.exp(0.2 * noise(3)),
        parents.rotations + 0.05 * noise(4),
        (parents.opacities * np.exp(0.2 * noise())).clip(0, 0.99),
        0.02 * noise(3, 15),
    )


def large_splats(bench: Bench, counts: tuple[int, ...] = (10**6, 10**7)) -> None:
    def measure(count: int) -> dict:
        with tempfile.TemporaryDirectory(dir=bench.work) as scratch:
            folder = Path(scratch)
            path = SplatFile.of(_subdivided(Asset.open(source(bench, "plant")).cloud, count), "ply").write(
                folder, "a.ply"
            )
            release = partial(bench.run, "ns-iw-release", path, "--key", key := folder / "owner.iwkey")
            results = {"first copy": release("--output-dir", folder / "A", "--label", "A")}
            results["further copy"] = release("--output-dir", folder / "B", "--label", "B")
            shutil.rmtree(folder / "B")
            results["check"] = bench.check(folder / "A", key)
            entries = [*({"convert": {"to": kind}} for kind in FORMATS[1:]), "crop", "thin", "move", ["crop", "move"]]
            entries.append({"screenshot": {"jpeg": 60}})
            asset = Asset.open(folder / "A") if count <= 10**6 else None
            for entry in entries if asset else ():
                results[json.dumps(entry)] = bench.check(_attacked(asset, entry, folder), key)
        return results

    for count in counts:
        bench.once(f"large-splat-{count}", partial(measure, count))


def _with_alpha(shot: Shot) -> Image.Image:
    opacity = shot.opacity[..., None]
    return Image.fromarray(to_pixels(np.dstack([shot.over(0).colors / opacity.clip(1e-3), opacity])))


def across_kinds(bench: Bench) -> None:
    def splat_from_nerf(scene: str) -> dict:
        with tempfile.TemporaryDirectory() as scratch:
            entry = [{"thin": {"keep": 0.3}}, "move", {"convert": {"to": "spz"}}]
            leak = _attacked(Asset.open(export(bench, scene, "pointcloud")), entry, Path(scratch))
            return bench.check(leak, bench.key(scene))

    def nerf_from_splat(name: str) -> dict:
        """iw-nerf-lite, with its defaults, on 84 renders."""
        asset = Asset.open(copy_of(bench, name, 0))
        shots = (asset.shoot(view) for view in Viewpoints(asset.scene).orbit)
        folder = bench.work / f"nerf-from-{name}"
        posed = ((StoredCamera(shot.view), _with_alpha(shot)) for shot in shots)
        write_listing(folder / "transforms_train.json", write_frames(folder, "train", posed))
        flags = ["--unmarked", True, "--vis", "none", "--output-dir", folder / "runs"]
        bench.run("ns-train", bench.method, "--data", folder, *flags)
        return bench.check(max(folder.rglob("*.ckpt")), key_of(bench, name))

    for scene in ("chair", "fox"):
        bench.once(f"splat-from-nerf-{scene}", partial(splat_from_nerf, scene))
    bench.once("nerf-from-splat-plant", partial(nerf_from_splat, "plant"))
