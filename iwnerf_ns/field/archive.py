"""Reading torch.save's zip format into numpy, without importing torch (2 s) and without running anything.

The pickle inside may name only the few stand-ins below. Any other class or function becomes an inert object.
"""

import io
import math
import pickle
import pickletools
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_BYTES = 4 * 2**30
MAX_PICKLE_BYTES = 32 * 2**20
MAX_OPCODES = 500_000
MAX_NESTING = 20_000
DTYPES = {"Float": "<f4", "Double": "<f8", "Half": "<f2", "BFloat16": "<u2", "Char": "i1", "Byte": "u1"}
DTYPES |= {"Short": "<i2", "Int": "<i4", "Long": "<i8", "Bool": "?"}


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
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: StoredTensor(storage, offset, shape, strides)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name.removesuffix("Storage") in DTYPES:
            return name.removesuffix("Storage")
        return lambda *_: _Inert()

    def persistent_load(self, reference: Any) -> tuple[str, str]:
        return reference[1], reference[2]


class Archive:
    """`content` is the saved object, with a `StoredTensor` in place of each tensor."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self._budget = MAX_BYTES
        if sum(member.file_size for member in file.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES >> 30} GB, which is the limit")
        index = next((member for member in file.infolist() if member.filename.endswith("/data.pkl")), None)
        if index is None or index.file_size > MAX_PICKLE_BYTES:
            raise ValueError("its index is missing or oversized")
        self._folder = index.filename.removesuffix("data.pkl")
        data = file.read(index)
        tuples = 0
        for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
            # The unpickler allocates its memo up to any index it is given, and hashes nested tuples recursively.
            tuples += opcode.name.startswith("TUPLE")
            far_memo = opcode.name.endswith("PUT") and int(argument or 0) > count
            if count > MAX_OPCODES or far_memo or tuples > MAX_NESTING:
                raise ValueError("its index is oversized")
        self.content = _Unpickler(io.BytesIO(data)).load()

    def array(self, tensor: StoredTensor) -> NDArray:
        kind, name = tensor.storage
        data = bytearray(self._file.read(f"{self._folder}data/{name}"))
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
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(values, np.float32)
