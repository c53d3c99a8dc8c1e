"""ns-iw-extract"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import tyro
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from iwnerf_ns.cli import command
from iwnerf_ns.errors import InputError
from iwnerf_ns.text import say

PROVEN, NOT_PROVEN = 0, 3


@contextmanager
def progress_bar() -> Iterator[Callable[[str], None]]:
    """On a terminal only. How much an archive holds is not known until it has been read, so the bar has no end."""
    console = Console(stderr=True)
    name = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = (BarColumn(20), TimeElapsedColumn(), name)
    with Progress(*columns, console=console, transient=True, expand=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda text: bar.update(task, description=text)


def run(
    suspect: Path,
    /,
    key: Path | None = None,
    output_dir: Path = Path("iw-report"),
    label: tyro.conf.UseAppendAction[tuple[str, ...]] = (),
    radiance: bool = False,
    weights_only: bool = False,
) -> int:
    """Check whether a suspect derives from your key, and from whose copy. Exits 0 if proven, 3 if not, 2 on bad input.

    Args:
        suspect: A model, a 3D file, a picture or a video, or any folder or archive that holds some.
        key: A key file or a folder of them. By default, every key in the keyring.
        output_dir: Where report.html, report.json and the watermark go. An earlier report moves to `earlier` in it.
        label: A licensee to try besides those in the keyring. It may be repeated.
        radiance: Test a model's renders even when its weights prove it and name its licensee.
        weights_only: Never render a model, for a quick answer.
    """
    from iwnerf_ns.check.ownership import extract
    from iwnerf_ns.report import words

    if radiance and weights_only:
        raise InputError("give one of --radiance and --weights-only")
    renders = True if radiance else False if weights_only else None
    with progress_bar() as progress:
        report = extract(suspect, key, output_dir, radiance=renders, label=label, progress=progress)
    say(words.headline(report), *words.explanation(report))
    if any(place.mark == "weights" for place in report.found) and (watermark := report.watermark):
        say(f"Watermark: {output_dir / watermark.file} ({watermark.psnr:.1f} dB, SSIM {watermark.ssim:.3f})")
    say(f"Report: {output_dir / 'report.html'}")
    return PROVEN if report.proven else NOT_PROVEN


def main(arguments: list[str] | None = None) -> int:
    with command():
        return tyro.cli(run, args=arguments, config=(tyro.conf.FlagCreatePairsOff,))
