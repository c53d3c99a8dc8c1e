"""Archives, known by their first bytes. A member's name is only ever text: its bytes go to a numbered scratch file."""

import bz2
import gzip
import itertools
import lzma
import shutil
import stat
import sys
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from iwnerf_ns.errors import cause_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_UNPACKED = 256 * 2**30
MAX_RATIO = 200
ALWAYS_ALLOWED = 2**30
"""Beyond this many bytes, an archive may unpack to at most `MAX_RATIO` times its size."""
LINK = "it is a link or a device, and those are never followed"


class TooLargeError(Exception):
    """It ends the archive, where other faults end only the member that has them."""


class Scratch:
    """Where one archive on disk, and all inside it, is unpacked."""

    def __init__(self, folder: Path, packed_bytes: int) -> None:
        self._paths = (folder / str(number) for number in itertools.count())
        self._limit = min(max(ALWAYS_ALLOWED, MAX_RATIO * packed_bytes), MAX_UNPACKED)
        self._written = 0

    def expect(self, size: int) -> None:
        if self._written + size > self._limit:
            raise TooLargeError(
                f"it unpacks to more than {self._limit / 2**30:.3g} GB, which is the limit for its size"
            )

    def new_file(self) -> "ScratchFile":
        return ScratchFile(next(self._paths), self)

    def count(self, size: int) -> None:
        self.expect(size)
        self._written += size

    def copy(self, source: IO[bytes]) -> Path:
        file = self.new_file()
        shutil.copyfileobj(source, file, 2**20)
        return file.path


class ScratchFile:
    """Counts what is written to it. py7zr can write to one too."""

    def __init__(self, path: Path, scratch: Scratch) -> None:
        self.path, self._scratch = path, scratch
        path.touch(0o600, exist_ok=False)

    def write(self, data: bytes) -> int:
        self._scratch.count(len(data))
        with self.path.open("ab") as file:
            return file.write(data)

    def seekable(self) -> bool:
        return False

    def close(self) -> None:
        """It is open only during a write, since an archive may hold more files than a process may open."""


@dataclass(frozen=True)
class Member:
    name: str
    """Empty for the content of a compressed file."""
    path: Path | None
    problem: str = ""
    """Why there is no path."""


def _zip_members(path: Path, scratch: Scratch) -> Iterator[Member]:
    with zipfile.ZipFile(path) as archive:
        scratch.expect(sum(entry.file_size for entry in archive.infolist()))
        for entry in archive.infolist():
            if stat.S_ISLNK(entry.external_attr >> 16):
                yield Member(entry.filename, None, LINK)
            elif not entry.is_dir():
                yield _zip_member(archive, entry, scratch)


def _zip_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, scratch: Scratch) -> Member:
    if entry.flag_bits & 1:
        return Member(entry.filename, None, "it needs a password; unpack it first")
    try:
        with archive.open(entry) as source:
            return Member(entry.filename, scratch.copy(source))
    except TooLargeError:
        raise
    except Exception as error:
        return Member(entry.filename, None, f"it could not be unpacked: {cause_of(error)}")


def _tar_members(path: Path, scratch: Scratch) -> Iterator[Member]:
    with tarfile.open(path, "r:") as archive:
        for entry in archive:
            if entry.isreg() and (source := archive.extractfile(entry)):
                scratch.expect(entry.size)
                yield Member(entry.name, scratch.copy(source))
            elif not entry.isdir():
                yield Member(entry.name, None, LINK)
        # tarfile ends without a word at a damaged or missing header.
        with path.open("rb") as file:
            file.seek(archive.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise ValueError("it is cut short or damaged")


def _7z_members(path: Path, scratch: Scratch) -> Iterator[Member]:
    import py7zr

    class Files(py7zr.WriterFactory):
        def create(self, filename: str) -> Any:
            written.append(Member(filename, (file := scratch.new_file()).path))
            return file

    written: list[Member] = []
    # Given a file rather than a name, py7zr works in this thread, and in the archive's order.
    with path.open("rb") as file, py7zr.SevenZipFile(file) as archive:
        if archive.needs_password():
            raise ValueError("it needs a password; unpack it first")
        entries = [entry for entry in archive.list() if not entry.is_directory]
        scratch.expect(sum(entry.uncompressed for entry in entries))
        yield from (Member(entry.filename, None, LINK) for entry in entries if not entry.is_file)
        archive.extract(targets=[entry.filename for entry in entries if entry.is_file], factory=Files())
    yield from written


def _decompressed(opener: Callable[[Path], Any], path: Path, scratch: Scratch) -> Iterator[Member]:
    file = scratch.new_file()
    try:
        with opener(path) as source:
            shutil.copyfileobj(source, file, 2**20)
    except EOFError:
        # The first part of a broken download may hold whole files.
        yield Member("", file.path)
        raise
    yield Member("", file.path)


def _unsupported(name: str, path: Path, scratch: Scratch) -> Iterator[Member]:
    raise ValueError(f"iw-nerf does not open {name} archives; unpack it first")


Unpacker = Callable[[Path, Scratch], Iterator[Member]]
SIGNATURES: list[tuple[int, bytes, Unpacker]] = [
    (0, b"PK\x03\x04", _zip_members),
    (0, b"7z\xbc\xaf\x27\x1c", _7z_members),
    (0, b"\x1f\x8b\x08", partial(_decompressed, gzip.open)),
    (4, b"1AY&SY", partial(_decompressed, bz2.open)),
    (0, b"\xfd7zXZ\x00", partial(_decompressed, lzma.open)),
    (0, b"\x28\xb5\x2f\xfd", partial(_decompressed, zstd.open)),
    (257, b"ustar", _tar_members),
    (0, b"Rar!\x1a\x07", partial(_unsupported, "RAR")),
]


def unpacker_for(head: bytes) -> Unpacker | None:
    """By a file's first 512 bytes."""
    return next((unpack for offset, magic, unpack in SIGNATURES if head.startswith(magic, offset)), None)
