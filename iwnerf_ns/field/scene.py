"""A scene that can be rendered: a proposal places samples along each ray, and a field colours them."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor, nn

from iwnerf_ns.field import backend, volume
from iwnerf_ns.field.architecture import DIRECTION_OCTAVES, Architecture, Space
from iwnerf_ns.field.backend import Implementation
from iwnerf_ns.field.hashgrid import HashGrid
from iwnerf_ns.field.mlp import ExpandableMLP, Mix, fast_dtype, frequency_encode, heads
from iwnerf_ns.field.warp import warp_for
from iwnerf_ns.geometry.camera import View
from iwnerf_ns.geometry.shots import Shot

Rays = Float[Tensor, "rays 3"]
Distances = Float[Tensor, "rays 1"]
EVEN_SHARE = 0.02
"""Weight spread evenly along each ray, so that space which the proposal believes empty is still probed."""
EMPTY_RAY = 0.02
"""A ray that the proposal finds less opaque than this is not shaded when rendering."""
RAYS_PER_BLOCK = 2**16
PROPOSAL_GAIN = 3.0
"""Lets the proposal's log densities, which have no MLP to amplify them, learn at the grids' shared rate."""
DENSITY_GAIN = 3.0


class Rendering(NamedTuple):
    color: Float[Tensor, "rays 3"]
    """Not yet multiplied by the opacity."""
    opacity: Float[Tensor, "rays 1"]
    depth: Float[Tensor, "rays 1"]
    """The distance at which half of the ray's opacity is reached."""
    mean_depth: Float[Tensor, "rays 1"]
    """The opacity's mean place along the ray's span, as a distance."""
    diffuse: Float[Tensor, "rays 3"]
    """The colour without the per-ray layers. Training on it as well keeps the geometry honest."""

    def over(self, background: Tensor | float) -> Float[Tensor, "rays 3"]:
        """colour opacity + background (1 - opacity)."""
        return self.color * self.opacity + background * (1 - self.opacity)


class Span(NamedTuple):
    near: Distances
    far: Distances
    opaque: bool
    """Whether the last sample takes all the light that is left."""

    def of(self, rays: Tensor) -> "Span":
        return Span(self.near[rays], self.far[rays], self.opaque)


class Samples(NamedTuple):
    edges: volume.Edges
    weights: volume.Weights
    log_density: Float[Tensor, "rays samples"]


class SampledRays(NamedTuple):
    """Rays whose samples have been placed. Colouring them needs no proposal."""

    directions: Rays
    span: Span
    edges: volume.Edges
    points: Float[Tensor, "rays samples 3"]
    """In the unit cube."""


def _pieces(chosen: Tensor, size: int) -> list[Tensor]:
    """The indices where `chosen` is true, at most `size` at a time."""
    return [piece for piece in chosen.nonzero()[:, 0].split(size) if len(piece)]


class Volume(nn.Module):
    """The sampling and compositing that every scene shares. It is a `Traceable`."""

    maturity: Tensor
    """Rises to 1 early in training. Until then samples stay spread, or the first surfaces to form would stick."""
    chunk: int | None = None
    """Rays rendered at a time, if not the device's default."""

    def __init__(self, space: Space, proposal_samples: int, samples: int, dilation: int = 0) -> None:
        super().__init__()
        self.warp = warp_for(space)
        self.proposal_samples = proposal_samples
        self.samples = samples
        self.dilation = dilation
        self.register_buffer("maturity", torch.ones(()), persistent=False)

    def propose(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        """A cheap estimate of the log density at points of the unit cube."""
        raise NotImplementedError

    def query(self, points: Float[Tensor, "rays samples 3"]) -> tuple[Float[Tensor, "rays samples 4"], Mix | None]:
        """Log density and diffuse colour logits at points of the unit cube, and their features' mix, if any."""
        raise NotImplementedError

    def shade(self, features: Float[Tensor, "rays width"], directions: Rays) -> Float[Tensor, "rays 3"]:
        """What the view direction and a ray's composited features add to its colour logits."""
        raise NotImplementedError

    def _points(self, origins: Rays, directions: Rays, span: Span, edges: volume.Edges) -> Tensor:
        distances = self.warp.distances(volume.midpoints(edges), span.near, span.far)
        # Each axis is contiguous in memory, so that the warp's arithmetic runs on whole vectors.
        axes = torch.addcmul(origins.T.contiguous()[..., None], directions.T.contiguous()[..., None], distances)
        return self.warp(axes.movedim(0, -1))

    def _weigh(self, log_density: Tensor, span: Span, edges: volume.Edges) -> Samples:
        log_density, length = log_density.view(len(edges), -1), self.warp.length(span.near, span.far)
        return Samples(edges, volume.ray_weights(log_density, edges * length, span.opaque), log_density)

    def _proposal(self, origins: Rays, directions: Rays, span: Span) -> Samples:
        edges = volume.spread_edges(len(origins), self.proposal_samples, self.training, origins.device)
        log_density = self.propose(self._points(origins.detach(), directions.detach(), span, edges).flatten(0, 1))
        return self._weigh(log_density, span, edges)

    def _place(
        self, origins: Rays, directions: Rays, span: Span, proposed_edges: volume.Edges, proposed: volume.Weights
    ) -> SampledRays:
        spread = EVEN_SHARE + 2 * (1 - self.maturity) if self.training else EVEN_SHARE
        guide = volume.dilate(proposed, self.dilation) + spread / self.proposal_samples
        edges = volume.resample(proposed_edges, guide, self.samples, self.training)
        return SampledRays(directions, span, edges, self._points(origins, directions, span, edges))

    def composite(self, rays: SampledRays) -> tuple[Rendering, Samples]:
        """colour = sigmoid(logit(sum_i s_i diffuse_i) + shade(sum_i s_i features_i)), where s_i = w_i / sum_j w_j.

        Args:
            rays: With `points` of (rays, samples, 3).
        """
        directions, span, edges, points = rays
        outputs, mix = self.query(points)
        samples = self._weigh(outputs[..., 0], span, edges)
        weights = samples.weights
        opacity = weights.sum(-1, keepdim=True)
        shares = weights / (opacity + 1e-4)
        color = diffuse = (shares[:, None] * outputs.mT[:, 1:].contiguous().sigmoid()).sum(-1)
        if mix is not None:
            color = (diffuse.logit(1e-3) + self.shade(mix(shares), directions)).sigmoid()
        median = volume.invert_cdf(edges, weights.detach() + 1e-8, torch.full_like(opacity, 0.5))
        mean = (shares.detach() * volume.midpoints(edges)).sum(-1, keepdim=True)
        depth, mean_depth = self.warp.distances(torch.cat([median, mean], -1), span.near, span.far).split(1, -1)
        return Rendering(color, opacity, depth, mean_depth, diffuse), samples

    def forward(self, origins: Rays, directions: Rays) -> tuple[Rendering, Samples, Samples]:
        """Render for training: every ray, fixed shapes, no host synchronisation. Also returns both rounds' samples."""
        span = Span(*self.warp.span(origins.detach(), directions.detach()), self.warp.space.opaque)
        proposal = self._proposal(origins, directions, span)
        rays = self._place(origins, directions, span, proposal.edges, proposal.weights.detach())
        rendering, samples = self.composite(rays)
        return rendering, proposal, samples

    @torch.no_grad()
    def render(self, origins: Rays, directions: Rays, crop: tuple[Distances, Distances] | None = None) -> Rendering:
        """Render for viewing: in chunks, skipping the rays that meet nothing.

        Args:
            origins: (rays, 3).
            directions: Of unit length, (rays, 3).
            crop: The least and greatest distances that are seen, each (rays, 1).
        """
        near, far = self.warp.span(origins, directions)
        if crop is not None:
            near = near.maximum(crop[0])
            far = far.minimum(crop[1]).maximum(near)
        return self._render(origins, directions, Span(near, far, self.warp.space.opaque and crop is None))

    @torch.no_grad()
    def render_surface(self, eyes: Rays, points: Rays, reach: Distances) -> Rendering:
        """What lies within `reach` of each point, as seen from its eye."""
        distances = (points - eyes).norm(dim=-1, keepdim=True).maximum(1.01 * reach)
        span = Span(distances - reach, distances + reach, opaque=True)
        return self._render(eyes, (points - eyes) / distances, span)

    def _render(self, origins: Rays, directions: Rays, span: Span) -> Rendering:
        far, black = span.far, torch.zeros_like(origins)
        result = Rendering(black, torch.zeros_like(far), far.clone(), far.clone(), black.clone())
        for indices, rays in self.sample(origins, directions, span):
            for whole, values in zip(result, self.composite(rays)[0], strict=True):
                whole[indices] = values
        return result

    @torch.no_grad()
    def sample(self, origins: Rays, directions: Rays, span: Span) -> Iterator[tuple[Tensor, SampledRays]]:
        """The rays that meet something, a chunk at a time, with their indices."""
        chunk = self.chunk or (2**14 if origins.is_cuda else 2**11)
        even_edges = volume.spread_edges(1, self.proposal_samples, jitter=False, device=origins.device)
        for block in _pieces(span.far[:, 0] > span.near[:, 0], RAYS_PER_BLOCK):
            parts = (self._proposal(origins[rays], directions[rays], span.of(rays)) for rays in block.split(chunk))
            proposed = torch.cat([part.weights for part in parts])
            # Regrouped into full chunks, because a matrix product is planned anew for every shape.
            for hit in _pieces(proposed.sum(-1) > EMPTY_RAY, chunk):
                rays, edges = block[hit], even_edges.expand(len(hit), -1)
                yield rays, self._place(origins[rays], directions[rays], span.of(rays), edges, proposed[hit])

    def shoot(self, view: View) -> Shot:
        directions = torch.from_numpy(view.directions(view.pixel_grid())).view(-1, 3).to(self.warp.corner.device)
        rendering = self.render(directions.new_tensor(view.matrix[:, 3]).expand_as(directions), directions)
        rendering = Rendering(*(part.view(view.height, view.width, -1).nan_to_num().cpu() for part in rendering))
        depth, opacity = rendering.depth[..., 0].numpy(), rendering.opacity[..., 0].numpy()
        return Shot(view, rendering.over(1.0).numpy(), depth, opacity)

    def trace(self, eyes: NDArray, points: NDArray, reach: float | None = None) -> tuple[NDArray, NDArray]:
        origins, targets = (self.warp.corner.new_tensor(each) for each in (eyes, points))
        directions = nn.functional.normalize(targets - origins)
        if reach is None:
            rendering = self.render(origins, directions)
        else:
            rendering = self.render_surface(origins, targets, torch.full_like(origins[:, :1], reach))
        surfaces = origins + directions * rendering.depth
        return rendering.color.nan_to_num().cpu().numpy(), surfaces.nan_to_num().cpu().numpy()

    def to_cube(self, points: NDArray) -> NDArray[np.float32]:
        warped = self.warp(torch.tensor(points, dtype=torch.float32, device=self.warp.corner.device))
        return warped.nan_to_num().clamp(0, 1).cpu().numpy()


class Scene(Volume):
    """The trained field: an encoding into the expandable MLP, and a proposal grid."""

    def __init__(
        self,
        architecture: Architecture,
        space: Space,
        widths: list[int] | None = None,
        implementation: Implementation = "fast",
        mixed_precision: bool = True,
        blank: bool = False,
    ) -> None:
        super().__init__(space, architecture.proposal_samples, architecture.samples, architecture.dilation)
        self.architecture = architecture
        self.implementation = implementation
        self.mixed_precision = mixed_precision
        self.grid = HashGrid(architecture.grid, implementation, blank) if architecture.encoding == "hash" else None
        self.proposal = HashGrid(architecture.proposal, implementation, blank)
        self.mlp = ExpandableMLP(architecture.carrier, widths)
        self._fast_dtype = fast_dtype(self.warp.corner.device)

    def _apply(self, *arguments: Any, **options: Any) -> "Scene":
        """Every move to a device comes through here. A compiled step could not ask the device itself."""
        super()._apply(*arguments, **options)
        self._fast_dtype = fast_dtype(self.warp.corner.device)
        return self

    def propose(self, points: Tensor) -> Tensor:
        # Level by level, since a CPU is slow to sum along so short an axis.
        return functools.reduce(torch.add, self.proposal(points).unbind(-1)) * PROPOSAL_GAIN

    def query(self, points: Tensor) -> tuple[Tensor, Mix]:
        flat = points.flatten(0, 1)
        encoded = self.grid(flat) if self.grid else frequency_encode(flat * 2 - 1, self.architecture.octaves)
        encoded = encoded.to(self._fast_dtype) if self.mixed_precision else encoded
        encoded, head = encoded.unflatten(0, points.shape[:2]), self.mlp.weights["density"]
        head = torch.cat([head[:1] * DENSITY_GAIN, head[1:]])
        if backend.is_numba(self.implementation, points.device):
            from iwnerf_ns.field.heads_cpu import cpu_heads

            return cpu_heads(self.mlp.trunk, encoded, head)
        return heads(self.mlp.trunk(encoded), head)

    def shade(self, features: Tensor, directions: Tensor) -> Tensor:
        return self.mlp.shade(features, frequency_encode(directions, DIRECTION_OCTAVES))
