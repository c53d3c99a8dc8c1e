"""An attack suite's results as JSON, a table and plots."""

import math
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from matplotlib.figure import Figure
from PIL import Image

from iwnerf_ns.evidence.verdict import PROVEN_LOG10_P
from iwnerf_ns.report.findings import Outcome
from iwnerf_ns.report.tables import markdown_table

SCORED_SIDE = 640
DAMAGE_DB = 3.0
PICTURES_PER_ROW = 8


@dataclass(frozen=True, kw_only=True)
class Row:
    attack: str
    proven: bool | None
    """None if the attack could not be run."""
    outcome: Outcome | None = None
    licensees: list[str] = field(default_factory=list)
    """Those named."""
    psnr: float | None = None
    psnr_drop: float | None = None
    """Against the photos; None without them, and for video."""
    psnr_vs_original: float | None = None
    ssim_vs_original: float | None = None
    log10_p: float | None = None
    weights_z: float | None = None
    weights_log10_p: float | None = None
    radiance_z: float | None = None
    basis: str | None = None
    watermark_ssim: float | None = None
    watermark_psnr: float | None = None
    picture: str | None = None
    check_seconds: float | None = None
    note: str = ""


@dataclass(frozen=True)
class SuiteReport:
    psnr: float | None
    """Of the untouched model."""
    scored_views: list[int]
    keyless_auc: dict[int, dict[str, float]]
    results: list[Row]

    def table(self) -> str:
        verdicts = {"proven": "proven", "not-found": "NOT FOUND", "not-tested": "NOT TESTED", None: "not run"}
        rows = [
            {
                "attack": row.attack,
                "dB lost": row.psnr_drop,
                "dB to the original": row.psnr_vs_original,
                "verdict": verdicts[row.outcome],
                "named": ", ".join(label or "(no label)" for label in row.licensees),
                "log10 p": None if row.log10_p is None else round(row.log10_p),
                "watermark SSIM": row.watermark_ssim,
                "note": row.note or ("rests on the record" if row.basis == "record" else None),
            }
            for row in self.results
        ]
        worst = ", ".join(f"{max(layer.values()):.2f}" for layer in self.keyless_auc.values())
        search = f"\n\nKeyless search for the block, best AUC in each layer: {worst}" if worst else ""
        views = ", ".join(map(str, self.scored_views))
        scoring = f"\n\nDamage is scored on the middle of test views {views}, up to {SCORED_SIDE} pixels each way."
        return markdown_table(rows) + scoring + search


def write_suite_report(report: SuiteReport, folder: Path) -> None:
    (folder / "report.json").write_bytes(msgspec.json.format(msgspec.json.encode(report)))
    (folder / "report.md").write_text(report.table() + "\n", "utf-8")
    _plot_damage(report.results).savefig(folder / "damage.png")
    _plot_pruning(report.results).savefig(folder / "pruning.png")
    _plot_pictures(report.results, folder).savefig(folder / "watermarks.png")


def _plot_damage(rows: list[Row]) -> Figure:
    figure = Figure((8, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="scene damage, dB", ylabel="evidence, -log10 p")
    axes.set_xscale("symlog", linthresh=1)
    axes.set_yscale("symlog")
    for proven, color, label in ((True, "tab:green", "proven"), (False, "tab:red", "not proven")):
        points = [
            (row.psnr_drop, -(row.log10_p or 0)) for row in rows if row.proven is proven and row.psnr_drop is not None
        ]
        axes.scatter([x for x, _ in points], [y for _, y in points], c=color, label=label)
    axes.axhline(-PROVEN_LOG10_P, color="grey", linestyle="--", label="proof")
    axes.axvline(DAMAGE_DB, color="grey", linestyle=":", label=f"{DAMAGE_DB:g} dB")
    axes.legend()
    return figure


def _plot_pruning(rows: list[Row]) -> Figure:
    curves: dict[str, list[tuple[float, Row]]] = {}
    for row in rows:
        if match := re.fullmatch(r"prune ([^>]*)rate=([\d.]+)([^>]*)", row.attack):
            curves.setdefault((match[1] + match[3]).strip() or "default", []).append((float(match[2]), row))
    figure = Figure((11, 4.5), layout="constrained")
    scene, mark = figure.subplots(1, 2, subplot_kw={"xlabel": "share pruned"})
    scene.set_ylabel("scene PSNR, dB")
    mark.set_ylabel("watermark SSIM")
    for label, points in curves.items():
        rates = [rate for rate, _ in points]
        scene.plot(rates, [row.psnr or row.psnr_vs_original for _, row in points], "o-", label=label)
        mark.plot(rates, [row.watermark_ssim for _, row in points], "o-")
    if curves:
        scene.legend(fontsize=7)
    return figure


def _plot_pictures(rows: list[Row], folder: Path) -> Figure:
    shown = [(row, folder / row.picture) for row in rows if row.picture]
    lines = max(1, math.ceil(len(shown) / PICTURES_PER_ROW))
    figure = Figure((2 * PICTURES_PER_ROW, 2.3 * lines))
    figure.subplots_adjust(0.01, 0.01, 0.99, 1 - 0.25 / lines, hspace=0.45)
    for index, (row, path) in enumerate(shown, 1):
        axes = figure.add_subplot(lines, PICTURES_PER_ROW, index)
        axes.imshow(Image.open(path), cmap="gray")
        axes.set_title(
            textwrap.fill(row.attack, 32), fontsize=7, color="black" if row.proven else "red", parse_math=False
        )
        axes.set_axis_off()
    return figure
