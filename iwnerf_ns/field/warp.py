"""How each kind of scene maps to the unit cube, and where along a ray its samples go."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from iwnerf_ns.field.architecture import Space

FAR = 1000.0
LINEAR_REACH = 1.5
"""Unbounded scenes are sampled evenly up to this distance, and evenly in disparity beyond it."""


class Warp(nn.Module):
    """A `Space` on a device."""

    corner: Tensor

    def __init__(self, space: Space) -> None:
        super().__init__()
        self.space = space
        self.register_buffer("corner", torch.tensor(space.corner), persistent=False)

    def forward(self, points: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3"]:
        """World points to the unit cube: as they are, contracted (mip-NeRF 360), or (x/d, y/d, baseline/d)."""
        if self.space.kind == "unbounded":
            shrink = points.abs().amax(-1, keepdim=True).clamp(min=1).reciprocal()
            points = points * ((2 - shrink) * shrink)
        elif self.space.kind == "forward":
            depth = (-points[..., 2:]).clamp(min=self.space.near / 2)
            points = torch.cat([points[..., :2], torch.full_like(depth, self.space.baseline)], -1) / depth
        return (points - self.corner) / self.space.size

    def span(
        self, origins: Float[Tensor, "rays 3"], directions: Float[Tensor, "rays 3"]
    ) -> tuple[Float[Tensor, "rays 1"], Float[Tensor, "rays 1"]]:
        """The distances at which each ray enters and leaves the scene; equal where it misses."""
        near = torch.full_like(origins[:, :1], self.space.near)
        if self.space.kind == "unbounded":
            return near, torch.full_like(near, FAR)
        if self.space.kind == "forward":
            ahead = -directions[:, 2:]
            near = ((near + origins[:, 2:]) / ahead.clamp(min=1e-3)).clamp(min=self.space.near / 10)
            return near, torch.where(ahead > 1e-3, near * FAR, near)
        inverse = torch.where(directions.abs() < 1e-9, 1e-9, directions).reciprocal()
        first = (self.corner - origins) * inverse
        second = first + self.space.size * inverse
        near = torch.minimum(first, second).amax(-1, keepdim=True).maximum(near)
        return near, torch.maximum(first, second).amin(-1, keepdim=True).maximum(near)

    def _spacing(self, distance: Tensor) -> Tensor:
        """The coordinate along a ray in which samples are even. It spans about 1 across the scene."""
        if self.space.kind == "bounded":
            return distance / self.space.size
        if self.space.kind == "forward":
            return -self.space.near / distance
        return torch.where(distance < LINEAR_REACH, distance / LINEAR_REACH, 2 - LINEAR_REACH / distance) / 2

    def length(self, near: Float[Tensor, "rays 1"], far: Float[Tensor, "rays 1"]) -> Float[Tensor, "rays 1"]:
        """A span's length in the spacing coordinate, which is the unit of density."""
        return self._spacing(far) - self._spacing(near)

    def distances(
        self, fractions: Float[Tensor, "rays samples"], near: Float[Tensor, "rays 1"], far: Float[Tensor, "rays 1"]
    ) -> Float[Tensor, "rays samples"]:
        """Distances along rays for fractions of their spans, which are even in the spacing coordinate."""
        if self.space.kind == "bounded":
            return torch.lerp(near, far, fractions)
        spaced = torch.lerp(self._spacing(near), self._spacing(far), fractions)
        if self.space.kind == "forward":
            return -self.space.near / spaced
        return LINEAR_REACH * spaced.clamp(max=0.5) / (1 - spaced.clamp(min=0.5))
