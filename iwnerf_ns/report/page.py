"""report.html: one file that needs nothing else, and holds nothing secret."""

import math
import shlex
from importlib import resources

import jinja2
import numpy as np
from PIL import Image, ImageDraw

from iwnerf_ns.capture.pictures import Pixels, data_url, resize, size_within
from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.report import words
from iwnerf_ns.report.findings import Findings, Match, Report

MAX_ROWS = 2000
"""Of the list of files. report.json has them all."""
FIRST_PAGE_FILES = 3
THUMBNAIL_AREA = 420 * 420
WATERMARK_CAPTIONS = {
    "sound": "It is a sound, shown as a spectrogram: time runs across, and pitch up.",
    "video": "It is a clip; this is its middle frame.",
    "scene": "It is a 3D scene; this is one view of it.",
}


def _thumbnail(pixels: Pixels, kind: str = "jpeg") -> str:
    pixels = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    return data_url(resize(pixels, size_within(pixels.shape[1], pixels.shape[0], THUMBNAIL_AREA)), kind)


def _outlined(match: Match) -> str | None:
    if match.whole is None:
        return None
    image = Image.fromarray(match.whole)
    corners = [(x * (image.width - 1), y * (image.height - 1)) for x, y in match.place.outline or []]
    unit = math.ceil(max(image.size) / 250)
    for color, width in (("white", 2 * unit), ("#d1242f", unit)):
        ImageDraw.Draw(image).line(corners + corners[:2], color, width, "curve")
    return data_url(np.asarray(image), "jpeg")


def _watermark(findings: Findings) -> dict[str, str] | None:
    """Only where the weights prove. Any others give noise, which would mean nothing to a reader."""
    report, mark = findings.report, findings.key.weight_mark if findings.key else None
    if not (mark and findings.extracted and report.weights and is_proven(report.weights.log10_p, report.keys_tried)):
        return None
    frames = {"extracted": findings.extracted.pixels, "original": mark.watermark.pixels}
    shown = {name: _thumbnail(np.array(pixels[len(pixels) // 2]), "png") for name, pixels in frames.items()}
    return shown | {"caption": WATERMARK_CAPTIONS.get(mark.watermark.kind, "")}


def _command(report: Report) -> str:
    labels = [f"--label={each.label}" for each in report.licensees if each.by == "pattern" and each.label]
    both = ["--radiance"] * bool(report.weights and report.radiance)
    return shlex.join(["ns-iw-extract", f"./{report.suspect}", "--key", "KEY.iwkey", *labels, *both])


def to_html(findings: Findings) -> str:
    report = findings.report
    holding = {place.path for place in report.found}
    # Those with a mark first, then those tested, and last those that were something else.
    files = sorted(report.examined, key=lambda file: (file.path not in holding, not file.tested, file.kind == "other"))
    whole = next((file for file in reversed(report.examined) if file.path == report.suspect), None)
    matches = [
        {
            "name": each.name,
            "whole": _outlined(each),
            "suspect": _thumbnail(each.suspect),
            "owner": _thumbnail(each.owner),
        }
        for each in findings.matches
    ]
    template = resources.files(__package__).joinpath("evidence.html").read_text("utf-8")
    return jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        report=report,
        words=words,
        whole=whole,
        holding=[file for file in files if file.path in holding and file is not whole][:FIRST_PAGE_FILES],
        files=files[:MAX_ROWS],
        tested=sum(file.tested for file in files),
        watermark=_watermark(findings),
        matches=matches,
        command=_command(report),
    )
