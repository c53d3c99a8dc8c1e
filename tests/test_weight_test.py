import math
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from iwnerf_ns.check.ownership import check_weights
from iwnerf_ns.evidence import verdict
from iwnerf_ns.evidence.block_search import auc, search_auc
from iwnerf_ns.evidence.normal_form import SuspectMLP
from iwnerf_ns.evidence.watermark import psnr, ssim
from iwnerf_ns.evidence.weights import weigh
from iwnerf_ns.field.architecture import Architecture, Carrier
from iwnerf_ns.field.checkpoint import MLP, Checkpoint, require_checkpoint

from support import secret, stranger, with_weights

SMALL = Architecture(width=32).carrier


def test_p_by_hand():
    assert verdict.log10_p(1.959964) == pytest.approx(math.log10(0.025))
    assert verdict.log10_p(200) == pytest.approx(-(200**2 / 2 + math.log(200 * math.sqrt(2 * math.pi))) / math.log(10))
    assert verdict.log10_p(45, log10_searched=1077) == verdict.log10_p(math.nan) == verdict.log10_p(math.inf) == 0
    assert verdict.is_proven(-20)
    assert not verdict.is_proven(-19.5)
    assert not verdict.is_proven(-22, keys=1000)


def test_the_right_key_proves_and_reads_the_block_bit_for_bit(demo):
    report = check_weights(demo.saved.tensors, [demo.key]).report
    assert report.proven
    assert report.weights.lossless
    assert report.weights.realigned == 0
    assert report.weights.strength == pytest.approx(1)
    assert report.watermark.psnr > 30


def test_an_unmarked_twin_with_the_same_seed_is_not_proven(demo, twin):
    report = check_weights(Checkpoint.read(require_checkpoint(twin)).tensors, [demo.key]).report
    assert not report.proven
    assert abs(report.weights.z) < 5
    assert report.watermark.psnr < 15


def test_z_is_standard_normal_for_1000_wrong_keys(demo):
    mlp = SuspectMLP(demo.saved.tensors, demo.key.weight_mark.carrier)
    results = [weigh(mlp, secret(number), search=False) for number in range(1000)]
    assert not any(verdict.is_proven(result.log10_p) for result in results)
    # The model is new in each run, so the level has to be one that chance does not reach.
    assert stats.kstest([result.z for result in results], "norm").pvalue > 1e-6


def test_realignment_never_proves_a_wrong_key_although_it_inflates_z(demo):
    renamed = {f"t{index}": values for index, values in enumerate(demo.saved.mlp.values())}
    mlp = SuspectMLP(renamed, demo.key.weight_mark.carrier)
    results = [weigh(mlp, secret(number)) for number in range(30)]
    assert min(result.z for result in results) > 30
    assert {result.log10_p for result in results} == {0}
    assert verdict.is_proven(weigh(mlp, demo.key.secret).log10_p)


def test_a_key_doctored_with_the_suspects_weights_proves_nothing(demo):
    forger = stranger(demo.key, 1)
    forged = with_weights(forger, block=np.stack(forger.weight_mark.masks.take(demo.saved.mlp)).tobytes())
    report = check_weights(demo.saved.tensors, [forged]).report
    assert report.weights.lossless
    assert not report.proven
    assert report.weights.z == check_weights(demo.saved.tensors, [forger]).report.weights.z


@given(
    st.integers(0, 999),
    st.sampled_from(["zero", "constant", "rank one", "huge", "sparse", "tiny"]),
    st.integers(16, 48),
)
def test_degenerate_matrices_give_no_proof_and_no_crash(seed, kind, width):
    generator = np.random.default_rng(seed)
    make = {
        "zero": np.zeros,
        "constant": np.ones,
        "rank one": lambda shape: np.outer(*(generator.normal(size=side) for side in shape)),
        "huge": lambda shape: generator.uniform(-3e38, 3e38, shape),
        "sparse": lambda shape: generator.normal(size=shape) * (generator.random(shape) < 0.02),
        "tiny": lambda shape: generator.normal(size=shape) * 1e-42,
    }[kind]
    tensors = {name: make(shape).astype(np.float32) for name, shape in SMALL.shapes([width] * 5).items()}
    evidence = weigh(SuspectMLP(tensors, SMALL), secret(seed))
    assert evidence is None or evidence.log10_p > -6


@given(st.integers(0, 999))
def test_z_does_not_change_under_any_rescaling_or_shuffle(seed):
    generator, weights = np.random.default_rng(seed), secret(seed).initial_weights(SMALL)
    before = weigh(SuspectMLP(weights, SMALL), secret(seed)).z
    for index in range(4):
        order, scales = generator.permutation(32), 100 ** generator.uniform(-1, 1, 32)
        weights[f"layer{index}"] = (weights[f"layer{index}"] * scales[:, None])[order]
        weights[f"layer{index + 1}"] = (weights[f"layer{index + 1}"] / scales)[:, order]
    assert weigh(SuspectMLP(weights, SMALL), secret(seed)).z == pytest.approx(before, rel=1e-3)


def test_the_keyless_search_finds_a_careless_block_but_not_ours(demo):
    assert auc(np.array([1, 2, 3, 4]), np.array([False, True, False, True])) == 0.75
    masks, careless = demo.key.weight_mark.masks, {name: matrix.copy() for name, matrix in demo.saved.mlp.items()}
    for name, index in masks.blocks().items():
        careless[name][index] *= 1.5
    assert min(max(layer.values()) for layer in search_auc(careless, masks).values()) > 0.9
    assert np.mean([max(layer.values()) for layer in search_auc(demo.saved.mlp, masks).values()]) < 0.65


def test_picture_scores_agree_with_torchmetrics():
    from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

    from iwnerf_ns.demo.scene import orbit_view, trace

    first = trace(orbit_view(0, 0.4, 96))[None, ..., :3]
    second = (first * 0.8 + np.random.default_rng(0).integers(30, size=first.shape)).astype(np.uint8)
    pair = [torch.tensor(pixels).permute(0, 3, 1, 2) / 255 for pixels in (first, second)]
    assert psnr(first, second) == pytest.approx(float(peak_signal_noise_ratio(*pair, data_range=1.0)), abs=1e-3)
    _, full = structural_similarity_index_measure(*pair, data_range=1.0, return_full_image=True)
    assert ssim(first, second) == pytest.approx(float(full[..., 5:-5, 5:-5].mean()), abs=1e-3)


def test_the_largest_carrier_is_weighed_in_little_more_memory_than_its_weights():
    carrier = Carrier(inputs=32, input_group=4, width=1024, depth=32, density_depth=1)
    tensors = {MLP + name: matrix for name, matrix in secret(0).initial_weights(carrier).items()}
    tracemalloc.start()
    mlp = SuspectMLP(tensors, carrier)
    own, other = (weigh(mlp, secret(number), search=False).z for number in (0, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert own > 1000 and abs(other) < 5 and peak < 8 * sum(each.nbytes for each in tensors.values())
