"""The commands: parse, call, print."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from iwnerf_ns.errors import exit_on_bad_input


@contextmanager
def command() -> Iterator[None]:
    # nerfstudio warns of torch's deprecations at import, which would bury a one-line error.
    warnings.filterwarnings("ignore", category=FutureWarning)
    with exit_on_bad_input():
        yield


def say(*lines: str) -> None:
    """Print with control characters blanked, since labels and file names are other people's text."""
    for line in lines:
        print("".join(char if char.isprintable() else " " for char in line), flush=True)
