"""ns-iw-extract"""

from pathlib import Path

import tyro

from iwnerf_ns.cli import command
from iwnerf_ns.errors import InputError
from iwnerf_ns.text import say

PROVEN, NOT_PROVEN = 0, 3


def run(
    suspect: Path,
    /,
    key: Path | None = None,
    output_dir: Path = Path("iw-report"),
    radiance: bool = False,
    weights_only: bool = False,
) -> int:
    """Check whether a suspect derives from your key. Exits 0 if proven, 3 if not, 2 on bad input.

    Args:
        suspect: A run or release folder, its config.yml, a checkpoint, an image, a folder of images, or a video.
        key: A key file or a folder of them. By default, every key in the keyring.
        output_dir: Where report.html, report.json and the watermark go.
        radiance: Test a model's renders even when its weights already prove it.
        weights_only: Never render a model, for a quick answer.
    """
    from iwnerf_ns.check.ownership import extract
    from iwnerf_ns.report import words

    if radiance and weights_only:
        raise InputError("give one of --radiance and --weights-only")
    report = extract(suspect, key, output_dir, radiance=True if radiance else False if weights_only else None)
    say(words.headline(report), *words.explanation(report))
    if report.proven and (watermark := report.watermark):
        say(f"Watermark: {output_dir / watermark.file} ({watermark.psnr:.1f} dB, SSIM {watermark.ssim:.3f})")
    say(f"Report: {output_dir / 'report.html'}")
    return PROVEN if report.proven else NOT_PROVEN


def main(arguments: list[str] | None = None) -> int:
    with command():
        return tyro.cli(run, args=arguments, config=(tyro.conf.FlagCreatePairsOff,))
