"""Reading torch.save's formats into numpy, without importing torch (2 s) and without running anything.

The pickle inside may name only the few stand-ins below. Any other class or function becomes an inert object.
"""

import io
import math
import pickle
import pickletools
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

MAX_BYTES = 4 * 2**30
MAX_PICKLE_BYTES = 32 * 2**20
MAX_OPCODES = 500_000
MAX_NESTING = 20_000
DTYPES = {"Float": "<f4", "Double": "<f8", "Half": "<f2", "BFloat16": "<u2", "Char": "i1", "Byte": "u1"}
DTYPES |= {"Short": "<i2", "Int": "<i4", "Long": "<i8", "Bool": "?"}
FLOAT8 = {"float8_e4m3fn": (3, 7), "float8_e5m2": (2, 15), "float8_e4m3fnuz": (3, 8), "float8_e5m2fnuz": (2, 16)}
"""Each one's bits of mantissa, and the bias of its exponent."""
DTYPES |= dict.fromkeys(FLOAT8, "u1")
OLD_FORMAT = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
"""torch's magic number as a pickle has it, within the first bytes of a file from before its zip format."""


@dataclass(frozen=True)
class StoredTensor:
    """A tensor whose bytes have not been read yet."""

    storage: tuple[str, str]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Inert:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    kinds: dict[str, str]
    """Of each storage that was named."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: StoredTensor(storage, offset, shape, strides)
        if (module, name) == ("torch._utils", "_rebuild_tensor_v3"):
            return lambda storage, offset, shape, strides, _, __, kind, *___: StoredTensor(
                (kind, storage[1]), offset, shape, strides
            )
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name.removesuffix("Storage") in DTYPES:
            return name.removesuffix("Storage")
        return lambda *_: _Inert()

    def persistent_load(self, reference: Any) -> tuple[str, str]:
        self.kinds[reference[2]] = reference[1]
        return reference[1], reference[2]


def _unpickle(file: IO[bytes], kinds: dict[str, str]) -> Any:
    """The next pickle in the file, once it is known to be small."""
    start, tuples = file.tell(), 0
    head = io.BytesIO(file.read(MAX_PICKLE_BYTES))
    for count, (opcode, argument, _) in enumerate(pickletools.genops(head)):
        # The unpickler allocates its memo up to any index it is given, and hashes nested tuples recursively.
        tuples += opcode.name.startswith("TUPLE")
        far_memo = opcode.name.endswith("PUT") and int(argument or 0) > count
        if count > MAX_OPCODES or far_memo or tuples > MAX_NESTING:
            raise ValueError("its index is oversized")
    file.seek(start + head.tell())
    unpickler = _Unpickler(io.BytesIO(head.getbuffer()[: head.tell()]))
    unpickler.kinds = kinds
    return unpickler.load()


def _read_zip(file: IO[bytes], checksums: bool) -> tuple[Any, Callable[[str], bytes]]:
    archive = zipfile.ZipFile(file)
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BYTES >> 30} GB, which is the limit")
    index = next((member for member in archive.infolist() if member.filename.endswith("/data.pkl")), None)
    if index is None or index.file_size > MAX_PICKLE_BYTES:
        raise ValueError("its index is missing or oversized")
    for member in archive.infolist():
        # torch can be told to write no checksums, and never reads them. zipfile checks any that a member has.
        if not (checksums and member.CRC):
            del member.CRC
    folder = index.filename.removesuffix("data.pkl")
    return _unpickle(io.BytesIO(archive.read(index)), {}), lambda name: archive.read(f"{folder}data/{name}")


def _read_old_format(file: IO[bytes]) -> tuple[Any, Callable[[str], bytes]]:
    """Five pickles, of which the last lists the storages. Each of those follows, after its number of elements."""
    kinds: dict[str, str] = {}
    *_, content, names = (_unpickle(file, kinds) for _ in range(5))
    places = {}
    for name in names:
        size = int.from_bytes(file.read(8), "little") * np.dtype(DTYPES.get(kinds[name], "u1")).itemsize
        if size > MAX_BYTES:
            raise ValueError(f"a tensor takes more than {MAX_BYTES >> 30} GB, which is the limit")
        places[name] = file.tell(), size
        file.seek(size, io.SEEK_CUR)

    def read(name: str) -> bytes:
        file.seek(places[name][0])
        return file.read(places[name][1])

    return content, read


def _float8_values(mantissa_bits: int, bias: int) -> NDArray[np.float32]:
    """By byte. The codes for NaN and infinity come out as ordinary numbers."""
    codes = np.arange(256)
    exponent, fraction = (codes & 127) >> mantissa_bits, (codes % 2**mantissa_bits) / 2**mantissa_bits
    magnitude = np.where(exponent > 0, 1 + fraction, 2 * fraction) * 2.0 ** (exponent - bias)
    return np.where(codes > 127, -magnitude, magnitude).astype(np.float32)


def is_checkpoint(path: Path, head: bytes) -> bool:
    """By its content. `head` is its first bytes, in which a zip names its first member."""
    if OLD_FORMAT in head[:32] or (head.startswith(b"PK") and b"/data.pkl" in head):
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            folders = {name.partition("/")[0] for name in archive.namelist()}
            return len(folders) == 1 and f"{folders.pop()}/data.pkl" in archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False


class Archive:
    """`content` is the saved object, with a `StoredTensor` in place of each tensor."""

    def __init__(self, file: IO[bytes], checksums: bool = True) -> None:
        self._budget = MAX_BYTES
        is_old = OLD_FORMAT in file.read(32)
        file.seek(0)
        self.content, self._read_storage = _read_old_format(file) if is_old else _read_zip(file, checksums)

    def array(self, tensor: StoredTensor) -> NDArray:
        """Its values, which count against the limit on a checkpoint's size."""
        kind, name = tensor.storage
        data = bytearray(self._read_storage(name))
        dtype = np.dtype(DTYPES[kind])
        # Views can repeat one storage, so the limit applies again to what is read.
        self._budget -= max(len(data), abs(math.prod(tensor.shape)) * 4)
        if self._budget < 0:
            raise ValueError(f"its tensors take more than {MAX_BYTES >> 30} GB, which is the limit")
        strides = [stride * dtype.itemsize for stride in tensor.strides]
        if not data:
            return np.frombuffer(data, dtype).reshape(tensor.shape)
        values: NDArray = np.ndarray(tensor.shape, dtype, data, tensor.offset * dtype.itemsize, strides)
        if kind == "BFloat16":
            values = (values.astype(np.uint32) << 16).view(np.float32)
        if kind in FLOAT8:
            values = _float8_values(*FLOAT8[kind])[values]
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(values, np.float32)
