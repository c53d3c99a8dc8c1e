"""The files that `ns-iw-extract` leaves: report.json, report.html and the watermark."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

from iwnerf_ns.errors import InputError
from iwnerf_ns.files import atomic_write
from iwnerf_ns.report.findings import Findings
from iwnerf_ns.report.page import to_html

OUTPUTS = ("report.html", "watermark.png", "watermark.mp4", "watermark.wav", "report.json")
"""report.json is written first and moved last, since it says that the others are ours."""
EARLIER = "earlier"


@dataclass(frozen=True)
class _AnyReport:
    """What every version's report.json has."""

    proven: bool
    date: str
    watermark: dict | None


def clear_folder(folder: Path) -> None:
    """Move an earlier check's files to `earlier/DATE`, where they are neither lost nor taken for the next one's."""
    if not (taken := [name for name in OUTPUTS if (folder / name).exists()]):
        return
    try:
        earlier = msgspec.json.decode((folder / "report.json").read_bytes(), type=_AnyReport)
    except (OSError, msgspec.MsgspecError):
        earlier = None
    if foreign := [name for name in taken if not earlier or (name.startswith("watermark") and not earlier.watermark)]:
        raise InputError(f"{folder / foreign[0]} exists and is not from an earlier check; name another --output-dir")
    assert earlier
    date = re.sub(r"[^0-9TZ-]", "", earlier.date)[:20]
    names = itertools.chain([date], (f"{date}-{number}" for number in itertools.count(2)))
    place = next(folder / EARLIER / name for name in names if not (folder / EARLIER / name).exists())
    place.mkdir(parents=True)
    for name in taken:
        (folder / name).rename(place / name)


def write_report(findings: Findings, folder: Path) -> None:
    clear_folder(folder)
    pages = {
        "report.json": msgspec.json.format(msgspec.json.encode(findings.report)),
        "report.html": to_html(findings).encode(),
    }
    for name, content in pages.items():
        with atomic_write(folder / name, replace=False) as file:
            file.write(content)
    if findings.key and (mark := findings.key.weight_mark) and (extracted := findings.extracted):
        mark.medium.write(extracted.pixels, extracted.function, folder / mark.medium.output)
