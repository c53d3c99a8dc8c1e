"""The commands: parse, call, print."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from iwnerf_ns.errors import exit_on_bad_input, exit_on_signals

OBJECTS_PER_COLLECTION = 50_000


def collect_garbage_rarely() -> None:
    """Importing torch makes a million objects, and searching them for cycles is much of a short command."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)


@contextmanager
def command() -> Iterator[None]:
    collect_garbage_rarely()
    # nerfstudio warns of torch's deprecations at import, which would bury a one-line error.
    warnings.filterwarnings("ignore", category=FutureWarning)
    with exit_on_signals(), exit_on_bad_input():
        yield
