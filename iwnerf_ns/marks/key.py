"""The key: a secret, and what the owner hid with it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from iwnerf_ns.errors import InputError, reading
from iwnerf_ns.files import atomic_write
from iwnerf_ns.marks.secret import SECRET_BYTES, Secret
from iwnerf_ns.marks.weight_mark import WeightData, WeightMark
from iwnerf_ns.text import showable

FORMAT = 2
SUFFIX = ".iwkey"
MAX_BYTES = 256 * 2**20
MAX_LABEL = 200
Label = Annotated[str, Meta(max_length=MAX_LABEL)]
Colors = Literal["stamped", "trained", "none"]


@dataclass(frozen=True)
class KeyData:
    """The file's contents."""

    secret: Annotated[bytes, Meta(min_length=SECRET_BYTES, max_length=SECRET_BYTES)] = field(repr=False)
    label: Label
    """That of the first copy."""
    scene: Label
    created: Label
    colors: Colors
    """How its models got their colour mark. Format 1 trained it in."""
    weights: WeightData | None
    """None for a scene that was stamped after it had been trained without a key."""


def _from_format1(written: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept the weight mark's fields beside the others."""
    return written | {"colors": "trained" if written["radiance"] else "none", "weights": written}


READERS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: _from_format1, FORMAT: dict}


class _Envelope(msgspec.Struct):
    format: int
    sha256: str
    key: msgspec.Raw


class Key:
    """One scene's key. Load it with `Key.load`."""

    def __init__(self, data: KeyData, digest: str = "", path: Path | None = None) -> None:
        self.data = data
        self.secret = Secret(data.secret)
        self.weight_mark = WeightMark(self.secret, data.weights) if data.weights else None
        self.digest = digest
        self.path = path

    def __repr__(self) -> str:
        return f"Key(id={self.id!r}, label={self.data.label!r})"

    @classmethod
    def create(cls, weight_mark: WeightMark | None, label: str = "", scene: str = "", stamped: bool = True) -> "Key":
        """With the weight mark's secret or, if there is none, with a new one."""
        secret, weights = (weight_mark.secret, weight_mark.data) if weight_mark else (Secret(), None)
        colors: Colors = "stamped" if stamped else "none"
        return cls(KeyData(secret.value, label, showable(scene)[:MAX_LABEL], now(), colors, weights))

    @classmethod
    def load(cls, path: Path) -> "Key":
        with reading(path, "key file"):
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES >> 20} MB, which is the limit")
            envelope = msgspec.json.decode(path.read_text("utf-8-sig"), type=_Envelope)
            if envelope.format not in READERS:
                raise InputError(f"{path} has key format {envelope.format}; upgrade iw-nerf to open it")
            written = msgspec.json.decode(envelope.key)
            data = msgspec.convert(READERS[envelope.format](written), KeyData)
            if envelope.sha256 not in (_digest(written), _digest(_with_own_numbers(written, data))):
                raise ValueError("it is damaged (its checksum does not match); restore it from a backup")
            if data.weights:
                data.weights.validate()
        return cls(data, envelope.sha256, path)

    def save(self, path: Path) -> None:
        """Write the file whole, readable by its owner alone, and never over another."""
        body = _with_own_numbers(msgspec.json.decode(msgspec.json.encode(self.data)), self.data)
        envelope = _Envelope(FORMAT, _digest(body), msgspec.Raw(msgspec.json.encode(body)))
        try:
            with atomic_write(path, replace=False, mode=0o600) as file:
                file.write(msgspec.json.format(msgspec.json.encode(envelope)))
        except FileExistsError:
            raise already_exists(path) from None
        self.digest, self.path = envelope.sha256, path

    @cached_property
    def id(self) -> str:
        """A short public name for the secret."""
        return self.secret.stream("id", 8).hex()


def _digest(body: Any) -> str:
    """Over the JSON without white space and with its names sorted, so that a tool which reformats it does no harm."""
    return hashlib.sha256(msgspec.json.encode(body, order="sorted")).hexdigest()


def _with_own_numbers(body: Any, data: KeyData) -> Any:
    """Each number as its field's type has it. JSON tools write 1.0 as 1, and -0.0 as 0."""

    def restored(written: Any, typed: Any) -> Any:
        if isinstance(written, dict):
            return {name: restored(value, typed.get(name, value)) for name, value in written.items()}
        if isinstance(written, list):
            return list(map(restored, written, typed))
        return typed + 0.0 if isinstance(typed, float) else written

    typed = msgspec.to_builtins(data)
    return restored(body, typed | (typed["weights"] or {}))


def already_exists(path: Path) -> InputError:
    return InputError(f"{path} already exists. A key is never overwritten or used for a second model: name a new file")


def now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
