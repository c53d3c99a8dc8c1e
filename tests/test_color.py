"""The colour mark with no field at all, and the forgeries that its rules are there to stop."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from iwnerf_ns.color import sizing
from iwnerf_ns.color.lattice import interpolation
from iwnerf_ns.color.pattern import ColorMark
from iwnerf_ns.color.reading import Reading, amplitude
from iwnerf_ns.color.residual import residual_of
from iwnerf_ns.color.trace import Trace
from iwnerf_ns.evidence.colors import ColorTest
from iwnerf_ns.evidence.verdict import is_proven, log10_p
from iwnerf_ns.geometry.camera import View, looking
from iwnerf_ns.geometry.shots import Shot

LATTICES = sizing.plan_lattices(pixel=1 / 200, surface_pixels=40_000, smallest_cell=0)
MARK = ColorMark(bytes(range(32)), bytes(32), LATTICES)
VIEW = View((), 200, 200, 80, 80, 160, 160).posed(looking(np.array([0.5, 0.5, 1.3]), -np.eye(3)[2], np.eye(3)[1]))


class Wall:
    """A `Viewable` that is no NeRF: a striped plane at z = 0.3, with a pattern if it is given one."""

    def __init__(self, pattern=None):
        self.pattern = pattern

    def to_cube(self, points):
        return points.astype(np.float32)

    def shoot(self, view):
        depth = (0.3 - view.matrix[2, 3]) / view.directions(view.pixel_grid())[..., 2]
        points = Shot(view, None, depth, None).points()
        colors = 0.5 + 0.3 * np.sin(points[..., :1] * [90, 50, 70]) * np.cos(points[..., 1:2] * [40, 110, 60])
        if self.pattern:
            colors += 0.005 * self.pattern.offsets(points.reshape(-1, 3)).reshape(colors.shape)
        return Shot(view, colors.astype(np.float32), depth, np.ones_like(depth))


def read(colors):
    master, everywhere = Wall().shoot(VIEW), np.ones(colors.shape[:2], bool)
    return Reading.of(colors, master, Wall(), LATTICES, everywhere, everywhere)


def noisy(colors, seed):
    return colors + 0.01 * np.random.default_rng(seed).standard_normal(colors.shape)


def test_pattern_vectors():
    """Every released copy depends on these."""
    seed = hashlib.shake_256(b"iw-nerf/2/pattern\0" + bytes(range(32)) + bytes(32) + "Zoë".encode()).digest(32)
    node = 3 + (5 << 20) + (7 << 40)
    block = Cipher(algorithms.AES(seed), modes.ECB()).encryptor().update(node.to_bytes(8, "little") + b"\2" + bytes(7))
    expected = stats.norm.ppf((np.frombuffer(block, "<u2")[:3] + 0.5) / 2**16)
    assert MARK.pattern("Zoe\u0308").values(2, np.array([node]))[0] == pytest.approx(expected, abs=1e-6)
    assert interpolation(np.array([[0.35, 0.55, 0.75]]), 0.1).nodes[0] == node


def test_a_patterns_mean_square_is_one():
    offsets = MARK.pattern("A").offsets(np.random.default_rng(0).random((50_000, 3)))
    assert np.square(offsets).mean() == pytest.approx(1, abs=0.05)


@given(st.integers(0, 999), st.floats(0.01, 0.3))
def test_interpolation_reproduces_a_linear_function(seed, cell):
    points = np.random.default_rng(seed).random((40, 3))
    between = interpolation(points, cell)
    places = cell * ((between.nodes[:, None] >> [0, 20, 40]) & (2**20 - 1))
    np.testing.assert_allclose(between.weights @ places, points, atol=1e-5)


@pytest.mark.parametrize(
    "edit", [lambda c: c, lambda c: 0.8 * c**1.3 + 0.1, lambda c: np.where(np.arange(160)[:, None] < 50, 0, c)]
)
def test_any_viewable_can_carry_a_pattern(edit):
    reading = read(noisy(edit(Wall(MARK.pattern("A")).shoot(VIEW).colors), 0))
    test = ColorTest([reading.trace])
    assert test.each_set(MARK.pattern("A"))[0].log10_p < -40
    assert test.each_set(MARK.pattern("B"))[0].log10_p > -4
    assert 0.003 < amplitude([reading], MARK.pattern("A")) < 0.006


def test_z_is_standard_normal_for_wrong_labels_and_wrong_secrets():
    test = ColorTest([read(noisy(Wall(MARK.pattern("A")).shoot(VIEW).colors, 0)).trace])
    labels = [MARK.pattern(str(number)) for number in range(1000)]
    secrets = [replace(MARK, secret=number.to_bytes(32, "big")).pattern("A") for number in range(1000)]
    for patterns in (labels, secrets):
        results = [test.each_set(pattern)[0] for pattern in patterns]
        assert min(result.log10_p for result in results) > -5
        assert stats.kstest([result.z for result in results], "norm").pvalue > 1e-3


def test_rule_4_showing_the_same_nodes_again_adds_nothing():
    """A claimant finds a mildly lucky label, then offers the picture twelve times, or each point a hundred."""
    trace = read(noisy(Wall().shoot(VIEW).colors, 1)).trace
    alone = ColorTest([trace])
    lucky = max((MARK.pattern(str(number)) for number in range(3000)), key=lambda each: alone.each_set(each)[0].z)
    z = alone.each_set(lucky)[0].z
    assert is_proven(log10_p(z * 12**0.5))
    assert ColorTest([trace] * 12).each_set(lucky)[-1].z == pytest.approx(z)
    points, residual = np.random.default_rng(0).random((2, 200, 3))
    once, repeated = (Trace.of(points.repeat(n, 0), residual.repeat(n, 0), LATTICES) for n in (1, 100))
    assert ColorTest([repeated]).each_set(lucky)[0].z == pytest.approx(ColorTest([once]).each_set(lucky)[0].z)


def test_the_luckiest_dozen_of_a_strangers_pictures_prove_nothing():
    generator, pattern = np.random.default_rng(0), MARK.pattern("A")
    points = generator.random((6000, 10, 3))
    traces = [Trace.of(each, generator.standard_normal(each.shape), LATTICES) for each in points]
    luckiest = sorted(traces, key=lambda trace: ColorTest([trace]).each_set(pattern)[0].z)[-12:]
    pooled = ColorTest(luckiest, files=12).each_set(pattern)[-1]
    assert is_proven(log10_p(pooled.z))
    assert pooled.log10_p > -3


@given(st.sampled_from([0.0, 1e-40, 1e38, np.nan, np.inf]), st.integers(0, 99))
def test_degenerate_residuals_prove_nothing(value, seed):
    points = np.random.default_rng(seed).random((50, 3))
    evidence = ColorTest([Trace.of(points, np.full((50, 3), value, np.float32), LATTICES)]).each_set(MARK.pattern("A"))
    assert evidence[0].log10_p > -5


def z_of(reading, label):
    return ColorTest([reading.trace]).each_set(MARK.pattern(label))[0].z


@pytest.mark.parametrize("levels", [-15, 8])
def test_a_backdrop_of_another_shade_takes_nothing_from_a_thin_object(levels):
    wall, copy = Wall().shoot(VIEW), Wall(MARK.pattern("A")).shoot(VIEW)
    slats = np.indices(wall.opacity.shape)[1] % 24 < 10
    master = replace(wall, colors=np.where(slats[..., None], wall.colors, 0.5), opacity=slats.astype(np.float32))

    def in_front_of(backdrop, shown=copy):
        suspect = noisy(np.where(slats[..., None], shown.colors, backdrop), 0)
        return Reading.of(suspect, master, Wall(), LATTICES, slats, np.ones_like(slats))

    same, other = in_front_of(0.5), in_front_of(0.5 + levels / 255)
    assert z_of(other, "A") > 0.9 * z_of(same, "A") > 10
    assert abs(z_of(other, "B")) < 4
    assert abs(z_of(in_front_of(0.5 + levels / 255, wall), "A")) < 4


@pytest.mark.parametrize("gamma", [0.7, 1.5])
def test_a_tone_curve_on_fine_detail_leaves_far_less_than_a_pattern_does(gamma):
    grain, everywhere = np.random.default_rng(0).uniform(-0.15, 0.15, (160, 160, 1)), np.ones((160, 160), bool)
    master = (np.linspace(0.25, 0.75, 160)[:, None] + grain).repeat(3, -1)
    pattern = Wall(MARK.pattern("A")).shoot(VIEW).colors - Wall().shoot(VIEW).colors

    def levels_left(suspect):
        return residual_of(suspect**gamma, master, everywhere, everywhere, everywhere).luma.std()

    assert levels_left(master) < 0.5 * levels_left(master + pattern)
