"""Coloured points, and the Gaussians of a splat."""

from dataclasses import dataclass, fields, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from iwnerf_ns.geometry.similarity import Similarity
from iwnerf_ns.points import harmonics

MAX_POINTS = 50_000_000
NEIGHBOURS = 4
SIZE_OVER_SPACING = 0.55
POINT_OPACITY = 0.5
Points = TypeVar("Points", bound="Cloud")


def require_count(count: int) -> None:
    if count <= 0:
        raise ValueError("it has no points")
    if count > MAX_POINTS:
        raise ValueError(f"it claims {count:,} points, and the limit is {MAX_POINTS:,}")


@dataclass(frozen=True, eq=False)
class Cloud:
    places: NDArray
    """(n, 3)."""
    colors: NDArray[np.float32]
    """RGB (n, 3), from 0 to 1. A splat's may lie beyond."""

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self: Points, chosen: NDArray | slice) -> Points:
        return replace(self, **{each.name: getattr(self, each.name)[chosen] for each in fields(self)})

    def sample(self: Points, count: int) -> Points:
        """At most `count`, at random, in their own order. It is the same every time."""
        if len(self) <= count:
            return self
        return self[np.sort(np.random.default_rng(0).choice(len(self), count, replace=False))]

    def is_finite(self) -> NDArray[np.bool_]:
        columns = (getattr(self, each.name).reshape(len(self), -1) for each in fields(self))
        return np.logical_and.reduce([np.isfinite(values.sum(1)) for values in columns])

    def finite(self: Points) -> Points:
        """Without those that hold a NaN or an infinity, which trainers leave behind and viewers do not draw."""
        return self if (kept := self.is_finite()).all() else self[kept]

    def moved(self: Points, similarity: Similarity) -> Points:
        return replace(self, places=similarity(self.places))

    def as_gaussians(self) -> "Gaussians":
        """Round ones, large enough to close the gaps between neighbours."""
        tree = KDTree(self.places, balanced_tree=False)
        spacing = np.empty(len(self), np.float32)
        # In the tree's own order, neighbouring queries share their memory.
        farthest = [min(NEIGHBOURS + 1, len(self))]
        spacing[tree.indices] = tree.query(self.places[tree.indices], farthest, workers=-1)[0][:, 0]
        # A stray point would otherwise become a fog.
        sizes = SIZE_OVER_SPACING * spacing.clip(1e-12, 4 * np.percentile(spacing, 80) + 1e-12)
        rotations = np.tile(np.array([0, 0, 0, 1], np.float32), (len(self), 1))
        opacities, plain = np.full(len(self), POINT_OPACITY, np.float32), harmonics.none(len(self))
        return Gaussians(self.places, self.colors, np.repeat(sizes[:, None], 3, 1), rotations, opacities, plain)


@dataclass(frozen=True, eq=False)
class Texels(Cloud):
    """A mesh's texture, as points on its faces."""

    normals: NDArray

    def moved(self, similarity: Similarity) -> "Texels":
        return replace(super().moved(similarity), normals=self.normals @ similarity.turn.T)


@dataclass(frozen=True, eq=False)
class Gaussians(Cloud):
    """In the frame of the 3DGS PLY. `places` are their centres, and `colors` their base colours."""

    scales: NDArray[np.float32]
    """The deviation along each of their own axes, (n, 3)."""
    rotations: NDArray[np.float32]
    """Quaternions (x, y, z, w) of any length, (n, 4)."""
    opacities: NDArray[np.float32]
    """From 0 to 1, (n,)."""
    harmonics: NDArray[np.float32]
    """(n, 3 channels, 0, 3, 8 or 15 coefficients)."""

    def unit_rotations(self) -> NDArray[np.float32]:
        lengths = np.linalg.norm(self.rotations, axis=1, keepdims=True)
        return np.where(lengths > 0, self.rotations / lengths.clip(1e-30), np.array([0, 0, 0, 1], np.float32))

    def moved(self, similarity: Similarity) -> "Gaussians":
        # A Gaussian is symmetric about its centre, so a mirror does to it what the opposite rotation does.
        turn = Rotation.from_matrix(-similarity.turn if similarity.is_mirrored else similarity.turn)
        return replace(
            super().moved(similarity),
            scales=self.scales * np.float32(similarity.scale),
            rotations=(turn * Rotation.from_quat(self.unit_rotations())).as_quat().astype(np.float32),
            harmonics=harmonics.turned(self.harmonics, similarity.turn),
        )

    def as_gaussians(self) -> "Gaussians":
        return self


def joined(*clouds: Cloud) -> Cloud:
    """A splat, if any is one."""
    if any(isinstance(each, Gaussians) for each in clouds):
        splats = [each.as_gaussians() for each in clouds]
        count = max(each.harmonics.shape[2] for each in splats)
        clouds = tuple(replace(each, harmonics=harmonics.padded(each.harmonics, count)) for each in splats)
    kind = type(clouds[0]) if len(set(map(type, clouds))) == 1 else Cloud
    return kind(*(np.concatenate([getattr(cloud, each.name) for cloud in clouds]) for each in fields(kind)))
