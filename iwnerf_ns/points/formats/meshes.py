"""Point clouds and meshes, read by trimesh, as coloured points: vertices, or places in the texture."""

import base64
import functools
import io
import json
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import trimesh
from numpy.typing import NDArray

from iwnerf_ns.capture.pictures import FORMATS, MAX_PIXELS
from iwnerf_ns.points.cloud import Cloud, Texels, joined, require_count
from iwnerf_ns.points.formats import ply_tables
from iwnerf_ns.points.formats.kinds import MeshFormat
from iwnerf_ns.points.formats.packing import to_levels

SURFACE_POINTS = 1_500_000
"""Drawn at random from a file's textured faces. Each stands for the texel that it falls in."""
COMPRESSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_texture_basisu")
COLOR_NAMES = (("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"))
POSTSCRIPT = (b"%!PS", b"\xc5\xd0\xd3\xc6")


def _unless_postscript(data: bytes) -> bytes:
    """trimesh opens textures in any format, and Pillow would hand this one to Ghostscript."""
    if data.startswith(POSTSCRIPT):
        raise ValueError("one of its textures is a PostScript program")
    return data


class NoColorsError(Exception):
    """The file is whole, and has nothing that could hold a colour mark."""


class _Companions(trimesh.resolvers.Resolver):
    """trimesh's own would open any path or address that the file names."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read
        self.problem: Exception | None = None
        """trimesh goes on without a word when it cannot get a texture."""

    def get(self, name: str) -> bytes:
        try:
            return _unless_postscript(self._read(name))
        except Exception as error:
            self.problem = error
            raise

    def write(self, name: str, data: Any) -> None:
        raise NotImplementedError

    def namespaced(self, namespace: str) -> "_Companions":
        return self

    def keys(self) -> list[str]:
        return []


def decode(data: bytes, kind: MeshFormat, read_companion: Callable[[str], bytes]) -> Cloud:
    """`read_companion` gives the material, texture or buffer that the file names."""
    if kind == "plain-ply" and (cloud := _colored_vertices(data)):
        return cloud
    if kind in ("glb", "gltf"):
        _refuse_unreadable_gltf(data, kind, read_companion)
    companions = _Companions(read_companion)
    source = io.BytesIO(data.removeprefix(b"\xef\xbb\xbf"))
    scene = trimesh.load_scene(source, file_type=kind.removeprefix("plain-"), resolver=companions, process=False)
    parts = [(scene.geometry[name], matrix) for matrix, name in map(scene.graph.get, scene.graph.nodes_geometry)]
    require_count(sum(len(part.vertices) for part, _ in parts))
    faces = sum(len(part.faces) for part, _ in parts if _texture(part))
    clouds = [cloud for part, matrix in parts if (cloud := _points_of(part, matrix, SURFACE_POINTS / max(faces, 1)))]
    if not clouds:
        raise NoColorsError(f"it has no colours{f', since {companions.problem}' if companions.problem else ''}")
    return joined(*clouds)


def _colored_vertices(data: bytes) -> Cloud | None:
    """Of a PLY with no texture. Its faces, which take far longer to read, add nothing."""
    header = ply_tables.Header.of(data)
    require_count(header.count("vertex"))
    table = ply_tables.read(data).get("vertex")
    if table is None or b"texturefile" in data[: header.size].lower():
        return None
    if not (names := next((each for each in COLOR_NAMES if set(each) <= set(table.dtype.names or ())), None)):
        return None
    colors = np.nan_to_num(ply_tables.columns(table, *names))
    # Whatever their type, tools write colours up to 1, 255 or 65,535.
    top = next((each for each in (1, 255) if np.percentile(colors, 99) <= 1.5 * each), 65535)
    return Cloud(ply_tables.columns(table, *"xyz", kind=np.float64), colors / np.float32(top))


def _refuse_unreadable_gltf(data: bytes, kind: str, read_companion: Callable[[str], bytes]) -> None:
    text, own_buffer = data, b""
    if kind == "glb":
        _, _, size, text_size = struct.unpack_from("<4sIII", data)
        if size > len(data):
            raise ValueError(f"it is cut short: its header claims {size:,} bytes, and it has {len(data):,}")
        text, own_buffer = data[20 : 20 + text_size], data[28 + text_size :]
    listing = json.loads(text)

    @functools.cache
    def content(uri: str | None) -> bytes:
        if uri is None:
            return own_buffer
        return base64.b64decode(uri.partition("base64,")[2]) if "base64," in uri else read_companion(uri)

    for image in listing.get("images", ()):
        if "bufferView" in image:
            view = listing["bufferViews"][image["bufferView"]]
            start = view.get("byteOffset", 0)
            _unless_postscript(content(listing["buffers"][view["buffer"]].get("uri"))[start : start + 4])
        elif "base64," in image.get("uri", ""):
            _unless_postscript(content(image["uri"]))
    if used := [name for name in COMPRESSIONS if name in listing.get("extensionsRequired", ())]:
        raise ValueError(f"it is compressed with {used[0]}; save it again without that")
    require_count(max((accessor["count"] // 6 + 1 for accessor in listing.get("accessors", ())), default=0))


def _texture(part: Any) -> Any:
    material = getattr(part.visual, "material", None)
    if getattr(part.visual, "uv", None) is None or not hasattr(part, "faces"):
        return None
    # Photogrammetry often puts its colours where no light will shade them.
    images = (getattr(material, name, None) for name in ("image", "baseColorTexture", "emissiveTexture"))
    image = next(filter(None, images), None)
    # Only its header has been read so far.
    if image and (image.format not in (*FORMATS, None) or image.width * image.height > MAX_PIXELS):
        raise ValueError(f"its texture is a {image.format} picture of {image.width} x {image.height} pixels")
    return image


def _points_of(part: Any, matrix: NDArray, points_per_face: float) -> Cloud | None:
    if image := _texture(part):
        texels = _texels(part, np.asarray(image.convert("RGB")), round(points_per_face * len(part.faces)))
        normals = trimesh.unitize(texels.normals @ np.linalg.pinv(matrix[:3, :3]))
        return Texels(trimesh.transform_points(texels.places, matrix), texels.colors, normals)
    visual = getattr(part, "visual", None)
    stored = part.visual.vertex_colors if getattr(visual, "kind", None) in ("vertex", "face") else None
    stored = getattr(visual, "vertex_attributes", {}).get("color") if stored is None else stored
    if stored is None or len(stored) != len(part.vertices):
        return None
    colors = trimesh.visual.to_rgba(stored)[:, :3] / np.float32(255)
    return Cloud(trimesh.transform_points(part.vertices, matrix), colors)


def _smooth_normals(mesh: Any) -> NDArray:
    """The file's own, unless they are just the faces': it has none then, and its vertices are split at each seam."""
    if np.median((mesh.vertex_normals[mesh.faces[:, 0]] * mesh.face_normals).sum(1)) < 1 - 1e-6:
        return mesh.vertex_normals
    same_place = np.unique(mesh.vertices, axis=0, return_inverse=True)[1].ravel()
    sums = np.zeros((same_place.max() + 1, 3))
    np.add.at(sums, same_place[mesh.faces], np.nan_to_num(mesh.triangles_cross)[:, None])
    return trimesh.unitize(sums)[same_place]


def _texels(mesh: Any, texture: NDArray, count: int) -> Texels:
    """The centres of up to `count` texels, placed on their faces."""
    height, width = texture.shape[:2]
    corners = np.nan_to_num(mesh.visual.uv[mesh.faces]).clip(-1e4, 1e4) * (width, -height) + (0, height)
    edges = corners[:, 1:] - corners[:, :1]
    areas, generator = np.abs(np.linalg.det(edges)) + 1e-3, np.random.default_rng(0)
    faces = np.repeat(np.arange(len(areas)), generator.multinomial(count, areas / areas.sum()))
    drawn = np.einsum("nc,ncd->nd", generator.dirichlet((1, 1, 1), count), corners[faces])
    columns, rows = (np.floor(drawn).astype(np.int64) % (width, height)).T
    once = np.unique((faces * height + rows) * width + columns, return_index=True)[1]
    faces, centres = faces[once], np.floor(drawn[once]) + 0.5
    along_edges = np.einsum("nd,nde->ne", centres - corners[faces, 0], np.linalg.pinv(edges)[faces])
    # A centre may lie just outside its face, and far outside one that is smaller than a texel.
    shares = np.column_stack([1 - along_edges.sum(1), along_edges]).clip(-0.5, 1.5)
    shares /= shares.sum(1, keepdims=True)
    places, normals = (
        np.einsum("nc,ncd->nd", shares, values[mesh.faces[faces]]) for values in (mesh.vertices, _smooth_normals(mesh))
    )
    return Texels(places, texture[rows[once], columns[once]] / np.float32(255), normals)


def encode(cloud: Cloud) -> bytes:
    """As a PLY point cloud."""
    places = dict(zip("xyz", cloud.places.astype(np.float64).T, strict=True))
    colors = dict(zip(COLOR_NAMES[0], to_levels(cloud.colors).astype(np.uint8).T, strict=True))
    return ply_tables.write({"vertex": places | colors})
