"""The one exception that users are meant to see."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Bad input. The message is one line that names the file and the cause."""

    def __init__(self, message: str) -> None:
        printable = "".join(char if char.isprintable() else " " for char in message)
        super().__init__(" ".join(printable.split()))


@contextmanager
def reading(source: object, expected: str) -> Iterator[None]:
    """Turn whatever a decoder raises on a bad file into an InputError that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else getattr(error, "strerror", None) or error
        raise InputError(f"{source} is not a readable {expected}: {str(cause)[:200]}") from error


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """At the edge of a command: one line on stderr and exit status 2."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"error: {InputError(str(error))}", file=sys.stderr)
        raise SystemExit(2) from None
