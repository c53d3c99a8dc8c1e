"""Writes that a kill at any moment leaves whole or absent."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from iwnerf_ns.errors import InputError

PARTIAL = ".partial-"


@contextmanager
def atomic_write(
    path: Path, *, replace: bool = True, mode: int = 0o644, scratch: Path | None = None
) -> Iterator[IO[bytes]]:
    """Write to a temporary file in `scratch` (by default beside `path`), then put it in place in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, temporary = tempfile.mkstemp(prefix=PARTIAL, dir=scratch or path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.chmod(temporary, mode)
        # Unlike a rename, a link fails if the name is taken.
        (os.replace if replace else os.link)(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def require_empty(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists and is not an empty folder; name a new one")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Fill a hidden folder beside `path`, then give it that name. Nothing is ever overwritten."""
    require_empty(path)
    path = path.resolve()
    staging = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    staging.mkdir(parents=True)
    try:
        yield staging
        staging.replace(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def sha256_of(*paths: Path) -> str:
    """The SHA-256 of the files' contents, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest()
