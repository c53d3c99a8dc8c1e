"""The files that `ns-iw-extract` leaves: report.json, report.html and the watermark."""

import shlex
from importlib import resources
from pathlib import Path

import jinja2
import msgspec
import numpy as np

from iwnerf_ns.capture.pictures import Pixels, data_url, resize, size_within
from iwnerf_ns.errors import InputError
from iwnerf_ns.report import words
from iwnerf_ns.report.findings import Findings, Report

OUTPUTS = ("report.json", "report.html", "watermark.png", "watermark.mp4", "watermark.wav")


def _thumbnail(pixels: Pixels) -> str:
    pixels = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    return data_url(resize(pixels, size_within(pixels.shape[1], pixels.shape[0], 400 * 400)))


def to_html(findings: Findings) -> str:
    report, watermark = findings.report, None
    if findings.key and findings.extracted:
        frames = {"extracted": findings.extracted.pixels, "original": findings.key.data.watermark.pixels}
        watermark = {name: _thumbnail(np.array(pixels[len(pixels) // 2])) for name, pixels in frames.items()}
    matches = [
        {"name": m.name, "suspect": _thumbnail(m.suspect), "owner": _thumbnail(m.owner)} for m in findings.matches
    ]
    both = ["--radiance"] * bool(report.weights and report.radiance)
    template = resources.files(__package__).joinpath("evidence.html").read_text("utf-8")
    return jinja2.Template(template, autoescape=True).render(
        report=report,
        headline=words.headline(report),
        explanation=words.explanation(report),
        watermark=watermark,
        matches=matches,
        command=shlex.join(["ns-iw-extract", f"./{report.suspect}", "--key", "KEY.iwkey", *both]),
    )


def claim_folder(folder: Path) -> None:
    """Refuse a folder in which a file of ours would replace one that no earlier check wrote."""
    if taken := [name for name in OUTPUTS if (folder / name).exists()]:
        try:
            earlier = msgspec.json.decode((folder / "report.json").read_bytes(), type=Report)
        except (OSError, msgspec.MsgspecError):
            earlier = None
        if earlier is None or (earlier.watermark is None and any(name.startswith("watermark") for name in taken)):
            raise InputError(f"{folder / taken[-1]} exists and is not from an earlier check; name another --output-dir")


def write_report(findings: Findings, folder: Path) -> None:
    """An earlier check's files are removed, so that its watermark never lies beside this one's verdict."""
    claim_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name in OUTPUTS:
        (folder / name).unlink(missing_ok=True)
    (folder / "report.json").write_bytes(msgspec.json.format(msgspec.json.encode(findings.report)))
    (folder / "report.html").write_text(to_html(findings), "utf-8")
    if findings.key and (extracted := findings.extracted):
        medium = findings.key.medium
        medium.write(extracted.pixels, extracted.function, folder / medium.output)
