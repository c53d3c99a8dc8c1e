"""How each kind of scene maps to the unit cube, and where along a ray its samples go.

Saved models depend on every formula and constant here.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from iwnerf_ns.field.architecture import Space

Points = Float[Tensor, "*batch 3"]
Rays = Float[Tensor, "rays 3"]
Distances = Float[Tensor, "rays 1"]
FAR = 1000.0
HORIZON = 8


def contract(points: Points) -> Points:
    """Mip-NeRF 360's contraction with the maximum norm: x (2 - 1/|x|) / |x| outside the cube from -1 to 1."""
    shrink = points.abs().amax(-1, keepdim=True).clamp(min=1).reciprocal()
    return points * ((2 - shrink) * shrink)


class Warp(nn.Module):
    """A `Space` on a device. Along a ray, samples are even in a coordinate called spacing."""

    corner: Tensor
    viewing_distance = 1.0
    """How far the scene usually is from a camera."""

    def __init__(self, space: Space) -> None:
        super().__init__()
        self.space = space
        self.register_buffer("corner", torch.tensor(space.corner), persistent=False)

    def forward(self, points: Points) -> Points:
        """World points to the unit cube."""
        return (self.bend(points) - self.corner) / self.space.size

    def bend(self, points: Points) -> Points:
        """World points to warped space, in which the field covers a cube."""
        raise NotImplementedError

    def span(self, origins: Rays, directions: Rays) -> tuple[Distances, Distances]:
        """The distances at which each ray enters and leaves the scene; equal where it misses."""
        raise NotImplementedError

    def spacing(self, distance: Tensor) -> Tensor:
        """Rises with distance. It is the unit of density too."""
        raise NotImplementedError

    def distance(self, spacing: Tensor) -> Tensor:
        """The inverse of `spacing`."""
        raise NotImplementedError

    def horizon(self, origins: Rays) -> Distances:
        """The greatest depth that a picture shows. The sky's true distance would swamp its scale."""
        return origins.norm(dim=-1, keepdim=True) + HORIZON * self.viewing_distance

    def length(self, near: Distances, far: Distances) -> Distances:
        """spacing(far) - spacing(near)."""
        return self.spacing(far) - self.spacing(near)

    def distances(self, fractions: Float[Tensor, "rays samples"], near: Distances, far: Distances) -> Tensor:
        """Distances along rays for fractions of their spans."""
        return self.distance(torch.lerp(self.spacing(near), self.spacing(far), fractions))


class BoxWarp(Warp):
    """An object in a box, sampled evenly."""

    viewing_distance = 4.0

    def horizon(self, origins: Rays) -> Distances:
        half = self.space.size / 2
        return (origins - self.corner - half).norm(dim=-1, keepdim=True) + half * 3**0.5

    def bend(self, points: Points) -> Points:
        return points

    def span(self, origins: Rays, directions: Rays) -> tuple[Distances, Distances]:
        inverse = torch.where(directions.abs() < 1e-9, 1e-9, directions).reciprocal()
        first = (self.corner - origins) * inverse
        second = first + self.space.size * inverse
        near = torch.minimum(first, second).amax(-1, keepdim=True).clamp(min=self.space.near)
        return near, torch.maximum(first, second).amin(-1, keepdim=True).maximum(near)

    def spacing(self, distance: Tensor) -> Tensor:
        return distance / self.space.size

    def distances(self, fractions: Tensor, near: Distances, far: Distances) -> Tensor:
        return torch.lerp(near, far, fractions)


class FramedWarp(Warp):
    """A real capture: contracted around its cameras, and sampled from the near plane of the closest station."""

    centre: Tensor
    stations: Tensor
    SPAN = 4.0
    """Of spacing, from a camera to infinity. An untrained scene is then about opaque."""

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        assert space.framing
        self.framing, self.viewing_distance = space.framing, space.framing.depth
        stations = [(*station.position, *station.facing, station.near) for station in self.framing.stations]
        self.register_buffer("centre", torch.tensor(self.framing.centre), persistent=False)
        self.register_buffer("stations", torch.tensor(stations), persistent=False)

    def bend(self, points: Points) -> Points:
        return contract((points - self.centre) / self.framing.radius)

    def span(self, origins: Rays, directions: Rays) -> tuple[Distances, Distances]:
        """The plane stays where it is in the world, so a camera may come up close to what lies behind it."""
        positions = self.stations[:, :3]
        closest = torch.addmm(positions.square().sum(-1), origins, positions.T, alpha=-2).argmin(-1)
        position, facing, near = self.stations[closest].split(3, -1)
        advance = ((origins - position) * facing).sum(-1, keepdim=True)
        near = (near - advance).clamp(min=self.space.near)
        return near, near + FAR * self.framing.depth

    def spacing(self, distance: Tensor) -> Tensor:
        """Even close to the camera and in disparity far from it, with half of the samples on each side of `depth`."""
        return -self.SPAN / (1 + distance / self.framing.depth)

    def distance(self, spacing: Tensor) -> Tensor:
        return self.framing.depth * (-self.SPAN / spacing - 1)


class UnboundedWarp(Warp):
    """Contracted around the origin; sampled evenly up to `REACH`, and evenly in disparity beyond it."""

    REACH = 1.5

    def bend(self, points: Points) -> Points:
        return contract(points)

    def span(self, origins: Rays, directions: Rays) -> tuple[Distances, Distances]:
        near = torch.full_like(origins[:, :1], self.space.near)
        return near, torch.full_like(near, FAR)

    def spacing(self, distance: Tensor) -> Tensor:
        return torch.where(distance < self.REACH, distance / self.REACH, 2 - self.REACH / distance) / 2

    def distance(self, spacing: Tensor) -> Tensor:
        return self.REACH * spacing.clamp(max=0.5) / (1 - spacing.clamp(min=0.5))


class ForwardWarp(Warp):
    """(x/d, y/d, baseline/d) at depth d = -z, sampled evenly in disparity."""

    def bend(self, points: Points) -> Points:
        depth = (-points[..., 2:]).clamp(min=self.space.near / 2)
        return torch.cat([points[..., :2], torch.full_like(depth, self.space.baseline)], -1) / depth

    def span(self, origins: Rays, directions: Rays) -> tuple[Distances, Distances]:
        ahead = -directions[:, 2:]
        near = ((self.space.near + origins[:, 2:]) / ahead.clamp(min=1e-3)).clamp(min=self.space.near / 10)
        return near, torch.where(ahead > 1e-3, near * FAR, near)

    def spacing(self, distance: Tensor) -> Tensor:
        return -self.space.near / distance

    def distance(self, spacing: Tensor) -> Tensor:
        return -self.space.near / spacing


def warp_for(space: Space) -> Warp:
    kinds = {"bounded": BoxWarp, "framed": FramedWarp, "unbounded": UnboundedWarp, "forward": ForwardWarp}
    return kinds[space.kind](space)
