"""ns-iw-demo"""

from pathlib import Path

import tyro

from iwnerf_ns.cli import command
from iwnerf_ns.text import say


def run(output_dir: Path | None = None) -> int:
    """Make a small scene, train it, and check it with the right key and a wrong one. Nothing is downloaded.

    Args:
        output_dir: A new folder for everything, the key included. By default, a new one in iw-demo.
    """
    from datetime import datetime

    from iwnerf_ns.demo.tour import run_demo

    return 0 if run_demo(output_dir or Path("iw-demo", f"{datetime.now():%Y-%m-%d_%H%M%S}"), say) else 1


def main(arguments: list[str] | None = None) -> int:
    with command():
        return tyro.cli(run, args=arguments)
