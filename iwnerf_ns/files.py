"""Writes that a kill at any moment leaves whole or absent."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from iwnerf_ns.errors import InputError

Location = str | os.PathLike[str]
PARTIAL = ".partial-"


@contextmanager
def atomic_write(
    path: Path, *, replace: bool = True, mode: int = 0o644, scratch: Path | None = None
) -> Iterator[IO[bytes]]:
    """Write to a temporary file in `scratch` (by default beside `path`), then put it in place in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = (scratch or path.parent) / f"{PARTIAL}{secrets.token_hex(8)}"
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else _put_in_new_place)(temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def _put_in_new_place(source: Path, path: Path) -> None:
    """Raises FileExistsError if the name is taken."""
    try:
        os.link(source, path)
    except FileExistsError:
        raise
    except OSError:
        # exFAT and many network shares have no links, so there the name is claimed first.
        path.touch(0o600, exist_ok=False)
        os.replace(source, path)


def claim(lock_file: Path, folder: Path) -> Any:
    """A lock that says "this process is writing `folder`". The system frees it if the process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another process is writing {folder}; name another folder") from None
    return lock


def require_empty(path: Path) -> None:
    """What a killed writer left behind does not count."""
    if path.exists() and (not path.is_dir() or any(not child.name.startswith(PARTIAL) for child in path.iterdir())):
        raise InputError(f"{path} already exists and is not an empty folder; name a new one")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Fill a hidden folder, then give its contents to `path`. Nothing is ever overwritten.

    The hidden folder's name is fixed, so that the next attempt clears away what a killed one left.
    """
    require_empty(path)
    path = path.resolve()
    # A folder that exists may be a mount point, which cannot be replaced, nor filled by a rename from outside.
    existed = path.exists()
    staging = (path if existed else path.parent) / f"{PARTIAL}{path.name}"
    content = staging / "content"
    staging.mkdir(parents=True, exist_ok=True)
    lock = claim(staging / "lock", path)
    try:
        require_empty(path)
        shutil.rmtree(content, ignore_errors=True)
        content.mkdir()
        yield content
        for source, target in [(c, path / c.name) for c in content.iterdir()] if existed else [(content, path)]:
            source.rename(target)
    finally:
        shutil.rmtree(content, ignore_errors=True)
        lock.release()
        shutil.rmtree(staging, ignore_errors=True)


def sha256_of(*paths: Path) -> str:
    """The SHA-256 of the files' contents, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest()
