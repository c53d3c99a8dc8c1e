"""What an experiment can measure on a trained run. Each measure gives table rows, and may draw into the folder."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image

from iwnerf_ns.attacks.plan import Plan
from iwnerf_ns.attacks.retrain import train_further
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.attacks.suite import run_suite
from iwnerf_ns.capture.photos import Photo
from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.check.ownership import check_weights
from iwnerf_ns.errors import InputError
from iwnerf_ns.evidence.block_search import search_auc
from iwnerf_ns.evidence.watermark import psnr, read_block, ssim
from iwnerf_ns.field.checkpoint import PhotoFile
from iwnerf_ns.field.scene import Scene
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.weight_mark import WeightMark
from iwnerf_ns.plugin.config import IwTrainerConfig
from iwnerf_ns.plugin.pipeline import load_lpips

Rows = list[dict[str, Any]]
FLIPS = (0, 2, 4, 8, 16, 32, 64)
DRAWS = 8


@dataclass(frozen=True)
class Subject:
    model: Model
    config: IwTrainerConfig
    maybe_key: Key | None
    attacks: list[Any]
    views: int
    folder: Path

    @property
    def key(self) -> Key:
        if self.maybe_key is None:
            raise InputError("this measure needs a marked run")
        return self.maybe_key

    @property
    def mark(self) -> WeightMark:
        assert self.key.weight_mark
        return self.key.weight_mark


def _scores(model: Model, views: int) -> dict[str, float]:
    count = len(model.saved.header.test)
    pairs = [(model.test_render(i), model.test_photo(i)) for i in range(0, count, math.ceil(count / views))]
    return _mean([_compare(render, photo) for render, photo in pairs if photo is not None])


def _compare(render: Pixels, photo: Pixels) -> dict[str, float]:
    scores = {"PSNR": psnr(render, photo), "SSIM": ssim(render[None], photo[None])}
    for lpips in load_lpips(torch.device("cpu")):
        scores["LPIPS"] = float(lpips(*(torch.tensor(image).permute(2, 0, 1)[None] / 255 for image in (render, photo))))
    return scores


def _mean(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def quality(subject: Subject) -> Rows:
    row: dict[str, Any] = {**_scores(subject.model, subject.views)}
    if subject.maybe_key:
        report = check_weights(subject.model.saved.tensors, [subject.key]).report
        assert report.weights and report.watermark and report.key
        row |= {"proven": report.proven, "bit-exact": report.weights.lossless, "watermark SSIM": report.watermark.ssim}
        row |= {f"e by {unit}": rate for unit, rate in report.key.expansion_rate.items()}
    return [row]


def lsb(subject: Subject) -> Rows:
    """The baseline that hides bits in the photos' lowest bit: retrain on such photos and read a render."""
    model, header = subject.model, subject.model.saved.header
    assert model.saved.training is not None
    bits = np.random.default_rng(0).integers(2, size=4096, dtype=np.uint8)
    with tempfile.TemporaryDirectory() as scratch:
        files, masks = [], []
        for index, (file, view) in enumerate(zip(model.saved.training.train, header.views, strict=True)):
            pixels = Photo(Path(file.path), file.as_shown, (view.width, view.height)).read()
            pixels[..., :3] = pixels[..., :3] & 0xFE | np.resize(bits, pixels[..., :3].shape)
            files.append(PhotoFile(f"{scratch}/{index}.png", mask=file.mask))
            masks.append(pixels[..., 3] == 255 if pixels.shape[-1] == 4 else np.ones(pixels.shape[:2], bool))
            Image.fromarray(pixels).save(files[-1].path, compress_level=1)
        config = subject.config.changed(output_dir=Path(scratch), data=None)
        config.pipeline.datamanager.data = None
        config.pipeline.datamanager.dataparser.data = Path()
        fresh = Scene(header.architecture, header.space).state_dict()
        start = model.with_tensors({f"scene.{name}": values.numpy() for name, values in fresh.items()})
        marked = train_further(start, config, header.train, files)
    render = marked.shot(header.views[0]).pixels
    agree = ((render & 1) == np.resize(bits, render.shape))[masks[0]]
    return [_scores(marked, subject.views) | {"bits recovered (0.5 is chance)": float(agree.mean())}]


def attacks(subject: Subject) -> Rows:
    plan = Plan.parse({"attacks": subject.attacks, "views": subject.views})
    if subject.maybe_key is None:
        with tempfile.TemporaryDirectory() as scratch:
            results = {chain.name: chain.run(subject.model, Path(scratch)) for chain in plan.chains}
        return [
            {"step": name, **_scores(model, subject.views)}
            for name, model in results.items()
            if isinstance(model, Model)
        ]
    return [
        {
            "step": row.attack,
            "PSNR": row.psnr,
            "proven": row.proven,
            "watermark PSNR": row.watermark_psnr,
            "watermark SSIM": row.watermark_ssim,
        }
        for row in run_suite(subject.model, subject.key, plan, subject.folder).results
    ]


def histograms(subject: Subject) -> Rows:
    weights, masks = subject.model.saved.mlp, subject.mark.masks
    blocks = masks.blocks()
    figure = Figure((12, 2.6 * math.ceil(len(blocks) / 4)), layout="constrained")
    for place, (name, index) in enumerate(blocks.items(), 1):
        frozen = np.zeros(weights[name].shape, bool)
        frozen[index] = True
        axes = figure.add_subplot(math.ceil(len(blocks) / 4), 4, place, title=f"matrix {place}", yticks=[])
        for label, values in (("watermark", weights[name][frozen]), ("carrier", weights[name][~frozen])):
            axes.hist(values, 40, density=bool(len(values)), histtype="step", label=label)
    figure.axes[0].legend()
    figure.savefig(subject.folder / "histograms.png")
    found = search_auc(weights, masks).values()
    return [{"step": f"layer {place}", "keyless AUC": max(layer.values())} for place, layer in enumerate(found, 1)]


def mask_bits(subject: Subject) -> Rows:
    """Flip bits in pairs, one on and one off in a layer, since the network's size is fixed."""
    masks, generator = subject.mark.masks, np.random.default_rng(0)
    layers = [layer for layer in masks.neurons if not masks.bits(layer).all()]

    def read(flips: int) -> dict[str, float]:
        neurons = dict(masks.neurons)
        for layer in generator.choice(layers, flips // 2).tolist():
            spare = np.setdiff1d(np.arange(masks.widths[layer]), neurons[layer])
            kept = np.delete(neurons[layer], generator.integers(len(neurons[layer])))
            neurons[layer] = np.sort(np.append(kept, generator.choice(spare)))
        extracted = read_block(subject.mark, np.stack(replace(masks, neurons=neurons).take(subject.model.saved.mlp)))
        return {"watermark PSNR": extracted.psnr, "watermark SSIM": extracted.ssim}

    counts = FLIPS if layers else (0,)
    return [{"step": f"{flips} bits", **_mean([read(flips) for _ in range(DRAWS)])} for flips in counts]


MEASURES: dict[str, Callable[[Subject], Rows]] = {
    "quality": quality,
    "lsb": lsb,
    "attacks": attacks,
    "histograms": histograms,
    "mask-bits": mask_bits,
}
