"""The record: what the owner fixed at release, kept beside the key."""

import hashlib
import io
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from iwnerf_ns.errors import InputError, reading
from iwnerf_ns.field.archive import MAX_BYTES
from iwnerf_ns.field.checkpoint import Checkpoint
from iwnerf_ns.files import atomic_write
from iwnerf_ns.marks.key import Key, Label

FORMAT = 1
SUFFIX = ".iwrecord"
LANDMARK = np.dtype([("view", "<u2"), ("point", "<f4", 3), ("descriptor", "u1", 128)])
"""A SIFT feature of one of the owner's renders, and where in the scene it lies."""


@dataclass(frozen=True)
class Statement:
    """The part that the fingerprint covers directly. It covers the rest through the hashes."""

    released: Label
    checkpoint_sha256: Label
    landmarks_sha256: Label
    frame_sha256: Label
    """Equal for models of one capture, whose geometry can therefore stand in for each other's."""
    rung: Annotated[int, Meta(ge=-60, le=10)] | None
    weights_z: float
    radiance_clarity: tuple[float, ...]
    """z per root lattice node: in the first few of the model's own views, and last in all of them."""
    format: int = FORMAT


@dataclass(frozen=True)
class Record:
    path: Path
    statement: Statement
    fingerprint: str
    """A hash over key and record that is safe to publish."""

    @classmethod
    def load(cls, path: Path, key: Key) -> "Record":
        with reading(path, "record"):
            text = _member(path, "statement.json")
            if (version := msgspec.json.decode(text)["format"]) != FORMAT:
                raise InputError(f"{path} has record format {version}; upgrade iw-nerf to open it")
            statement = msgspec.json.decode(text, type=Statement)
        return cls(path, statement, fingerprint(key, text))

    @classmethod
    def save(cls, key: Key, statement: Statement, model: bytes, landmarks: bytes) -> "Record":
        assert key.path is not None
        stem = key.path.stem.removesuffix(f".{key.id}")
        path = key.path.with_name(f"{stem}.{key.id}.{statement.checkpoint_sha256[:8]}{SUFFIX}")
        # If another release of the same model got there first, its record is the one.
        with suppress(FileExistsError), atomic_write(path, replace=False, mode=0o600) as file:  # noqa: SIM117
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr("statement.json", msgspec.json.encode(statement))
                archive.writestr("model.ckpt", model)
                archive.writestr("landmarks.bin", landmarks)
        return cls.load(path, key)

    def _verified(self, name: str, sha256: str) -> bytes:
        with reading(self.path, "record"):
            data = _member(self.path, name)
            if hashlib.sha256(data).hexdigest() != sha256:
                raise ValueError(f"{name} is not the one that its fingerprint covers")
        return data

    def model_bytes(self) -> bytes:
        return self._verified("model.ckpt", self.statement.checkpoint_sha256)

    def model(self) -> Checkpoint:
        return Checkpoint.read(io.BytesIO(self.model_bytes()), str(self.path))

    def damage(self) -> InputError | None:
        """Reads the whole file."""
        try:
            self.model_bytes()
            self.landmarks()
        except InputError as error:
            return error
        return None

    def landmarks(self) -> NDArray:
        with reading(self.path, "record"):
            return np.frombuffer(self._verified("landmarks.bin", self.statement.landmarks_sha256), LANDMARK)


def fingerprint(key: Key, statement: bytes) -> str:
    return hashlib.sha256(b"iw-nerf/fingerprint\0" + key.digest.encode() + statement).hexdigest()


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
    for records in found.values():
        records.readable.sort(key=lambda record: record.statement.released)
    return found
