"""The key: a secret, and what the owner hid with it."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from iwnerf_ns.errors import InputError, reading
from iwnerf_ns.field.architecture import Carrier
from iwnerf_ns.files import atomic_write
from iwnerf_ns.marks.layout import Layout, Masks
from iwnerf_ns.marks.media import Content, Function, Medium, medium_class
from iwnerf_ns.marks.network import Network
from iwnerf_ns.marks.secret import SECRET_BYTES, Secret
from iwnerf_ns.text import showable

FORMAT = 1
SUFFIX = ".iwkey"
MAX_BYTES = 256 * 2**20
MAX_LABEL = 200
Label = Annotated[str, Meta(max_length=MAX_LABEL)]


@dataclass(frozen=True)
class KeyData:
    """The file's contents. Only `secret` and `carrier` bear on a verdict."""

    secret: Annotated[bytes, Meta(min_length=SECRET_BYTES, max_length=SECRET_BYTES)] = field(repr=False)
    label: Label
    scene: Label
    created: Label
    carrier: Carrier
    layout: Layout
    radiance: bool
    """Whether the scene was trained with the radiance pattern."""
    watermark: Content
    block: bytes = field(repr=False)
    """The fitted weights, little-endian float32."""


class _Envelope(msgspec.Struct):
    format: int
    sha256: str
    key: msgspec.Raw


class Key:
    """One trained model's key. Load it with `Key.load`."""

    def __init__(self, data: KeyData, digest: str = "", path: Path | None = None) -> None:
        self.data = data
        self.secret = Secret(data.secret)
        self.digest = digest
        self.path = path

    def __repr__(self) -> str:
        return f"Key(id={self.id!r}, label={self.data.label!r})"

    @classmethod
    def create(
        cls,
        carrier: Carrier,
        layout: Layout,
        medium: Medium,
        *,
        label: str = "",
        scene: str = "",
        radiance: bool = True,
        steps: int | None = None,
        device: str = "cpu",
    ) -> "Key":
        """Draw a new secret and fit the watermark for it."""
        from iwnerf_ns.marks.fit import fit

        secret = Secret()
        data = KeyData(
            secret.value, label, showable(scene)[:MAX_LABEL], now(), carrier, layout, radiance, medium.content, b""
        )
        key = cls(data)
        block = fit(key.network, key.initial_block(), carrier.sigma("layer1"), medium, steps or medium.steps, device)
        return cls(replace(data, block=block.astype("<f4").tobytes()))

    @classmethod
    def load(cls, path: Path) -> "Key":
        with reading(path, "key file"):
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES >> 20} MB, which is the limit")
            envelope = msgspec.json.decode(path.read_text("utf-8-sig"), type=_Envelope)
            if envelope.format != FORMAT:
                raise InputError(f"{path} has key format {envelope.format}; upgrade iw-nerf to open it")
            written = msgspec.json.decode(envelope.key)
            if envelope.sha256 != _digest(written) and envelope.sha256 != _digest(_with_own_numbers(written)):
                raise ValueError("it is damaged (its checksum does not match); restore it from a backup")
            key = cls(msgspec.json.decode(envelope.key, type=KeyData), envelope.sha256, path)
            key._validate()
        return key

    def _validate(self) -> None:
        data, content = self.data, self.data.watermark
        whole = len(data.block) == 4 * data.layout.parameters and len(content.data) == math.prod(content.shape)
        shaped = data.carrier.inputs % data.carrier.input_group == 0 and data.carrier.density_depth < data.carrier.depth
        viewed = len(content.views) == (content.shape[0] if content.kind == "scene" else 0)
        if not (whole and shaped and viewed and content.shape[3] in (1, 3) and data.layout.fits(data.carrier)):
            raise ValueError("its parts do not fit together")
        medium_class(content.kind)

    def save(self, path: Path) -> None:
        """Write the file whole, readable by its owner alone, and never over another."""
        body = _with_own_numbers(msgspec.json.decode(msgspec.json.encode(self.data)))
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

    @cached_property
    def masks(self) -> Masks:
        return self.data.layout.masks(self.secret, self.data.carrier)

    @cached_property
    def medium(self) -> Medium:
        return medium_class(self.data.watermark.kind)(self.data.watermark)

    @cached_property
    def network(self) -> Network:
        return Network.derive(self.secret, self.data.layout, *self.medium.signature)

    @property
    def block(self) -> NDArray[np.float32]:
        return np.frombuffer(self.data.block, "<f4").reshape(self.data.layout.shape)

    def initial_block(self) -> NDArray[np.float32]:
        return np.stack(self.masks.take(self.secret.initial_weights(self.data.carrier)))

    def function(self, block: NDArray) -> Function:
        """The watermark network with these weights."""
        peaks = np.abs(block).max((1, 2), keepdims=True)
        values = self.network.read(4 * (block / np.where(peaks > 0, peaks, 1))).astype(np.float32)
        return lambda coordinates: self.network.run(values, self.network.encode(coordinates))


def _digest(body: Any) -> str:
    """Over the JSON without white space and with its names sorted, so that a tool which reformats it does no harm."""
    return hashlib.sha256(msgspec.json.encode(body, order="sorted")).hexdigest()


def _with_own_numbers(body: Any) -> Any:
    """Each number as its field's type has it. JSON tools write 1.0 as 1, and -0.0 as 0."""

    def restored(written: Any, typed: Any) -> Any:
        if isinstance(written, dict):
            return {name: restored(value, typed.get(name, value)) for name, value in written.items()}
        if isinstance(written, list):
            return list(map(restored, written, typed))
        return typed + 0.0 if isinstance(typed, float) else written

    return restored(body, msgspec.to_builtins(msgspec.convert(body, KeyData)))


def already_exists(path: Path) -> InputError:
    return InputError(f"{path} already exists. A key is never overwritten or used for a second model: name a new file")


def now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
