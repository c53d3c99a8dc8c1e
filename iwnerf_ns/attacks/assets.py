"""What a thief does to a splat, a point cloud or a mesh. A mesh is attacked, and written, as its coloured points."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta
from scipy.spatial.transform import Rotation

from iwnerf_ns.attacks.base import Attack, Share
from iwnerf_ns.attacks.collusion import Pooling, pooled
from iwnerf_ns.attacks.stolen import Asset
from iwnerf_ns.errors import InputError
from iwnerf_ns.geometry.similarity import MIRROR, Similarity
from iwnerf_ns.points import harmonics
from iwnerf_ns.points.cloud import joined
from iwnerf_ns.points.extent import Extent
from iwnerf_ns.points.formats.files import SplatFile
from iwnerf_ns.points.formats.kinds import SplatFormat


@dataclass(frozen=True, kw_only=True)
class Convert(Attack):
    """Save a 3D file in a splat format. A cloud's points become round Gaussians."""

    to: SplatFormat = "spz"
    """Each format rounds in its own way."""

    def apply_to_asset(self, asset: Asset, folder: Path) -> Asset:
        return replace(asset, cloud=SplatFile.of(asset.cloud.as_gaussians(), self.to).gaussians(), format=self.to)


@dataclass(frozen=True, kw_only=True)
class Crop(Attack):
    """Keep the part of a 3D file that is closest to one of its points."""

    keep: Share = 0.1
    """The share of its points."""

    def apply_to_asset(self, asset: Asset, folder: Path) -> Asset:
        places = asset.cloud.places
        distances = np.abs(places - places[self.generator().integers(len(places))]).max(1)
        return asset.with_cloud(asset.cloud[distances < np.quantile(distances, self.keep)])


@dataclass(frozen=True, kw_only=True)
class Thin(Attack):
    """Keep a random share of a 3D file's points, in a random order."""

    keep: Share = 0.1
    """The share."""

    def apply_to_asset(self, asset: Asset, folder: Path) -> Asset:
        order = self.generator().permutation(len(asset.cloud))
        return asset.with_cloud(asset.cloud[order[: round(self.keep * len(order))]])


@dataclass(frozen=True, kw_only=True)
class Move(Attack):
    """Put a 3D file in another frame."""

    degrees: float = 115.0
    """About a random axis."""
    scale: Annotated[float, Meta(ge=1e-4, le=1e4)] = 2.5
    """Of its size."""
    shift: tuple[float, float, float] = (3.0, -1.0, 2.0)
    """In its new unit."""
    mirror: bool = False
    """Exchange left and right too."""

    def apply_to_asset(self, asset: Asset, folder: Path) -> Asset:
        axis = self.generator().normal(size=3)
        turn = Rotation.from_rotvec(self.degrees * axis / np.linalg.norm(axis), degrees=True).as_matrix()
        similarity = Similarity(turn @ MIRROR if self.mirror else turn, self.scale, np.array(self.shift))
        return replace(asset, cloud=asset.cloud.moved(similarity), frame=similarity.after(asset.frame))


@dataclass(frozen=True, kw_only=True)
class Merge(Attack):
    """Put another 3D file close beside this one, and save both as one."""

    other: Path
    """The other file."""
    size: Annotated[float, Meta(ge=0.01, le=100)] = 1.5
    """Of the other, over this one's."""

    def apply_to_asset(self, asset: Asset, folder: Path) -> Asset:
        other = Asset.open(self.other).cloud
        own, theirs = Extent.of(asset.cloud.places), Extent.of(other.places)
        scale = self.size * own.radius / theirs.radius
        place = own.centre + own.radius * np.array([0.8 * (1 + self.size), 0, 0])
        both = joined(asset.cloud, other.moved(Similarity(np.eye(3), scale, place - scale * np.array(theirs.centre))))
        return asset.with_cloud(both[self.generator().permutation(len(both))])


@dataclass(frozen=True, kw_only=True)
class Recolor(Attack):
    """Change a 3D file's tone curve, saturation and colour balance."""

    gamma: Annotated[float, Meta(ge=0.2, le=5)] = 0.8
    """Below 1 is brighter."""
    saturation: Annotated[float, Meta(ge=0, le=4)] = 0.6
    """0 is grey."""

    def apply_to_asset(self, asset: Asset, folder: Path) -> Asset:
        colors = asset.cloud.colors.clip(0, 1) ** self.gamma * self.generator().uniform(0.85, 1.05, 3)
        grey = colors.mean(1, keepdims=True)
        return asset.with_cloud(replace(asset.cloud, colors=(grey + self.saturation * (colors - grey)).astype("f4")))


@dataclass(frozen=True, kw_only=True)
class DropHarmonics(Attack):
    """Keep only a splat's base colours."""

    def apply_to_asset(self, asset: Asset, folder: Path) -> Asset:
        return asset.with_cloud(replace(asset.cloud.as_gaussians(), harmonics=harmonics.none(len(asset.cloud))))


@dataclass(frozen=True, kw_only=True)
class ColludeSplats(Attack):
    """Pool the base colours of several licensees' copies of a splat."""

    others: tuple[Path, ...]
    """The other copies."""
    method: Pooling = "mean"
    """A patchwork takes each Gaussian from one copy, at random."""

    def apply_to_asset(self, asset: Asset, folder: Path) -> Asset:
        clouds = [asset.cloud, *(Asset.open(other).cloud for other in self.others)]
        if not all(np.array_equal(each.places, asset.cloud.places) for each in clouds):
            raise InputError("these files are not copies of one splat; try collude-renders")
        colors = pooled(
            np.stack([each.colors for each in clouds]), self.method, np.arange(len(asset.cloud)), self.generator()
        )
        return asset.with_cloud(replace(asset.cloud, colors=colors))
