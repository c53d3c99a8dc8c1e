"""The one exception that users are meant to see, and how a command ends early."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from iwnerf_ns.text import showable

OUT_OF_MEMORY = ("can't allocate memory", "out of memory", "not enough memory")
"""What torch's RuntimeError says on a CPU, on a GPU and on Windows."""


class InputError(Exception):
    """Bad input. The message is one line that names the file and the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(filter(None, showable(message).split(" "))))


@contextmanager
def reading(source: object, expected: str) -> Iterator[None]:
    """Turn whatever a decoder raises on a bad file into an InputError that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{source} is not a readable {expected}: {cause_of(error)}") from error


def cause_of(error: Exception) -> str:
    """A decoder's or the system's own words, without the path that an OSError adds."""
    cause = f"{error} is missing" if isinstance(error, KeyError) else getattr(error, "strerror", None) or error
    return str(cause)[:200] or type(error).__name__


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """At the edge of a command: one line on stderr and exit status 2."""
    try:
        yield
    except (InputError, OSError, MemoryError, RuntimeError) as error:
        if (cause := _cause(error)) is None:
            raise
        print(f"error: {InputError(cause)}", file=sys.stderr)
        raise SystemExit(2) from None


def _cause(error: Exception) -> str | None:
    """None for a fault of this program, which keeps its traceback."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, InputError | OSError):
        return str(error)
    if isinstance(error, MemoryError) or any(words in str(error) for words in OUT_OF_MEMORY):
        return "there is not enough memory; close other programs or, in training, use fewer rays or smaller photos"
    return None


@contextmanager
def on_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle` with the signal's number on Ctrl-C, or on a request to terminate."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, lambda number, _: handle(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def exit_as_signalled(number: int) -> None:
    raise SystemExit(128 + number)


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Unwind, so that nothing half-written stays, and exit with the shell's status for that signal."""
    with on_signals(exit_as_signalled):
        yield
