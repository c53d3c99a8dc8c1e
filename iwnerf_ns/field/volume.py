"""Volume rendering with fixed shapes. Along a ray, `edges` are fractions in [0, 1] that bound its samples."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import max_pool1d, pad

Edges = Float[Tensor, "rays samples+1"]
Weights = Float[Tensor, "rays samples"]


def midpoints(edges: Edges) -> Float[Tensor, "rays samples"]:
    return (edges[:, 1:] + edges[:, :-1]) / 2


def spread_edges(rays: int, samples: int, jitter: bool, device: torch.device) -> Edges:
    """Even edges over [0, 1]; with `jitter`, each ray's are shifted together by up to half a step."""
    shift = torch.rand(rays, 1, device=device) - 0.5 if jitter else torch.zeros(rays, 1, device=device)
    return ((torch.arange(samples + 1, device=device) + shift) / samples).clamp(0, 1)


def ray_weights(log_density: Float[Tensor, "rays samples"], edges: Edges, opaque: bool = False) -> Weights:
    """w_i = T_i - T_(i+1), where T_i = exp(-sum_(j<i) density_j * length_j). With `opaque`, the last T is 0."""
    # The upper cap passes gradients, so a saturated sample can come back. The lower one avoids slow denormals.
    capped = log_density + (log_density.clamp(-25, 15) - log_density).detach()
    thickness = (capped.exp() * edges.diff()).cumsum(-1)
    light = pad(-thickness.clamp(max=30), (1, 0)).exp()
    return -(pad(light[:, :-1], (0, 1)) if opaque else light).diff()


def invert_cdf(edges: Edges, weights: Weights, quantiles: Float[Tensor, "rays n"]) -> Float[Tensor, "rays n"]:
    """Where the piecewise constant distribution with these positive weights reaches each quantile."""
    cdf = pad(weights.cumsum(-1), (1, 0))
    targets = quantiles * cdf[:, -1:]
    above = torch.searchsorted(cdf, targets).clamp(1, weights.shape[1])
    below = above - 1
    inside = (targets - cdf.gather(1, below)) / weights.gather(1, below)
    return torch.lerp(edges.gather(1, below), edges.gather(1, above), inside.clamp(0, 1))


def dilate(weights: Weights, reach: int) -> Weights:
    """Each weight averaged with the largest within `reach` samples of it."""
    return (weights + max_pool1d(weights, 2 * reach + 1, 1, reach)) / 2 if reach else weights


def resample(edges: Edges, weights: Weights, samples: int, jitter: bool) -> Edges:
    """Edges of `samples` intervals that hold equal shares of these positive weights."""
    quantiles = (spread_edges(len(edges), samples, jitter, edges.device) * samples + 0.25) / (samples + 0.5)
    return invert_cdf(edges, weights, quantiles)


def proposal_loss(proposal_edges: Edges, proposal_weights: Weights, edges: Edges, weights: Weights) -> Tensor:
    """Mip-NeRF 360's interlevel loss: mean of max(0, w - bound)^2 / w, summed along each ray.

    `bound` is the weight of the proposal intervals that overlap a sample's.
    """
    cdf = pad(proposal_weights.cumsum(-1), (1, 0))
    above = torch.searchsorted(proposal_edges, edges, right=True).clamp(1, proposal_weights.shape[1])
    bound = cdf.gather(1, above[:, 1:]) - cdf.gather(1, above[:, :-1] - 1)
    weights = weights.detach()
    return ((weights - bound).relu().square() / (weights + 1e-5)).sum(-1).mean()


def distortion_loss(edges: Edges, weights: Weights) -> Tensor:
    """sum_ij w_i w_j |m_i - m_j| + sum_i w_i^2 length_i / 3, in linear time, averaged over rays."""
    middle = midpoints(edges)
    between = 2 * weights * (middle * weights.cumsum(-1) - (weights * middle).cumsum(-1))
    return (between + weights.square() * edges.diff() / 3).sum(-1).mean()
