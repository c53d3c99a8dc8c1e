import hashlib
import json
import secrets
import stat
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from iwnerf_ns.errors import InputError
from iwnerf_ns.field.architecture import Architecture
from iwnerf_ns.files import atomic_write
from iwnerf_ns.format1 import pattern
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.layout import Layout, Masks
from iwnerf_ns.marks.media.image import Picture
from iwnerf_ns.marks.network import Network
from iwnerf_ns.marks.secret import Secret
from iwnerf_ns.marks.weight_mark import WeightMark

from support import secret

SECRET = Secret(bytes(range(32)))
CARRIER = Architecture(width=32).carrier


@pytest.fixture(scope="module")
def key_file(tmp_path_factory):
    layout, path = Layout(5, 24), tmp_path_factory.mktemp("key") / "a.iwkey"
    Key.create(WeightMark.fitted(CARRIER, layout, Picture.from_text("A", layout.parameters), steps=12), "Zoë").save(
        path
    )
    return path


def test_normal_values_follow_from_shake_alone():
    stream = hashlib.shake_256(b"iw-nerf/1\0" + bytes(range(32)) + b"x").digest(32)
    words = [int.from_bytes(stream[start : start + 8], "little") for start in range(0, 32, 8)]
    expected = [NormalDist().inv_cdf(((word >> 12) + 0.5) / 2**52) for word in words]
    assert SECRET.normal("x", 4).tolist() == np.float32(expected).tolist()


def test_vectors():
    """Every released key depends on these."""
    weights = SECRET.initial_weights(Architecture().carrier)
    digest = hashlib.sha256(b"".join(matrix.astype("<f4").tobytes() for matrix in weights.values())).hexdigest()
    assert digest[:16] == "09483398a129e61c"
    assert (
        Layout(3, 16).masks(SECRET, replace(CARRIER, width=20)).notation()
        == "{11100, 10111011111011111011, 11101111101111011110, 11011011111111110011}"
    )
    network = Network.derive(SECRET, Layout(5, 16), 2, 3)
    output = network.run(network.read(SECRET.normal("block", 4, 16, 16)), network.encode(np.float32([[3, 5]])))
    assert output[0] == pytest.approx([-0.37108, 0.45623, 0.31034], abs=1e-4)


def test_format_1_pattern_vector():
    gains = torch.tensor([(1.4, 0.35, 0.35), (1.25, 0.65, 0.65), (0.65, 0.45, 0.45)])
    channels = torch.zeros(3)
    for index, cell in enumerate(pattern.cell_sizes(-14)):
        table, salts = pattern.lattice(SECRET, index)
        cells, weights = pattern.locate(torch.tensor([[0.3, 0.5, 0.7]]), cell)
        channels += weights[0] @ table[pattern.slots(pattern.corner_nodes(cells), salts)[0]] * gains[index]
    assert channels.numpy() @ pattern.BASIS == pytest.approx([-0.3651, 0.7823, 0.8823], abs=1e-4)


def test_the_papers_worked_example():
    masks = Masks([3, 5, 6, 5, 3], {1: np.array([2, 3]), 2: np.array([0, 2, 3, 5]), 3: np.array([1, 2, 4])})
    assert masks.notation() == "{01110, 00110, 101101, 01101}"
    weights = {"layer2": np.arange(30).reshape(6, 5), "layer3": np.arange(30).reshape(5, 6)}
    first, second = masks.take(weights)
    assert first.tolist() == [[2, 3], [12, 13], [17, 18], [27, 28]]
    assert second.tolist() == [[6, 8, 9, 11], [12, 14, 15, 17], [24, 26, 27, 29]]


def test_the_papers_sizes_and_rates():
    carrier = Architecture(encoding="frequency", width=256, depth=22, ray_depth=2).carrier
    assert Layout.plan(carrier, None, None, None) == Layout(12, 128)
    assert Layout(16, 128).expansion_rates(carrier)["neurons"] == 1.75
    total = 21 * 256**2 + 2 * 256 * 64 + 256 * 16 + 7 * 256
    assert Layout(16, 128).expansion_rates(carrier)["parameters"] == total / (15 * 128**2) - 1


@pytest.mark.parametrize(
    "asked",
    [
        (None, 6, 16),
        (None, 5, 33),
        (None, 5, 32),
        (None, 2, 16),
        (None, 0, 0),
        ("horizontal", 4, 24),
        ("vertical", 4, None),
    ],
)
def test_a_watermark_that_does_not_fit_is_refused(asked):
    with pytest.raises(InputError, match="watermark network"):
        Layout.plan(CARRIER, *asked)


@given(st.integers(0, 10**6), st.integers(3, 5), st.integers(16, 32))
def test_masks_are_consecutive_layers_of_the_right_size(number, depth, width):
    masks = Layout(depth, width).masks(secret(number), CARRIER)
    first = min(masks.neurons)
    assert list(masks.neurons) == list(range(first, first + depth))
    assert first + depth <= CARRIER.depth
    assert all(masks.bits(layer).sum() == width for layer in masks.neurons)


def test_the_fitted_block_has_exactly_the_values_of_g(key_file):
    key = Key.load(key_file)
    fitted, initial = (block.reshape(4, -1) for block in (key.weight_mark.block, key.weight_mark.initial_block()))
    assert not np.array_equal(fitted, initial)
    assert np.array_equal(np.sort(fitted), np.sort(initial))


def test_the_public_seed_does_not_fix_the_secret(monkeypatch):
    monkeypatch.setattr("iwnerf_ns.marks.secret.secrets", secrets)  # The real source, not the tests' fixed one.
    drawn = set()
    for _ in range(2):
        torch.manual_seed(42)
        np.random.seed(42)
        drawn.add(Secret().value)
    assert len(drawn) == 2


def test_the_file_is_private_and_never_overwritten(key_file):
    before, key = key_file.read_bytes(), Key.load(key_file)
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    with pytest.raises(InputError, match="never overwritten"):
        Key(replace(key.data, label="other")).save(key_file)
    assert key_file.read_bytes() == before
    assert [path.name for path in key_file.parent.iterdir()] == [key_file.name]


def test_no_repr_shows_anything_secret(key_file):
    key = Key.load(key_file)
    shown = " ".join(map(repr, [key, key.data, key.secret, key.weight_mark.masks, key.weight_mark.network]))
    assert repr(key.data.secret) not in shown
    assert "array" not in shown


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: json.dumps(json.loads(text), ensure_ascii=False),
        lambda text: json.dumps(json.loads(text), sort_keys=True),
    ],
)
def test_a_key_survives_mail_and_editors(key_file, tmp_path, resave):
    (tmp_path / "copy").write_bytes(resave(key_file.read_text("utf-8")).encode())
    copy, original = Key.load(tmp_path / "copy"), Key.load(key_file)
    assert (copy.data, copy.digest) == (original.data, original.digest)


@given(place=st.floats(0, 0.999), byte=st.integers(0, 255), cut=st.booleans())
def test_damage_is_refused_or_harmless(key_file, tmp_path_factory, place, byte, cut):
    data = bytearray(key_file.read_bytes())
    index = int(place * len(data))
    data[index:] = b"" if cut else bytes([byte]) + data[index + 1 :]
    path = tmp_path_factory.mktemp("damaged") / "k.iwkey"
    path.write_bytes(data)
    try:
        loaded = Key.load(path)
    except InputError as error:
        assert "k.iwkey" in str(error)
    else:
        assert loaded.data == Key.load(key_file).data


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "file") as file:
        file.write(b"ne")
        raise KeyboardInterrupt
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]
