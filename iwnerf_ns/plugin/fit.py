"""Scoring a scene on its held-out photos, and saying why if it did not fit them."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.models.base_model import Model
from nerfstudio.utils import colormaps
from numpy.typing import NDArray
from PIL import Image
from skimage.metrics import structural_similarity

from iwnerf_ns.capture.pictures import flatten, size_within, to_pixels
from iwnerf_ns.field.checkpoint import Fit
from iwnerf_ns.field.framing import MIN_POINTS
from iwnerf_ns.files import atomic_write
from iwnerf_ns.plugin.data.dataset import PhotoDataset
from iwnerf_ns.plugin.data.parsers import resized
from iwnerf_ns.plugin.data.survey import Survey

MAX_PHOTOS = 24
TILE = 24
MIN_GAIN = 4.5
"""A scene that fits beats a flat picture of each photo's mean colour by at least this many decibels."""
MIN_GAIN_IF_POSES_DISAGREE = 9.0
MIN_AGREEMENT = 0.6
OVERFIT = 5.0
"""Decibels by which the training photos beat the held-out ones, where the scene has only learned those by heart."""
FEW_STEPS = 300
PICTURE_AREA = 400 * 400
WRONG_POSES = "the poses do not belong to these photos, or use other axes; run COLMAP or ns-process-data again"


@dataclass(frozen=True)
class Score:
    psnr: float
    ssim: float
    flat_psnr: float
    """Of each photo's mean colour, which needs no scene."""
    photos: int
    share: float
    """Of those photos' pixels."""


def _decibels(errors: NDArray) -> float:
    return -10 * math.log10(max(float(np.square(errors).mean()), 1e-10))


def _tiles(width: int, height: int, pixels: float) -> NDArray:
    """(tiles, side, side, 2) rows and columns of evenly spread squares, with about `pixels` in all."""
    side = min(TILE, width, height)
    stride = max(side, side * math.sqrt(width * height / pixels))
    counts = [max(1, int(length / stride)) for length in (height, width)]
    starts = [(np.arange(n) + 0.5) * length / n - side / 2 for n, length in zip(counts, (height, width), strict=True)]
    corners = np.stack(np.meshgrid(*starts, indexing="ij"), -1).reshape(-1, 1, 1, 2).astype(int)
    return corners + np.moveaxis(np.indices((side, side)), 0, -1)


def score(model: Model, dataset: PhotoDataset, pixels: int) -> Score:
    """Mean PSNR and SSIM, from evenly spread tiles if the photos have more than `pixels` in all."""
    chosen = range(0, len(dataset), math.ceil(len(dataset) / MAX_PHOTOS))
    cameras, rows = dataset.cameras.to(model.device), []
    for index in chosen:
        data = dataset.get_data(index)
        height, width, _ = data["image"].shape
        tiles = torch.from_numpy(_tiles(width, height, pixels / len(chosen)))
        where = tuple(tiles.unbind(-1))
        photo = data["image"][where].numpy()
        kept = data["mask"][where][..., 0].numpy() if "mask" in data else np.ones(photo.shape[:-1], bool)
        if not kept.any():
            continue
        rays: RayBundle = cameras.generate_rays(index, tiles.reshape(-1, 1, 2) + 0.5)
        render = (
            model.get_outputs_for_camera_ray_bundle(rays)["rgb"][:, 0]
            .nan_to_num()
            .clamp(0, 1)
            .cpu()
            .numpy()
            .reshape(photo.shape)
        )
        render = np.where(kept[..., None], render, photo)
        shown = kept.any((1, 2))
        ssim = mean_ssim(render[shown], photo[shown])
        flat = _decibels(photo[kept] - photo[kept].mean(0))
        rows.append((_decibels((render - photo)[kept]), ssim, flat, kept.size / (width * height)))
    psnr, ssim, flat, share = np.mean(rows or [(0.0,) * 4], 0).tolist()
    return Score(psnr, ssim, flat, len(rows), share)


def mean_ssim(first: NDArray, second: NDArray) -> float:
    """Of tiles (tiles, side, side, 3), with the usual Gaussian window of 11 pixels, or the largest that fits.

    One call takes them all, as a column. Each one's margin, where the window reaches its neighbours, is left out.
    """
    side = first.shape[1]
    margin = min(5, (side - 1) // 2)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "win_size": 2 * margin + 1}
    columns = np.concatenate(first), np.concatenate(second)
    _, similarity = structural_similarity(*columns, data_range=1, channel_axis=-1, full=True, **options)
    return float(similarity.reshape(first.shape)[:, margin : side - margin, margin : side - margin].mean())


def poses_disagree(survey: Survey | None) -> bool:
    return bool(survey and survey.agreement is not None and survey.agreement < MIN_AGREEMENT)


def judge(held_out: Score, training_psnr: float, steps: int, survey: Survey | None) -> Fit:
    needed = MIN_GAIN_IF_POSES_DISAGREE if poses_disagree(survey) else MIN_GAIN
    problem = None
    if not held_out.psnr >= held_out.flat_psnr + needed:
        problem = (
            f"The scene did not fit: held-out photos score {held_out.psnr:.1f} dB, where one flat colour scores "
            f"{held_out.flat_psnr:.1f}. Most likely {_cause(held_out, training_psnr, steps, survey)}."
        )
    return Fit(held_out.psnr, held_out.ssim, training_psnr, problem)


def _cause(held_out: Score, training_psnr: float, steps: int, survey: Survey | None) -> str:
    if poses_disagree(survey):
        return WRONG_POSES
    if steps < FEW_STEPS:
        return f"{steps} steps are too few"
    if survey and len(survey.points) < MIN_POINTS:
        return "the poses are wrong, or neighbouring photos overlap too little: no surface was found between them"
    if training_psnr > held_out.psnr + OVERFIT:
        return "there are too few photos, or some poses are wrong: only the training photos are matched"
    return "the poses or the lens are inexact, or things moved between photos"


def write_picture(model: Model, dataset: PhotoDataset, path: Path) -> None:
    """The middle held-out photo, its render and its depth, side by side."""
    index = len(dataset) // 2
    photo = dataset.photos[index]
    size = size_within(*photo.size, PICTURE_AREA)
    outputs = model.get_outputs_for_camera(resized(dataset.cameras[index : index + 1], [size]).to(model.device))
    nearness = colormaps.apply_depth_colormap(-1 / outputs["depth"].nan_to_num(1.0), outputs["accumulation"])
    rendered = [to_pixels(values.nan_to_num().cpu().numpy()) for values in (outputs["rgb"], nearness)]
    with atomic_write(path) as file:
        Image.fromarray(np.hstack([flatten(replace(photo, size=size).read()), *rendered])).save(file, "PNG")
