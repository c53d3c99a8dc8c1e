"""PlayCanvas's SOG: meta.json, and lossless WebP pictures with a pixel for each Gaussian. Here they are one zip."""

import io
import json
import math
import warnings
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.cluster.vq import kmeans2, vq
from scipy.special import expit

from iwnerf_ns.points import harmonics
from iwnerf_ns.points.cloud import MAX_POINTS, Gaussians, require_count
from iwnerf_ns.points.formats import packing
from iwnerf_ns.points.formats.kinds import SOG_LISTING

Files = dict[str, bytes]
PALETTE, PALETTE_SAMPLES = 2048, 30_000
FIRST_TAG = 252


def bundle(files: Files) -> bytes:
    """The same bytes for the same files."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def unbundle(data: bytes) -> Files:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # WebP does not compress further.
        if sum(entry.file_size for entry in archive.infolist()) > 4 * len(data) + 2**24:
            raise ValueError("it unpacks to far more than its size")
        return {name: archive.read(name) for name in archive.namelist()}


def picture_names(listing: bytes) -> list[str]:
    parts = json.loads(listing).values()
    return [name for part in parts if isinstance(part, dict) for name in part.get("files", ())]


def _pixels(content: bytes) -> NDArray[np.uint8]:
    with Image.open(io.BytesIO(content), formats=["WEBP"]) as image:
        if image.width * image.height > 2 * MAX_POINTS:
            raise ValueError("one of its pictures is too large")
        return np.array(image.convert("RGBA"))


def _webp(pixels: NDArray) -> bytes:
    # Without `exact`, the colours of transparent pixels are thrown away.
    options: dict[str, Any] = {"lossless": True, "exact": True, "method": 1, "quality": 20}
    Image.fromarray(pixels.astype(np.uint8)).save(buffer := io.BytesIO(), "WEBP", **options)
    return buffer.getvalue()


def _codebook(part: dict) -> NDArray[np.float32]:
    """(256, channels). Version 1 gives a range for each channel instead."""
    if "codebook" in part:
        return np.tile(np.array(part["codebook"], np.float32)[:, None], 3)
    return np.linspace(np.resize(part["mins"], 4), np.resize(part["maxs"], 4), 256, dtype=np.float32)


def _look_up(part: dict, levels: NDArray) -> NDArray[np.float32]:
    return _codebook(part)[levels[..., :3], np.arange(3)]


def _nearest_levels(part: dict, values: NDArray) -> NDArray:
    levels = np.empty(values.shape, np.uint8)
    for channel, codebook in enumerate(_codebook(part).T[:3]):
        order = np.argsort(codebook)[: np.isfinite(codebook).sum()]
        boundaries = (codebook[order[1:]] + codebook[order[:-1]]) / 2
        levels[..., channel] = order[np.searchsorted(boundaries, values[..., channel])]
    return levels


def decode(data: bytes) -> Gaussians:
    files = unbundle(data)
    meta = json.loads(files[SOG_LISTING])
    if (version := meta.get("version", 1)) not in (1, 2):
        raise ValueError(f"it has version {version}; iw-nerf reads versions 1 and 2")
    require_count(count := meta["count"] if version == 2 else meta["means"]["shape"][0])

    def rows(part: str, number: int = 0) -> NDArray[np.uint8]:
        if len(pixels := _pixels(files[meta[part]["files"][number]]).reshape(-1, 4)) < count:
            raise ValueError(f"it claims {count:,} Gaussians, and its pictures hold {len(pixels):,}")
        return pixels[:count]

    def words(low: NDArray, high: NDArray) -> NDArray[np.uint16]:
        return low | high.astype(np.uint16) << 8

    low, high = (np.array(meta["means"][end], np.float32) for end in ("mins", "maxs"))
    logs = low + (high - low) * words(rows("means", 0), rows("means", 1))[:, :3] / np.float32(65535)
    rotations, rgba, rest = rows("quats"), rows("sh0"), harmonics.none(count)
    if "shN" in meta:
        palette = _look_up(meta["shN"], _pixels(files[meta["shN"]["files"][0]]))
        palette = palette.reshape(-1, palette.shape[1] // 64, 3)[:, : harmonics.COUNTS[-1]].swapaxes(1, 2)
        rest = palette[words(*rows("shN", 1).T[:2])]
    return Gaussians(
        np.sign(logs) * np.expm1(np.abs(logs)),
        harmonics.to_color(_look_up(meta["sh0"], rgba)),
        np.exp(_look_up(meta["scales"], rows("scales"))),
        packing.from_smallest_three(rotations[:, 3] % 4, rotations[:, :3] / 127.5 - 1)[:, packing.W_LAST],
        rgba[:, 3] / np.float32(255) if version == 2 else expit(_codebook(meta["sh0"])[rgba[:, 3], 3]),
        rest,
    )


def _picture(rows: NDArray, width: int) -> bytes:
    """Rows of up to four bytes, as pixels."""
    pixels = np.full((math.ceil(len(rows) / width) * width, 4), 255, np.uint8)
    pixels[: len(rows), : rows.shape[1]] = rows
    return _webp(pixels.reshape(-1, width, 4))


def _quantized(values: NDArray) -> tuple[dict, NDArray]:
    """A codebook that is finer where more values lie, and their levels in it."""
    even = np.linspace(0, 1, 256)
    part = {"codebook": ((np.quantile(values, even) + values.min() + np.ptp(values) * even) / 2).tolist()}
    return part, _nearest_levels(part, values)


def _palette(gaussians: Gaussians) -> tuple[NDArray, NDArray]:
    """Typical harmonics (entries, k, 3), and each Gaussian's entry."""
    every, some = (each.harmonics.reshape(len(each), -1) for each in (gaussians, gaussians.sample(PALETTE_SAMPLES)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of empty clusters.
        entries = kmeans2(some, min(PALETTE, len(some)), 3, minit="points", seed=0)[0]
    labels = np.concatenate([vq(part, entries)[0] for part in np.array_split(every, 1 + len(every) // 20_000)])
    return entries.reshape(len(entries), 3, -1).swapaxes(1, 2), labels


def encode(gaussians: Gaussians) -> bytes:
    logs = np.sign(gaussians.places) * np.log1p(np.abs(gaussians.places))
    places = packing.to_levels(packing.share_between(logs, logs.min(0), logs.max(0)), 65535)
    largest, three = packing.smallest_three(gaussians.unit_rotations()[:, packing.W_FIRST])
    scales, scale_levels = _quantized(np.log(gaussians.scales.clip(1e-9)))
    colors, color_levels = _quantized(harmonics.from_color(gaussians.colors))
    rows = {
        "means_l.webp": places & 255,
        "means_u.webp": places >> 8,
        "scales.webp": scale_levels,
        "quats.webp": np.column_stack([packing.to_levels((three + 1) / 2), FIRST_TAG + largest]),
        "sh0.webp": np.column_stack([color_levels, packing.to_levels(gaussians.opacities)]),
    }
    width = 4 * math.ceil(math.sqrt(len(gaussians)) / 4)
    files = {name: _picture(values, width) for name, values in rows.items()}
    meta: dict[str, Any] = {
        "version": 2,
        "count": len(gaussians),
        "means": {"mins": logs.min(0).tolist(), "maxs": logs.max(0).tolist(), "files": list(rows)[:2]},
        "scales": scales | {"files": ["scales.webp"]},
        "quats": {"files": ["quats.webp"]},
        "sh0": colors | {"files": ["sh0.webp"]},
    }
    if count := gaussians.harmonics.shape[2]:
        entries, labels = _palette(gaussians)
        part, levels = _quantized(entries)
        files["shN_centroids.webp"] = _picture(levels.reshape(-1, 3), 64 * count)
        files["shN_labels.webp"] = _picture(np.column_stack([labels & 255, labels >> 8]), width)
        meta["shN"] = part | {"count": len(entries), "bands": harmonics.COUNTS.index(count), "files": list(files)[-2:]}
    return bundle(files | {SOG_LISTING: json.dumps(meta).encode()})


def recolor(data: bytes, colors: NDArray) -> bytes:
    files = unbundle(data)
    part = json.loads(files[SOG_LISTING])["sh0"]
    pixels = _pixels(files[name := part["files"][0]])
    pixels.reshape(-1, 4)[: len(colors), :3] = _nearest_levels(part, harmonics.from_color(colors))
    return bundle(files | {name: _webp(pixels)})
