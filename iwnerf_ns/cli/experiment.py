"""ns-iw-experiment"""

from pathlib import Path

import tyro

from iwnerf_ns.cli import command
from iwnerf_ns.text import say


def run(
    experiments: list[Path], /, scenes: Path, output_dir: Path, watermark: Path | None = None, reduced: bool = False
) -> None:
    """Run the paper's experiments. Run it again to carry on after an interruption.

    Args:
        experiments: Files such as configs/paper/*.yml.
        scenes: The folder that holds the scenes they name.
        output_dir: Where runs, keys, tables and plots go.
        watermark: Any watermark that ns-train takes; the paper uses a second scene. By default, a line of text.
        reduced: A size that a CPU finishes in minutes.
    """
    from iwnerf_ns.experiments.runner import Lab

    lab = Lab(scenes, watermark, output_dir, reduced, say)
    for path in experiments:
        say(*lab.run(path).splitlines(), "")


def main(arguments: list[str] | None = None) -> None:
    with command():
        tyro.cli(run, args=arguments, config=(tyro.conf.FlagCreatePairsOff,))
