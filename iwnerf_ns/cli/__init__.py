"""The commands: parse, call, print."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from iwnerf_ns.errors import exit_on_bad_input, exit_on_signals


@contextmanager
def command() -> Iterator[None]:
    # nerfstudio warns of torch's deprecations at import, which would bury a one-line error.
    warnings.filterwarnings("ignore", category=FutureWarning)
    with exit_on_signals(), exit_on_bad_input():
        yield
