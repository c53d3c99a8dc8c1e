"""A 3D file in any format, with the files beside it that it needs."""

from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.errors import InputError, reading
from iwnerf_ns.intake.companions import Companions
from iwnerf_ns.points.cloud import Cloud, Gaussians
from iwnerf_ns.points.formats import compressed_ply, ply, sog, splat, spz
from iwnerf_ns.points.formats.kinds import MAX_BYTES, SOG_LISTING, Format, SplatFormat

CODECS: dict[SplatFormat, ModuleType] = {
    "ply": ply,
    "compressed-ply": compressed_ply,
    "splat": splat,
    "spz": spz,
    "sog": sog,
    "sog-folder": sog,
}


@dataclass(frozen=True)
class SplatFile:
    format: SplatFormat
    data: bytes
    """A SOG folder is held as a zip."""
    source: str = ""

    @classmethod
    def read(cls, path: Path, kind: SplatFormat, companions: Companions) -> "SplatFile":
        with reading(path, "splat"):
            data = _bytes_of(path)
            if kind == "sog-folder":
                pictures = {name: _bytes_of(companions.find(name)) for name in sog.picture_names(data)}
                data = sog.bundle(pictures | {SOG_LISTING: data})
        return cls(kind, data, str(path))

    @classmethod
    def of(cls, gaussians: Gaussians, kind: SplatFormat) -> "SplatFile":
        return cls(kind, CODECS[kind].encode(gaussians))

    def gaussians(self) -> Gaussians:
        """All of them, finite or not, in the file's order."""
        with reading(self.source, "splat"), np.errstate(all="ignore"):
            return CODECS[self.format].decode(self.data)

    def recolored(self, colors: NDArray) -> "SplatFile":
        """With these base colours, as nearly as the format holds them, and all else as it is."""
        return replace(self, data=CODECS[self.format].recolor(self.data, colors))

    def write(self, folder: Path, name: str) -> Path:
        """A SOG folder's files keep their own names."""
        files = sog.unbundle(self.data) if self.format == "sog-folder" else {name: self.data}
        for each, content in files.items():
            if Path(each).name != each:
                raise InputError(f"{self.source} names {each}, which is not beside it; bundle it as a .sog file")
            (folder / each).write_bytes(content)
        return folder / (SOG_LISTING if self.format == "sog-folder" else name)


def _bytes_of(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 30} GB, which is the limit")
    return path.read_bytes()


def read_points(path: Path, kind: Format, companions: Companions) -> Cloud:
    """Its coloured points, finite or not. A splat's are `Gaussians`."""
    if kind != "plain-ply" and kind != "obj" and kind != "glb" and kind != "gltf":
        return SplatFile.read(path, kind, companions).gaussians()
    from iwnerf_ns.points.formats import meshes  # trimesh takes half a second to load.

    with reading(path, "point cloud or mesh"):
        try:
            return meshes.decode(_bytes_of(path), kind, lambda name: _bytes_of(companions.find(name)))
        except meshes.NoColorsError as error:
            raise InputError(f"{path} {str(error).removeprefix('it ')}") from None
