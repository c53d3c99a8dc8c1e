"""Every file in a download, one at a time."""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from iwnerf_ns.errors import InputError, cause_of
from iwnerf_ns.files import sha256_of
from iwnerf_ns.intake.archives import LINK, Member, Scratch, TooLargeError, unpacker_for
from iwnerf_ns.intake.companions import Companions
from iwnerf_ns.text import showable

MAX_FILES = 200_000
MAX_NESTING = 10
"""Of archives inside archives. A compressed tar counts as two."""
HEAD_BYTES = 512


@dataclass(frozen=True, eq=False)
class File:
    """One that is still in an archive is on disk only until the walk leaves that archive."""

    name: str
    """Its path within the download, as text that is safe to show."""
    path: Path | None = None
    size: int | None = None
    sha256: str | None = None
    head: bytes = b""
    is_archive: bool = False
    problem: str | None = None
    """Why it, or the rest of it, could not be reached."""
    companions: Companions | None = None


def walk(download: Path, is_single: Callable[[File], bool]) -> Iterator[File]:
    """An archive comes after its members. `is_single` tells the zips that are one thing, such as a checkpoint."""
    for count, file in enumerate(_walk(download, is_single)):
        if count == MAX_FILES:
            raise _too_many(download)
        yield file


def _too_many(download: Path) -> InputError:
    return InputError(f"{download} holds more than {MAX_FILES:,} files, which is the limit; check it in parts")


def _walk(download: Path, is_single: Callable[[File], bool]) -> Iterator[File]:
    files = list_files(download)
    listing = {file.name: file.path for file in files if file.path}
    for file in files:
        if file.path is None:
            yield file
            continue
        companions = Companions(file.name, lambda: listing) if download.is_dir() else Companions.beside(download)
        found = _described(file.name, file.path, companions)
        if found.problem or not unpacker_for(found.head) or is_single(found):
            yield found
            continue
        with tempfile.TemporaryDirectory(prefix="iw-nerf-") as folder:
            yield from _unpacked(found, Scratch(Path(folder), found.size or 0), is_single, 1)


def list_files(download: Path) -> list[File]:
    """What is on disk, by name, with nothing read yet."""
    if not download.exists():
        raise InputError(f"{download} does not exist")
    if not download.is_dir():
        name = showable(download.name)
        return [File(name, download) if download.is_file() else File(name, problem=LINK)]
    files, folders = [], [download]
    while folders:
        folder = folders.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            files.append(File(_name_within(download, folder), problem=f"it could not be opened: {cause_of(error)}"))
            continue
        for entry in entries:
            path = Path(entry.path)
            if entry.is_dir(follow_symlinks=False):
                folders.append(path)
            elif entry.is_file(follow_symlinks=False):
                files.append(File(_name_within(download, path), path))
            else:
                files.append(File(_name_within(download, path), problem=LINK))
        if len(files) > MAX_FILES:
            raise _too_many(download)
    return sorted(files, key=lambda file: file.name)


def _name_within(download: Path, path: Path) -> str:
    return showable(path.relative_to(download).as_posix())


def _described(name: str, path: Path, companions: Companions) -> File:
    try:
        with path.open("rb") as file:
            return File(name, path, path.stat().st_size, sha256_of(path), file.read(HEAD_BYTES), companions=companions)
    except OSError as error:
        return File(name, problem=f"it could not be opened: {cause_of(error)}")


def _as_archive(file: File, problem: str | None) -> File:
    return File(file.name, None, file.size, file.sha256, is_archive=True, problem=problem)


def _unpacked(archive: File, scratch: Scratch, is_single: Callable[[File], bool], depth: int) -> Iterator[File]:
    if depth > MAX_NESTING:
        yield _as_archive(archive, f"it lies inside more than {MAX_NESTING} archives, which is the limit")
        return
    members, problem = _members(archive, scratch)
    names = [f"{archive.name}/{showable(member.name or Path(archive.name).stem)}" for member in members]
    listing = {name: member.path for name, member in zip(names, members, strict=True) if member.path}
    for name, member in zip(names, members, strict=True):
        if member.path is None:
            yield File(name, problem=member.problem)
            continue
        found = _described(name, member.path, Companions(name, lambda: listing))
        if unpacker_for(found.head) and not is_single(found):
            yield from _unpacked(found, scratch, is_single, depth + 1)
        else:
            yield found
    for path in (member.path for member in members if member.path):
        path.unlink()
    yield _as_archive(archive, problem)


def _members(archive: File, scratch: Scratch) -> tuple[list[Member], str | None]:
    """All are unpacked before any is read, since a mesh needs its texture. Also, why the rest could not be."""
    unpack, members = unpacker_for(archive.head), []
    assert unpack and archive.path
    try:
        for member in itertools.islice(unpack(archive.path, scratch), MAX_FILES + 1):
            members.append(member)
    except MemoryError:
        raise
    except TooLargeError as error:
        return members, str(error)
    except Exception as error:
        return members, f"it is not a readable archive: {cause_of(error)}"
    return members, None
