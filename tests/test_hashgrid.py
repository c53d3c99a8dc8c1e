import json
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from iwnerf_ns.errors import InputError
from iwnerf_ns.field import backend
from iwnerf_ns.field.architecture import GridShape
from iwnerf_ns.field.hashgrid import HashGrid, lookup

TCNN = np.load(Path(__file__).parent / "data" / "tcnn_hashgrid.npz")


def tcnn_case(case):
    config = json.loads(str(TCNN[f"{case}_config"]))
    levels, base = config["n_levels"], config["base_resolution"]
    finest = base * config["per_level_scale"] ** (levels - 1)
    return config, GridShape(levels, config["n_features_per_level"], config["log2_hashmap_size"], base, finest)


@pytest.mark.parametrize("implementation", ["torch", "fast"])
@pytest.mark.parametrize(("case", "tolerance"), [("a", 1e-4), ("b", 2e-3), ("c", 1e-4)])
def test_matches_the_real_tinycudann(case, tolerance, implementation):
    grid = HashGrid(tcnn_case(case)[1], implementation)
    assert grid.table.numel() == TCNN[f"{case}_n_params"]
    grid.table.data = ((torch.arange(grid.table.numel()) * 7919 % 2003) / 1001 - 1).view_as(grid.table)
    np.testing.assert_allclose(grid(torch.tensor(TCNN[f"{case}_x"])).detach(), TCNN[f"{case}_y"], atol=tolerance)


def values_and_gradients(function, grid, points):
    points = points.clone().requires_grad_()
    out = function(points)
    return out, *torch.autograd.grad(
        (out * torch.linspace(-1, 1, out.numel()).view_as(out)).sum(), [grid.table, points]
    )


def reference(grid):
    return lambda points: lookup(points.clamp(0, 1), grid.table, grid.scales, grid.layout)


@given(
    shape=st.builds(
        GridShape,
        st.integers(1, 5),
        st.sampled_from([1, 2, 4]),
        st.integers(4, 12),
        st.integers(2, 9),
        st.integers(9, 40),
    ),
    count=st.integers(1, 700),
    seed=st.integers(0, 99),
)
def test_cpu_kernels_match_the_reference(shape, count, seed):
    torch.manual_seed(seed)
    grid = HashGrid(shape)
    grid.table.data.normal_()
    points = torch.rand(count, 3) * 1.2 - 0.1
    fast, plain = values_and_gradients(grid, grid, points), values_and_gradients(reference(grid), grid, points)
    torch.testing.assert_close(fast, plain, atol=2e-3, rtol=1e-3)


def test_a_nan_point_reads_inside_the_table():
    grid = HashGrid(GridShape(3, 2, 8, 4, 64))
    out = grid(torch.tensor([[float("nan"), 0.5, float("inf")], [0.5, 0.5, 0.5]]))
    assert out[1].isfinite().all()


def test_the_compiled_lookup_matches_the_reference():
    torch.manual_seed(0)
    grid, points = HashGrid(GridShape(3, 2, 8, 4, 32), "compiled"), torch.rand(64, 3)
    grid.table.data.normal_()
    compiled = values_and_gradients(grid, grid, points)
    assert backend.choose("compiled", points.device).name == "compiled"
    torch.testing.assert_close(compiled, values_and_gradients(reference(grid), grid, points), atol=1e-4, rtol=1e-4)


def test_the_plain_lookup_works_in_chunks_and_keeps_no_indices(monkeypatch):
    monkeypatch.setattr("iwnerf_ns.field.hashgrid.CELLS_PER_CHUNK", 30)
    grid, points, kept = HashGrid(GridShape(3, 2, 8, 4, 32), "torch"), torch.rand(64, 3), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor) or tensor, lambda tensor: tensor):
        found = values_and_gradients(grid, grid, points)
    torch.testing.assert_close(found, values_and_gradients(reference(grid), grid, points))
    assert kept and all(tensor is grid.layout for tensor in kept if tensor.dtype == torch.int64)


def test_tinycudann_is_given_our_configuration_and_our_parameters(monkeypatch):
    config, shape = tcnn_case("a")
    plain = HashGrid(shape, "torch")

    class Encoding(torch.nn.Module):
        def __init__(self, inputs, given, dtype):
            super().__init__()
            assert given == pytest.approx(config | {"otype": "HashGrid"})
            self.params = torch.nn.Parameter(torch.zeros(plain.table.numel()))

        def forward(self, points):
            return lookup(points, self.params.view_as(plain.table), plain.scales, plain.layout)

    monkeypatch.setitem(sys.modules, "tinycudann", types.SimpleNamespace(Encoding=Encoding))
    grid, points = HashGrid(shape, "tcnn"), torch.rand(20, 3)
    grid.load_state_dict(plain.state_dict())
    torch.testing.assert_close(values_and_gradients(grid, grid, points), values_and_gradients(plain, plain, points))


def test_asking_for_a_missing_tinycudann_is_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "tinycudann", None)
    with pytest.raises(InputError, match="tinycudann"):
        HashGrid(GridShape(2, 2, 8, 4, 8), "tcnn")
