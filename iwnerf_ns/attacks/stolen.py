"""What a thief holds: a model, or a 3D file."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from iwnerf_ns.capture.pictures import Pixels, central, flatten, to_pixels
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import MLP, Checkpoint, StoredCamera, Tensors, find_checkpoint, require_checkpoint
from iwnerf_ns.field.scene import Scene
from iwnerf_ns.geometry.camera import View, looking
from iwnerf_ns.geometry.shots import Shot, Viewable
from iwnerf_ns.geometry.similarity import Similarity
from iwnerf_ns.intake.companions import Companions
from iwnerf_ns.plugin.data.stored import load_cameras, photos_exist
from iwnerf_ns.points.cloud import Cloud, Gaussians
from iwnerf_ns.points.extent import Extent
from iwnerf_ns.points.formats import meshes
from iwnerf_ns.points.formats.files import SplatFile, read_points
from iwnerf_ns.points.formats.kinds import SplatFormat, find_file, is_splat
from iwnerf_ns.points.scene import SplatScene
from iwnerf_ns.stamp.handover import write_config

WHOLE = 2**31
"""A side that no picture reaches."""
ORBIT_VIEWS = 24
SPLAT_SUFFIXES = {"compressed-ply": "compressed.ply", "sog-folder": "json"}


class Stolen:
    @property
    def test_cameras(self) -> list[View]:
        """Ones that neither training nor the record used."""
        raise NotImplementedError

    def shoot(self, view: View) -> Shot:
        raise NotImplementedError

    def write(self, folder: Path) -> Path:
        raise NotImplementedError

    @cached_property
    def _shots(self) -> dict[View, Shot]:
        return {}

    def shot(self, view: View) -> Shot:
        """Remembered, since several attacks start from the same renders."""
        if view not in self._shots:
            self._shots[view] = self.shoot(view)
        return self._shots[view]

    def render(self, camera: StoredCamera) -> Pixels:
        raise InputError("a 3D file is rendered only through a plain lens")

    def test_render(self, index: int, side: int = WHOLE) -> Pixels:
        """The middle of a test view, at most `side` pixels each way."""
        return self.shot(self.test_cameras[index].central(side)).pixels

    def test_photo(self, index: int, side: int = WHOLE) -> Pixels | None:
        return None

    def scored_views(self) -> list[int]:
        """The odd test views. Fine-tuning gets the even ones."""
        return list(range(len(self.test_cameras)))[1::2] or [0]


@dataclass
class Model(Stolen):
    saved: Checkpoint
    aliases: dict[str, str] = field(default_factory=dict)
    """What each tensor will be called on disk, if not by its own name."""

    @classmethod
    def open(cls, path: Path) -> "Model":
        return cls(Checkpoint.read(require_checkpoint(path)))

    def with_tensors(self, changed: Tensors) -> "Model":
        changed = {name: np.ascontiguousarray(values, np.float32) for name, values in changed.items()}
        return replace(self, saved=replace(self.saved, tensors=self.saved.tensors | changed))

    def with_mlp(self, weights: Tensors) -> "Model":
        return self.with_tensors({MLP + name: matrix for name, matrix in weights.items()})

    @cached_property
    def scene(self) -> Scene:
        return self.saved.scene()

    @property
    def test_cameras(self) -> list[View]:
        return [camera.view for camera in self.saved.header.test]

    def shoot(self, view: View) -> Shot:
        return self.scene.shoot(view)

    def test_render(self, index: int, side: int = WHOLE) -> Pixels:
        """Through the test camera's real lens, to be compared with its photo."""
        camera = self.saved.header.test[index]
        return self.render(replace(camera, view=camera.view.central(side)))

    def render(self, camera: StoredCamera) -> Pixels:
        rays = load_cameras([camera]).to(self.scene.warp.corner.device).generate_rays(0).flatten()
        colors = self.scene.render(rays.origins, rays.directions).over(1.0).nan_to_num()
        return to_pixels(colors.view(camera.view.height, camera.view.width, 3).cpu().numpy())

    def test_photo(self, index: int, side: int = WHOLE) -> Pixels | None:
        if not (self.saved.training and photos_exist(self.saved.training.test)):
            return None
        file, view = self.saved.training.test[index], self.saved.header.test[index].view
        return central(flatten(file.photo((view.width, view.height)).read()), side)

    def write(self, folder: Path) -> Path:
        tensors = {self.aliases.get(name, name): values for name, values in self.saved.tensors.items()}
        saved = replace(self.saved, tensors=dict(sorted(tensors.items())))
        saved.save(folder)
        write_config(saved.header.method, folder, {alias: name for name, alias in self.aliases.items()} or None)
        return folder


@dataclass
class Asset(Stolen):
    """A splat, a point cloud, or a mesh as its coloured points."""

    cloud: Cloud
    format: SplatFormat | None
    """In which it is written. None for a PLY point cloud."""
    cameras: list[View]
    frame: Similarity = field(default_factory=Similarity)
    """From that of `cameras` to its own, so that its renders can be compared with the original's."""

    @classmethod
    def open(cls, named: Path) -> "Asset":
        if not (found := find_file(named)):
            raise InputError(f"{named} is not a splat, a point cloud or a mesh, nor a folder with just one")
        path, kind = found
        cloud = read_points(path, kind, Companions.beside(path)).finite()
        return cls(cloud, kind if is_splat(kind) else None, orbit(Extent.of(cloud.places)))

    def with_cloud(self, cloud: Cloud) -> "Asset":
        if not len(cloud):
            raise InputError("the attack leaves no points")
        return replace(self, cloud=cloud, format=(self.format or "ply") if isinstance(cloud, Gaussians) else None)

    @cached_property
    def scene(self) -> Viewable:
        return SplatScene(self.cloud.as_gaussians())

    @property
    def test_cameras(self) -> list[View]:
        return self.cameras

    def shoot(self, view: View) -> Shot:
        return self.scene.shoot(self.frame.view(view))

    def write(self, folder: Path) -> Path:
        if self.format is None:
            (folder / "cloud.ply").write_bytes(meshes.encode(self.cloud))
            return folder / "cloud.ply"
        name = f"scene.{SPLAT_SUFFIXES.get(self.format, self.format)}"
        return SplatFile.of(self.cloud.as_gaussians(), self.format).write(folder, name)


def orbit(extent: Extent) -> list[View]:
    """From a little above, as a viewer shows a splat, whose up is -y."""
    angles = 0.3 + np.linspace(0, 2 * np.pi, ORBIT_VIEWS, endpoint=False)
    ways = np.column_stack([0.94 * np.cos(angles), np.full(ORBIT_VIEWS, -0.34), 0.94 * np.sin(angles)])
    poses = [looking(extent.centre + 3.1 * extent.radius * way, -way, np.array([0.0, -1.0, 0.0])) for way in ways]
    return [View((), 750, 750, 400, 300, 800, 600).posed(pose) for pose in poses]


def open_stolen(path: Path) -> Stolen:
    is_3d_file = find_checkpoint(path) in (None, path) and find_file(path)
    return Asset.open(path) if is_3d_file else Model.open(path)
