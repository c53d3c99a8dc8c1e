"""The record: a master, and all else that a proof from colours takes from the owner. It lies beside the key."""

import hashlib
import io
import unicodedata
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from iwnerf_ns.color.pattern import ColorMark, Lattices
from iwnerf_ns.errors import InputError, reading
from iwnerf_ns.field.checkpoint import Checkpoint
from iwnerf_ns.files import atomic_write
from iwnerf_ns.marks.copies import FOLDER_SUFFIX, Copies
from iwnerf_ns.marks.key import Key, Label
from iwnerf_ns.points.extent import Extent
from iwnerf_ns.points.formats.kinds import MAX_BYTES, SplatFormat

FORMAT = 2
SUFFIX = ".iwrecord"


@dataclass(frozen=True)
class SplatMaster:
    format: SplatFormat
    name: str
    """Of its file, and of its copies'."""
    count: int
    extent: Extent
    gain: Annotated[float, Meta(gt=0, le=1)]
    """The root mean square by which a stamp changes a Gaussian's base colour."""


@dataclass(frozen=True)
class Statement:
    """The reference: patterns and the fingerprint are derived from its bytes, and it covers the rest by hashes.

    Nothing in it may depend on a pattern.
    """

    stored: Label
    checkpoint_sha256: Label
    landmarks_sha256: Label
    lineage: Label
    """A hash of what stamping leaves unchanged, by which a copy finds its master."""
    weights_z: float | None
    lattices: Lattices = ()
    """Empty without a colour mark."""
    pixel: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """The width in the unit cube of the pixels in which pictures are compared."""
    amplitude: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """The root mean square by which a stamp changes a surface's colour."""
    splat: SplatMaster | None = None
    """None if the master is a NeRF."""
    format: int = FORMAT


@dataclass(frozen=True)
class Format1Statement:
    """Its model is the released one, with the pattern trained in. The fields' names are those in released files."""

    released: Label
    checkpoint_sha256: Label
    landmarks_sha256: Label
    frame_sha256: Label
    rung: Annotated[int, Meta(ge=-60, le=10)] | None
    """The pattern's scale."""
    weights_z: float
    radiance_clarity: tuple[float, ...]
    """z per root lattice node: in the first few of the model's own views, and last in all of them."""
    format: int = 1


READERS: dict[int, type[Statement | Format1Statement]] = {1: Format1Statement, FORMAT: Statement}


@dataclass(frozen=True, eq=False)
class Record:
    path: Path
    key: Key
    statement: Statement | Format1Statement
    statement_bytes: bytes
    """As they were read, once. All that is used of the file is checked against them."""

    @classmethod
    def load(cls, path: Path, key: Key) -> "Record":
        with reading(path, "record"):
            text = _member(path, "statement.json")
            if (version := msgspec.json.decode(text)["format"]) not in READERS:
                raise InputError(f"{path} has record format {version}; upgrade iw-nerf to open it")
            return cls(path, key, msgspec.json.decode(text, type=READERS[version]), text)

    @classmethod
    def save(cls, key: Key, statement: Statement | Format1Statement, model: bytes, landmarks: bytes) -> "Record":
        assert key.path is not None
        stem = key.path.stem.removesuffix(f".{key.id}")
        path = key.path.with_name(f"{stem}.{key.id}.{statement.checkpoint_sha256[:8]}{SUFFIX}")
        # If another release of the same model got there first, its record is the one.
        with suppress(FileExistsError), atomic_write(path, replace=False, mode=0o600) as file:  # noqa: SIM117
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr("statement.json", msgspec.json.encode(statement))
                archive.writestr(_master_member(statement), model)
                archive.writestr("landmarks.bin", landmarks)
        return cls.load(path, key)

    @property
    def fingerprint(self) -> str:
        """A hash over key and record that is safe to publish."""
        return hashlib.sha256(b"iw-nerf/fingerprint\0" + self.key.digest.encode() + self.statement_bytes).hexdigest()

    @property
    def date(self) -> str:
        return self.statement.stored if isinstance(self.statement, Statement) else self.statement.released

    @property
    def released(self) -> str | None:
        """When a model first went out under it."""
        if isinstance(self.statement, Format1Statement):
            return self.date
        return min((copy.released for copy in self.copies.readable if copy.released), default=None)

    @property
    def has_colors(self) -> bool:
        statement = self.statement
        return bool(statement.lattices) if isinstance(statement, Statement) else statement.rung is not None

    @property
    def splat(self) -> SplatMaster | None:
        return self.statement.splat if isinstance(self.statement, Statement) else None

    @property
    def color_mark(self) -> ColorMark:
        assert isinstance(self.statement, Statement)
        return ColorMark(self.key.data.secret, hashlib.sha256(self.statement_bytes).digest(), self.statement.lattices)

    @property
    def copies_folder(self) -> Path:
        return self.path.with_suffix(FOLDER_SUFFIX)

    @cached_property
    def copies(self) -> Copies:
        return Copies.read(self.copies_folder)

    @property
    def labels(self) -> list[str]:
        """The key's own first, which needs no entry."""
        own = unicodedata.normalize("NFC", self.key.data.label)
        return list(dict.fromkeys([own, *(copy.label for copy in self.copies.readable)]))

    def _verified(self, name: str, sha256: str) -> bytes:
        with reading(self.path, "record"):
            data = _member(self.path, name)
            if hashlib.sha256(data).hexdigest() != sha256:
                raise ValueError(f"{name} is not the one that its fingerprint covers")
        return data

    def model_bytes(self) -> bytes:
        """The master's file: a checkpoint, or a splat."""
        return self._verified(_master_member(self.statement), self.statement.checkpoint_sha256)

    def model(self) -> Checkpoint:
        return Checkpoint.read(io.BytesIO(self.model_bytes()), str(self.path))

    def damage(self) -> InputError | None:
        """Reads the whole file."""
        try:
            self.model_bytes()
            self.landmarks_bytes()
        except InputError as error:
            return error
        return None

    def landmarks_bytes(self) -> bytes:
        return self._verified("landmarks.bin", self.statement.landmarks_sha256)


def _master_member(statement: Statement | Format1Statement) -> str:
    return "splat.bin" if isinstance(statement, Statement) and statement.splat else "model.ckpt"


def _member(path: Path, name: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo(name).file_size > MAX_BYTES:
            raise ValueError(f"{name} is larger than {MAX_BYTES >> 30} GB, which is the limit")
        return archive.read(name)


@dataclass
class Records:
    """One key's records. One that cannot be read stops nothing but its own use."""

    readable: list[Record] = field(default_factory=list)
    """Earliest first. Only their statements have been read."""
    unreadable: list[InputError] = field(default_factory=list)

    def whole(self) -> list[Record]:
        """All of them, or InputError."""
        for problem in (*self.unreadable, *filter(None, map(Record.damage, self.readable))):
            raise InputError(f"{problem}; restore it from a backup")
        return self.readable


def find_records(keys: list[Key]) -> dict[str, Records]:
    """By key id, the records in each key's folder. A key may be renamed; a record may not."""
    by_id = {key.id: key for key in keys}
    found = {key.id: Records() for key in keys}
    for folder in {key.path.parent for key in keys if key.path}:
        for path in sorted(folder.glob(f"[!.]*.*.*{SUFFIX}")):
            if key := by_id.get(path.name.split(".")[-3]):
                try:
                    found[key.id].readable.append(Record.load(path, key))
                except InputError as error:
                    found[key.id].unreadable.append(error)
        for copies in sorted(folder.glob(f"[!.]*.*.*{FOLDER_SUFFIX}")):
            if (key := by_id.get(copies.name.split(".")[-3])) and not (path := copies.with_suffix(SUFFIX)).exists():
                found[key.id].unreadable.append(InputError(f"{path}, the master of {copies.name}, is missing"))
    for records in found.values():
        records.readable.sort(key=lambda record: record.date)
    return found
