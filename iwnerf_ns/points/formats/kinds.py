"""Which kind of 3D file something is, by its content. Nothing is decoded."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import Literal, TypeGuard, get_args

import numpy as np

SplatFormat = Literal["ply", "compressed-ply", "splat", "spz", "sog", "sog-folder"]
MeshFormat = Literal["plain-ply", "obj", "glb", "gltf"]
Format = SplatFormat | MeshFormat
SUFFIXES = (".ply", ".splat", ".spz", ".sog", ".obj", ".glb", ".gltf")
UNREAD_SUFFIXES = (
    *(".ksplat", ".lcc", ".fbx", ".usdz", ".usdc", ".usda", ".usd", ".dae", ".blend", ".drc"),
    *(".las", ".laz", ".e57", ".pcd", ".pts", ".xyz"),
)
"""3D files that could hold a mark, and that iw-nerf does not read."""
MAX_BYTES = 16 * 2**30
HEAD_BYTES = 2**16
SOG_LISTING = "meta.json"
SPZ = re.compile(rb"NGSP.\0\0\0", re.DOTALL)
OBJ_VERTEX = re.compile(rb"^v([ \t]+[-+.0-9eE]+){3}", re.MULTILINE)


def format_of(path: Path, name: str = "") -> Format | None:
    """`name` is needed only where the opening does not tell."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if re.match(rb"ply[ \r]*\n", text):
        header = head.partition(b"end_header")[0]
        return "compressed-ply" if b"packed_color" in header else "ply" if b" f_dc_0" in header else "plain-ply"
    if SPZ.match(head) or SPZ.match(_unzipped(head)):
        return "spz"
    if head.startswith(b"PK\x03\x04"):
        return "sog" if _is_sog(path) else None
    if head.startswith(b"glTF\x02\0\0\0"):
        return "glb"
    if text.startswith(b"{") and b"\0" not in head:
        is_sog = b'"means"' in head and b'"sh0"' in head
        return "sog-folder" if is_sog else "gltf" if name.lower().endswith(".gltf") or b'"bufferView' in head else None
    if b"\0" not in head and OBJ_VERTEX.search(text):
        return "obj"
    return "splat" if _looks_like_splat(head, name.lower().endswith(".splat")) else None


def find_file(named: Path) -> tuple[Path, Format] | None:
    """The 3D file that a user means: itself, or the only one in its folder."""
    paths = sorted(named.iterdir()) if named.is_dir() else [named]
    plausible = (path for path in paths if path is named or path.suffix.lower() in (*SUFFIXES, ".json"))
    found = [(path, kind) for path in plausible if path.is_file() and (kind := format_of(path, path.name))]
    return found[0] if len(found) == 1 else None


def is_splat(kind: Format) -> TypeGuard[SplatFormat]:
    return kind in get_args(SplatFormat)


def _unzipped(head: bytes) -> bytes:
    try:
        return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, 8)
    except zlib.error:
        return b""


def _is_sog(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False
    # A zip with anything more is a download, all of whose files are to be looked at.
    return SOG_LISTING in names and 2 < len(names) <= 8 and all(n.endswith(".webp") for n in names - {SOG_LISTING})


def _looks_like_splat(head: bytes, is_named_so: bool) -> bool:
    """The format has no signature, but each 32 bytes hold three positive scales and a quaternion of unit length."""
    records = np.frombuffer(head, np.uint8, len(head) // 32 * 32).reshape(-1, 32)
    with np.errstate(all="ignore"):
        scales = records.view("<f4")[:, 3:6]
        lengths = np.linalg.norm(records[:, 28:] / 128 - 1, axis=1)
        plausible = ((scales >= 0) & (scales < 1e6)).all(1) & (is_named_so | (np.abs(lengths - 1) < 0.03))
    return bool(len(records) > (0 if is_named_so else 32) and plausible.mean() > 0.9)
