"""A PLY's header, and its tables as arrays that share the file's bytes.

plyfile reads from memory a row at a time, and allocates whatever a header claims.
"""

import io
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.points.formats.kinds import HEAD_BYTES

TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
TYPES |= {"float": "f4", "double": "f8"}
TYPES |= {np.dtype(code).name: code for code in TYPES.values()}
Tables = dict[str, NDArray]


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    row: np.dtype
    """A list counts as its length alone, so a row with one is larger than this."""
    has_list: bool


@dataclass(frozen=True)
class Header:
    size: int
    is_text: bool
    elements: list[Element]

    @classmethod
    def of(cls, data: bytes | bytearray) -> "Header":
        """Refuses one that claims more than `data` holds."""
        if not (end := re.search(rb"end_header\r?\n", data[:HEAD_BYTES])):
            raise ValueError("its header has no end")
        opening, *blocks = re.split(r"^element\s+", data[: end.start()].decode("latin-1"), flags=re.MULTILINE)
        order = ">" if "format binary_big_endian" in opening else "<"
        header = cls(end.end(), "format ascii" in opening, [_element(block, order) for block in blocks])
        row_sizes = [len(each.row.names or ()) if header.is_text else each.row.itemsize for each in header.elements]
        claimed = sum(each.count * size for each, size in zip(header.elements, row_sizes, strict=True))
        if header.size + claimed > len(data):
            raise ValueError(f"it is cut short: its header claims {claimed:,} bytes, and it has {len(data):,}")
        return header

    def count(self, name: str) -> int:
        return next((each.count for each in self.elements if each.name == name), 0)


def _element(block: str, order: str) -> Element:
    (name, count), *lines = (line.split() for line in block.splitlines() if line.strip())
    if not count.isdecimal():
        raise ValueError(f"its header gives {name} a count of {count}")
    properties = [words[1:] for words in lines if words[0] == "property"]
    row = np.dtype([(words[-1], order + TYPES[words[1 if words[0] == "list" else 0]]) for words in properties])
    return Element(name, int(count), row, any(words[0] == "list" for words in properties))


def read(data: bytes | bytearray) -> Tables:
    """The tables before the first with a list in it. Those of a binary file are views of `data`."""
    header, tables = Header.of(data), {}
    offset, text = header.size, io.BytesIO(data[header.size :] if header.is_text else b"")
    for element in header.elements:
        if element.has_list:
            break
        if header.is_text:
            tables[element.name] = np.loadtxt(text, element.row, max_rows=element.count, ndmin=1)
        else:
            tables[element.name] = np.frombuffer(data, element.row, element.count, offset)
            offset += tables[element.name].nbytes
        if len(tables[element.name]) < element.count:
            raise ValueError("it is cut short")
    return tables


def changed(data: bytes, columns: dict[str, dict[str, NDArray]]) -> bytes:
    """`data` with new values in these columns of these tables."""
    result, header = bytearray(data), Header.of(data)
    tables = read(result)
    for name, new in columns.items():
        for column, values in new.items():
            tables[name][column] = values
    if not header.is_text:
        return bytes(result)
    text, rows = io.BytesIO(), sum(map(len, tables.values()))
    for table in tables.values():
        np.savetxt(text, table, ["%.17g" if column[1] == "<f8" else "%.10g" for column in table.dtype.descr])
    return data[: header.size] + text.getvalue() + b"".join(data[header.size :].split(b"\n", rows)[rows:])


def columns(table: NDArray, *names: str, kind: type = np.float32) -> NDArray:
    """(rows, names)."""
    values: NDArray = np.empty((len(table), len(names)), kind)
    # A block at a time, or each column would be a pass over the whole file.
    for start in range(0, len(table), 4096):
        block = table[start : start + 4096]
        for number, name in enumerate(names):
            values[start : start + 4096, number] = block[name]
    return values


def write(tables: dict[str, dict[str, NDArray]]) -> bytes:
    """A binary PLY of tables given as columns."""
    names = {code: name for name, code in reversed(TYPES.items())}
    lines, body = ["ply", "format binary_little_endian 1.0"], []
    for name, table in tables.items():
        lines.append(f"element {name} {len(next(iter(table.values())))}")
        lines += [f"property {names[values.dtype.str[1:]]} {column}" for column, values in table.items()]
        body.append(np.rec.fromarrays(list(table.values())).tobytes())
    return b"".join(["\n".join([*lines, "end_header\n"]).encode(), *body])
