import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.model_components import losses
from nerfstudio.model_components.ray_samplers import PDFSampler

from iwnerf_ns.field import volume
from iwnerf_ns.field.architecture import BLENDER_SPACE, UNBOUNDED_SPACE, Framing, Space, Station
from iwnerf_ns.field.heads_cpu import cpu_heads
from iwnerf_ns.field.mlp import dense, heads
from iwnerf_ns.field.warp import warp_for

FRAMING = Framing((0.0, 0.1, 0.0), 0.5, 2.0, (Station((0.0, 0.0, 0.0), (0.0, 1.0, 0.0), 0.7),))
FRAMED = Space("framed", (-2.0, -2.0, -2.0), 4.0, framing=FRAMING)
SPACES = [BLENDER_SPACE, FRAMED, UNBOUNDED_SPACE, Space("forward", (-1.0, -1.0, 0.0), 2.0, 0.5, 0.3)]


def test_weights_by_hand():
    halving = math.log(2 * math.log(2))
    weights = volume.ray_weights(torch.full((1, 2), halving), torch.tensor([[0.0, 0.5, 1.0]]))
    torch.testing.assert_close(weights, torch.tensor([[0.5, 0.25]]))
    weights = volume.ray_weights(torch.full((1, 2), halving), torch.tensor([[0.0, 0.5, 1.0]]), opaque=True)
    torch.testing.assert_close(weights, torch.tensor([[0.5, 0.5]]))


def test_dilation_by_hand():
    weights = torch.tensor([[0.0, 0.0, 0.8, 0.2, 0.0]])
    torch.testing.assert_close(volume.dilate(weights, 1), torch.tensor([[0.0, 0.4, 0.8, 0.5, 0.1]]))
    torch.testing.assert_close(volume.dilate(weights, 0), weights)


def test_inverse_cdf_by_hand():
    found = volume.invert_cdf(
        torch.tensor([[0.0, 0.5, 1.0]]), torch.tensor([[3.0, 1.0]]), torch.tensor([[0, 0.375, 0.875, 1]])
    )
    torch.testing.assert_close(found, torch.tensor([[0, 0.25, 0.75, 1]]))


def test_proposal_loss_counts_only_weight_that_the_proposal_misses():
    coarse, fine, weights = torch.tensor([[0.0, 0.5, 1.0]]), torch.tensor([[0.1, 0.2, 0.4]]), torch.tensor([[0.1, 0.8]])
    assert volume.proposal_loss(coarse, torch.tensor([[0.9, 0.0]]), fine, weights) == 0
    assert volume.proposal_loss(coarse, torch.tensor([[0.4, 0.6]]), fine, weights) == pytest.approx(0.2, abs=1e-4)


@given(st.integers(0, 999), st.integers(2, 12))
def test_distortion_equals_its_quadratic_definition(seed, samples):
    torch.manual_seed(seed)
    edges, weights = torch.rand(3, samples + 1).sort().values, torch.rand(3, samples)
    middle = volume.midpoints(edges)
    pairs = (weights[:, None] * weights[..., None] * (middle[:, None] - middle[..., None]).abs()).sum((1, 2))
    torch.testing.assert_close(
        volume.distortion_loss(edges, weights), (pairs + (weights**2 * edges.diff()).sum(1) / 3).mean()
    )


@given(st.integers(0, 999), st.sampled_from(SPACES))
def test_samples_run_in_order_from_near_to_far(seed, space):
    torch.manual_seed(seed)
    warp, directions = warp_for(space), torch.nn.functional.normalize(torch.randn(20, 3), dim=-1)
    near, far = warp.span(torch.randn(20, 3) * 0.2, directions)
    edges = volume.resample(volume.spread_edges(20, 8, True, near.device), torch.rand(20, 8) + 1e-3, 5, True)
    distances = warp.distances(edges, near, far)
    assert (distances.diff() >= -1e-3).all()
    assert ((distances >= near * 0.999) & (distances <= far * 1.001)).all()


def test_the_near_plane_stays_in_place_as_a_camera_comes_closer():
    origins = torch.tensor([[0.0, 0, 0], [0.3, 0, 0], [0, 0.5, 0], [0, -1, 0], [0, 5, 0]])
    near, _ = warp_for(FRAMED).span(origins, torch.tensor([[0.0, 1, 0]]).expand(5, 3))
    torch.testing.assert_close(near[:, 0], torch.tensor([0.7, 0.7, 0.2, 1.7, FRAMED.near]))


def test_contraction_by_hand():
    points = torch.tensor([[0.5, 0, 0], [2.0, 1, 0], [1e9, 0, 0]])
    torch.testing.assert_close(
        warp_for(UNBOUNDED_SPACE)(points), torch.tensor([[0.625, 0.5, 0.5], [0.875, 0.6875, 0.5], [1, 0.5, 0.5]])
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
@given(st.sampled_from([1, 16, 37, 700]), st.integers(1, 30), st.sampled_from([5, 160]), st.integers(0, 2**32 - 1))
def test_the_cpu_heads_and_their_gradients_are_the_plain_ones(dtype, tolerance, rays, samples, width, seed):
    torch.manual_seed(seed)
    shapes = (rays, samples, 8), (width, 8), (4, width), (rays, samples)
    encoded, matrix, head, shares = inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    # In eighths, so that every way of summing gives each activation the same sign.
    encoded.data, matrix.data = (encoded * 8).round() / 8, (matrix * 8).round() / 8
    slopes = torch.randn(rays, samples, 4), torch.randn(rays, width)

    def results(outputs, mix):
        values = outputs, mix(shares).float()
        return *values, *torch.autograd.grad(values, inputs, slopes)

    fast = results(*cpu_heads(lambda part: dense(part, matrix), encoded.to(dtype), head))
    for found, expected in zip(fast, results(*heads(encoded @ matrix.T, head)), strict=True):
        assert (found - expected).norm() <= tolerance * (expected.norm() + 1)


@pytest.mark.parametrize("mkl_is_slow", [False, True])
@pytest.mark.parametrize("batch", [(0,), (7,), (32,), (8, 6)])
def test_dense_is_a_matrix_product_on_any_processor(monkeypatch, mkl_is_slow, batch):
    monkeypatch.setattr("iwnerf_ns.field.mlp.mkl_is_slow", lambda: mkl_is_slow)
    torch.manual_seed(0)
    inputs, matrix = both = torch.randn(*batch, 8, requires_grad=True), torch.randn(5, 8, requires_grad=True)
    slopes = torch.randn(*batch, 5)
    found, expected = dense(inputs, matrix), inputs @ matrix.T
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, both, slopes), torch.autograd.grad(expected, both, slopes))


def test_the_cpu_heads_refuse_a_second_backward_pass():
    outputs = cpu_heads(torch.clone, torch.randn(3, 2, 8, requires_grad=True), torch.randn(4, 8))[0].sum()
    outputs.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        outputs.backward()


def test_skipping_rays_and_mixed_precision_match_the_plain_render(demo):
    view = demo.saved.header.test[0].view.resized(48, 48)
    fast, plain = demo.saved.scene("cpu"), demo.saved.scene("cpu", implementation="torch", mixed_precision=False)
    directions = torch.from_numpy(view.directions(view.pixel_grid())).view(-1, 3)
    rays = directions.new_tensor(view.matrix[:, 3]).expand_as(directions), directions
    with torch.no_grad():
        expected = plain(*rays)[0].over(1.0)
    assert expected.std() > 0.1
    assert (fast.render(*rays).over(1.0) - expected).square().mean() < 10**-4.5


@given(st.integers(0, 2**32 - 1))
def test_weights_samples_and_losses_are_nerfstudios(seed):
    torch.manual_seed(seed)

    def ray_samples(edges):
        starts, ends, ones = edges[:, :-1, None], edges[:, 1:, None], torch.ones(len(edges), 1)
        rays = RayBundle(ones.expand(-1, 3), ones.expand(-1, 3), ones)
        return rays, rays.get_ray_samples(starts, ends, starts, ends, lambda spacing: spacing)

    coarse = volume.spread_edges(5, 16, False, torch.device("cpu"))
    log_density, (rays, proposed) = 2 * torch.randn(5, 16), ray_samples(coarse)
    guide = volume.ray_weights(log_density, coarse)
    torch.testing.assert_close(guide, proposed.get_weights(log_density.exp()[..., None])[..., 0])

    sampler = PDFSampler(6, include_original=False, histogram_padding=0.01).eval()
    theirs = sampler(rays, proposed, guide[..., None]).spacing_starts[..., 0]
    torch.testing.assert_close(
        volume.invert_cdf(coarse, guide + 0.01, (torch.arange(6.0).expand(5, 6) + 0.5) / 7), theirs
    )

    edges, weights = volume.resample(coarse, guide + 0.01, 6, jitter=True), 0.05 + torch.rand(5, 6) / 6
    both = [guide[..., None], weights[..., None]], [proposed, ray_samples(edges)[1]]
    torch.testing.assert_close(volume.distortion_loss(edges, weights), losses.distortion_loss(*both))
    ours = volume.proposal_loss(coarse, guide, edges, weights)
    torch.testing.assert_close(ours / 6, losses.interlevel_loss(*both), rtol=1e-3, atol=1e-6)
