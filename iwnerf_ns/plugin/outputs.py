"""A rendering as the named pictures that nerfstudio's viewer, renderer and exporters ask for."""

from collections.abc import Callable, Iterator, MutableMapping

import torch
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.model_components import renderers
from torch import Tensor
from torch.nn.functional import normalize

from iwnerf_ns.field.scene import Rendering, Volume

SOLID = 0.5
"""Rays less opaque than this have no depth of their own. nerfstudio's exporters drop them too."""
NORMAL_STEP = 1 / 100
"""As a share of the distance to the surface."""
NORMALS_PER_CHUNK = 2**13


class Outputs(MutableMapping[str, Tensor]):
    """Pictures by name. One that is given as a function is only worked out if it is asked for."""

    def __init__(self, **pictures: Tensor | Callable[[], Tensor]) -> None:
        self._pictures = pictures

    def __getitem__(self, name: str) -> Tensor:
        if not isinstance(picture := self._pictures[name], Tensor):
            picture = self._pictures[name] = picture()
        return picture

    def __setitem__(self, name: str, picture: Tensor) -> None:
        self._pictures[name] = picture

    def __delitem__(self, name: str) -> None:
        del self._pictures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._pictures)

    def __len__(self) -> int:
        return len(self._pictures)


def outputs_of(scene: Volume, rays: RayBundle, rendering: Rendering, like: RayBundle) -> Outputs:
    """`rays` are flat and on the scene's device. The pictures get the shape and the device of `like`."""

    def shaped(values: Tensor) -> Tensor:
        return values.view(*like.shape, -1).to(like.origins.device)

    override = renderers.BACKGROUND_COLOR_OVERRIDE
    background = 1.0 if override is None else override.to(rendering.color.device)
    horizon, solid = scene.warp.horizon(rays.origins), rendering.opacity > SOLID
    depth, mean_depth = (
        torch.where(solid, d.minimum(horizon), horizon) for d in (rendering.depth, rendering.mean_depth)
    )
    return Outputs(
        rgb=shaped(rendering.over(background)),
        accumulation=shaped(rendering.opacity),
        depth=shaped(depth),
        expected_depth=shaped(mean_depth),
        normals=lambda: shaped((_normals(scene, rays, rendering.depth, solid[:, 0]) + 1) / 2),
    )


@torch.no_grad()
def _normals(scene: Volume, rays: RayBundle, depth: Tensor, solid: Tensor) -> Tensor:
    """Down the density's slope, by central differences. Zero where nothing is hit."""
    normals, axes = torch.zeros_like(rays.origins), torch.cat([torch.eye(3), -torch.eye(3)]).to(depth.device)
    surface = rays.origins + rays.directions * depth
    for chosen in solid.nonzero()[:, 0].split(NORMALS_PER_CHUNK) if solid.any() else ():
        points = surface[chosen, None] + axes * NORMAL_STEP * depth[chosen, None]
        density = scene.query(scene.warp(points).view(-1, 6, 3))[0][..., 0].view(-1, 2, 3)
        normals[chosen] = normalize(density[:, 1] - density[:, 0], dim=-1).clamp(-1, 1)
    return normals
