"""Volume rendering with fixed shapes. Along a ray, `edges` are fractions in [0, 1] that bound its samples.

nerfstudio's own functions want `RaySamples` and take quadratic time for the distortion, and nerfacc's need CUDA and
shapes that vary. Tests compare these with nerfstudio's.
"""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import max_pool1d, pad

Edges = Float[Tensor, "rays samples+1"]
Weights = Float[Tensor, "rays samples"]


def midpoints(edges: Edges) -> Float[Tensor, "rays samples"]:
    """(edge_i + edge_(i+1)) / 2."""
    return (edges[:, 1:] + edges[:, :-1]) / 2


def spread_edges(rays: int, samples: int, jitter: bool, device: torch.device) -> Edges:
    """edge_i = (i + shift) / samples, clamped to [0, 1], as (rays, samples + 1).

    Args:
        rays: How many.
        samples: Intervals along each.
        jitter: Whether each ray's shift is drawn from -0.5 to 0.5, rather than 0.
        device: Of the result.
    """
    shift = torch.rand(rays, 1, device=device) - 0.5 if jitter else torch.zeros(rays, 1, device=device)
    return ((torch.arange(samples + 1, device=device) + shift) / samples).clamp(0, 1)


def ray_weights(log_density: Float[Tensor, "rays samples"], edges: Edges, opaque: bool = False) -> Weights:
    """w_i = T_i - T_(i+1), where T_i = exp(-sum_(j<i) density_j * length_j).

    Args:
        log_density: Of each interval, (rays, samples).
        edges: Their bounds in the unit of density, (rays, samples + 1).
        opaque: Whether the last T is 0, so that each ray's weights sum to 1.
    """
    # The upper cap passes gradients, so a saturated sample can come back. The lower one avoids slow denormals.
    capped = log_density + (log_density.clamp(-25, 15) - log_density).detach()
    optical_depth = (capped.exp() * edges.diff()).cumsum(-1)
    transmittance = pad(-optical_depth.clamp(max=30), (1, 0)).exp()
    if opaque:
        transmittance = pad(transmittance[:, :-1], (0, 1))
    return -transmittance.diff()


def invert_cdf(edges: Edges, weights: Weights, quantiles: Float[Tensor, "rays n"]) -> Float[Tensor, "rays n"]:
    """Where the piecewise constant distribution with these weights reaches each quantile, (rays, n).

    Args:
        edges: Of its intervals, (rays, samples + 1).
        weights: Positive, and of any sum, (rays, samples).
        quantiles: From 0 to 1, (rays, n).
    """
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
    """Edges (rays, samples + 1) of intervals that hold equal shares of these weights.

    Args:
        edges: Of the earlier intervals, (rays, earlier + 1).
        weights: Positive, (rays, earlier).
        samples: How many new intervals.
        jitter: As for `spread_edges`.
    """
    quantiles = (spread_edges(len(edges), samples, jitter, edges.device) * samples + 0.25) / (samples + 0.5)
    return invert_cdf(edges, weights, quantiles)


def proposal_loss(proposal_edges: Edges, proposal_weights: Weights, edges: Edges, weights: Weights) -> Tensor:
    """Mip-NeRF 360's interlevel loss: max(0, w - bound)^2 / w, summed along each ray and averaged over rays.

    `bound` is the weight of the proposal intervals that overlap a sample's. Only the proposal gets a gradient.

    Args:
        proposal_edges: (rays, proposal samples + 1).
        proposal_weights: (rays, proposal samples).
        edges: The field's, (rays, samples + 1).
        weights: The field's, (rays, samples).
    """
    cdf = pad(proposal_weights.cumsum(-1), (1, 0))
    above = torch.searchsorted(proposal_edges, edges, right=True).clamp(1, proposal_weights.shape[1])
    bound = cdf.gather(1, above[:, 1:]) - cdf.gather(1, above[:, :-1] - 1)
    weights = weights.detach()
    return ((weights - bound).relu().square() / (weights + 1e-5)).sum(-1).mean()


def distortion_loss(edges: Edges, weights: Weights) -> Tensor:
    """sum_ij w_i w_j |m_i - m_j| + sum_i w_i^2 length_i / 3, averaged over rays, for intervals with middles m.

    Args:
        edges: (rays, samples + 1).
        weights: (rays, samples).
    """
    middle = midpoints(edges)
    distance_to_earlier = middle * weights.cumsum(-1) - (weights * middle).cumsum(-1)
    between_intervals = 2 * weights * distance_to_earlier
    within_intervals = weights.square() * edges.diff() / 3
    return (between_intervals + within_intervals).sum(-1).mean()
