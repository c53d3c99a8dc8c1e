"""Running a plan against a model, and judging each result with the key."""

import hashlib
import math
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rich.progress import track

from iwnerf_ns.attacks.base import TestRender
from iwnerf_ns.attacks.plan import Chain, Plan
from iwnerf_ns.attacks.stolen import Asset, Model, Stolen
from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.check.case import Case
from iwnerf_ns.check.ownership import examine
from iwnerf_ns.errors import InputError
from iwnerf_ns.evidence.block_search import search_auc
from iwnerf_ns.evidence.watermark import psnr, ssim
from iwnerf_ns.field.checkpoint import require_checkpoint
from iwnerf_ns.files import atomic_write, require_empty
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.keyring import load_keys
from iwnerf_ns.report.suite import SCORED_SIDE, Row, SuiteReport, write_suite_report
from iwnerf_ns.stamp.owner import find_own_key

PROGRESS = "progress"


class Judge:
    """Scores renders of a few held-out views against their photos, and against the untouched model's."""

    def __init__(self, model: Stolen, views: int) -> None:
        scored = model.scored_views()
        self.indices = scored[:: math.ceil(len(scored) / views)]
        self._photos = [model.test_photo(index, SCORED_SIDE) for index in self.indices]
        self._originals = [model.test_render(index, SCORED_SIDE) for index in self.indices]
        self.psnr = self._against_photos(self._originals)

    def _against_photos(self, renders: list[Pixels]) -> float | None:
        scores = [psnr(render, photo) for render, photo in zip(renders, self._photos, strict=True) if photo is not None]
        return float(np.mean(scores)) if scores else None

    def score(self, render: TestRender | None) -> dict[str, float | None]:
        renders = [render(index, SCORED_SIDE) for index in self.indices] if render else []
        scored = self._against_photos(renders) if renders else None
        pairs = list(zip(renders, self._originals, strict=False))
        return {
            "psnr": scored,
            "psnr_drop": None if scored is None or self.psnr is None else self.psnr - scored,
            "psnr_vs_original": float(np.mean([psnr(*pair) for pair in pairs])) if pairs else None,
            "ssim_vs_original": float(np.mean([ssim(new[None], old[None]) for new, old in pairs])) if pairs else None,
        }


def _judge(chain: Chain, model: Stolen, key: Key, judge: Judge, picture: Path) -> Row:
    with tempfile.TemporaryDirectory() as scratch:
        result = chain.run(model, Path(scratch))
        suspect = result.write(Path(scratch))
        # A thief's own record holds the stolen copy untouched, and is no part of what they pass on.
        suspect = require_checkpoint(suspect) if isinstance(result, Model) else suspect
        start = time.perf_counter()
        findings = examine(suspect, Case([key]))
        seconds = time.perf_counter() - start
        scores = judge.score(result.test_render)
    report, extracted = findings.report, findings.extracted
    if extracted:
        Image.fromarray(np.squeeze(extracted.pixels[len(extracted.pixels) // 2])).save(picture)
    return Row(
        attack=chain.name,
        proven=report.proven,
        outcome=report.outcome,
        licensees=[licensee.label for licensee in report.licensees],
        log10_p=report.log10_p,
        weights_z=report.weights.z if report.weights else None,
        weights_log10_p=report.weights.log10_p if report.weights else None,
        radiance_z=report.radiance.z if report.radiance else None,
        basis=report.radiance.basis if report.radiance else None,
        watermark_ssim=extracted.ssim if extracted else None,
        watermark_psnr=extracted.psnr if extracted else None,
        picture=f"{PROGRESS}/{picture.name}" if extracted else None,
        check_seconds=seconds,
        note=" ".join(report.notes),
        **scores,
    )


def _arrays(stolen: Stolen) -> list[NDArray]:
    if isinstance(stolen, Model):
        return list(stolen.saved.tensors.values())
    assert isinstance(stolen, Asset)
    return [stolen.cloud.places, stolen.cloud.colors]


def key_of(stolen: Stolen, path: Path, source: Path | None) -> Key:
    """In `source`, or in the keyring. A 3D file has to be proven to find it."""
    if isinstance(stolen, Model):
        return find_own_key(stolen.saved, source)
    findings = examine(path, Case(load_keys(source)))
    if not (findings.report.proven and findings.key):
        raise InputError(f"{path} is not proven with {source or 'any key in the keyring'}; attack a licensee's copy")
    return findings.key


def run_suite(model: Stolen, key: Key, plan: Plan, folder: Path) -> SuiteReport:
    """Each finished attack is saved under a hash of all that it depends on, so a rerun carries on."""
    if not (folder / PROGRESS).is_dir():
        require_empty(folder)
    (folder / PROGRESS).mkdir(parents=True, exist_ok=True)
    inputs = hashlib.sha256(f"{key.digest} {plan.views} {SCORED_SIDE}".encode())
    for values in _arrays(model):
        inputs.update(values.tobytes())
    judge, rows = Judge(model, plan.views), []
    for chain in track(plan.chains, "Attacking"):
        path = folder / PROGRESS / f"{hashlib.sha256(inputs.digest() + repr(chain).encode()).hexdigest()[:16]}.json"
        if path.exists():
            rows.append(msgspec.json.decode(path.read_bytes(), type=Row))
            continue
        try:
            rows.append(_judge(chain, model, key, judge, path.with_suffix(".png")))
        except InputError as error:
            # Not saved, so that it is tried again once the photos or the record are there.
            rows.append(Row(attack=chain.name, proven=None, note=f"Not run: {error}"))
            continue
        with atomic_write(path) as file:
            file.write(msgspec.json.encode(rows[-1]))
    keyless_auc = (
        search_auc(model.saved.mlp, key.weight_mark.masks) if key.weight_mark and isinstance(model, Model) else {}
    )
    report = SuiteReport(judge.psnr, judge.indices, keyless_auc, rows)
    write_suite_report(report, folder)
    return report
