"""What a GPU runs, as far as a CPU can show it. The tests named `on_a_gpu` need a real one."""

import contextlib
import copy
import sys
import types
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from nerfstudio.viewer_legacy.server.viewer_utils import IOChangeException, SetTrace
from torch._dynamo.utils import counters
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import iwnerf_ns
from iwnerf_ns.field import backend, hashgrid
from iwnerf_ns.field.architecture import BLENDER_SPACE, UNBOUNDED_SPACE, Framing, GridShape, Space, Station
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint
from iwnerf_ns.field.hashgrid import HashGrid, lookup
from iwnerf_ns.field.mlp import fast_dtype
from iwnerf_ns.marks.embedding import Embedding
from iwnerf_ns.marks.key import Key
from iwnerf_ns.plugin.graph_step import EAGER_STEPS, CudaGraph, GraphStep
from iwnerf_ns.plugin.methods import preset
from iwnerf_ns.plugin.run import train
from iwnerf_ns.plugin.step import EagerStep

from support import OWN_ARCHITECTURE, configure, ns_train, python, with_weights

FORMAT1_KEY = Path(__file__).parent / "data/format1/object/owner.iwkey"
CPU, CUDA = torch.device("cpu"), torch.device("cuda")
EVERYTHING_ON = {"pipeline__model__refine_poses": True, "pipeline__model__appearance": True}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(autouse=True)
def _nothing_chosen_yet(monkeypatch):
    monkeypatch.setattr(backend, "_obstacles", {})
    monkeypatch.setattr(backend, "_announced", set())
    for cached in (backend._has_tinycudann, hashgrid._tcnn_encoding, hashgrid.compiled_lookup):
        cached.cache_clear()


@pytest.fixture
def flags(small_scene, tmp_path, keyring):
    return {"data": small_scene, "output_dir": tmp_path / "outputs", "watermark_text": "A"}


@pytest.fixture
def traced_only(monkeypatch):
    """Dynamo and autograd trace as usual, but no C++ is built, which takes minutes."""
    real = torch.compile
    monkeypatch.setattr(torch, "compile", lambda function, **options: real(function, backend="aot_eager", **options))


def holds_its_block(trainer):
    weights = {name: matrix.detach().cpu().numpy() for name, matrix in trainer.pipeline.model.scene.mlp.weights.items()}
    return np.array_equal(trainer._key.weight_mark.masks.take(weights), trainer._key.weight_mark.block)


class NothingOnTheHost(TorchDispatchMode):
    """Meta tensors have no values, so reading one raises, as does a shape that depends on data."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), f"{function} is given a tensor on the host"
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("kind", ["bounded", "framed", "unbounded", "forward"])
def test_the_presets_step_and_renderer_need_nothing_from_the_host(kind):
    forward = Space("forward", (-1.0, -1.0, 0.0), 2.0, 0.5, 0.3, opaque=True)
    framing = Framing((0.0, 0.0, 0.0), 0.5, 2.0, (Station((0.0, 0.0, 0.0), (0.0, 1.0, 0.0), 0.7),))
    framed = Space("framed", (-2.0, -2.0, -2.0), 4.0, opaque=True, framing=framing)
    space = {"bounded": BLENDER_SPACE, "framed": framed, "unbounded": UNBOUNDED_SPACE, "forward": forward}[kind]
    config = preset("iw-nerf")
    settings = replace(config.pipeline.model, implementation="torch", refine_poses=True, appearance=True)
    context = {"metadata": {"space": space}, "device": "meta", "views": []}
    model = settings.setup(scene_box=None, num_train_data=9, **context).to("meta")
    groups = model.get_param_groups()
    # Fused and capturable Adam refuse the meta device, so a stand-in takes their place.
    optimizers = {name: mock.Mock(param_groups=[{"lr": torch.empty((), device="meta")}]) for name in groups}
    key = with_weights(Key.load(FORMAT1_KEY), carrier=settings.architecture.carrier)
    step = EagerStep(model, optimizers, Embedding(key.weight_mark, model.scene), "torch")
    rows = torch.empty(config.pipeline.datamanager.train_num_rays_per_batch, 14, device="meta")
    with NothingOnTheHost():
        losses = step(rows)
        with torch.no_grad():
            rendering = model.scene.eval()(rows[:, :3], rows[:, 3:6])[0]
    assert {"rgb_loss", "camera_opt_regularizer", "exposure_loss"} <= losses.keys()
    assert all(weight.grad.shape == weight.shape for weights in groups.values() for weight in weights)
    assert rendering.over(1.0).shape == (len(rows), 3)


def test_the_step_with_its_optimizers_never_reads_a_value_on_the_host(flags):
    from torch._subclasses.fake_tensor import FakeTensorMode

    trainer = train(configure(**flags, **EVERYTHING_ON, pipeline__model__implementation="torch"))
    rows = trainer._rays.next(64)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        losses = trainer._run_step(mode.from_tensor(rows))
    assert {"rgb_loss", "camera_opt_regularizer"} <= losses.keys()


def test_the_gpu_preset_itself_learns_and_proves(flags):
    sizes = {"max_num_iterations": 30, "pipeline__datamanager__train_num_rays_per_batch": 256}
    run = ns_train("iw-nerf", **flags | OWN_ARCHITECTURE | sizes)
    saved = Checkpoint.read(require_checkpoint(run))
    assert saved.header.architecture == preset("iw-nerf").pipeline.model.architecture
    untrained = ns_train("iw-nerf", **flags | sizes | {"max_num_iterations": 1, "timestamp": "untrained"})
    assert saved.training.fit.psnr > Checkpoint.read(require_checkpoint(untrained)).training.fit.psnr + 1
    assert iwnerf_ns.extract(run).weights.lossless


def test_the_compiled_step_is_one_graph_and_gives_the_plain_ones_gradients(flags, traced_only):
    settings = {"pipeline__model__implementation": "compiled", "mixed_precision": False}
    counters.clear()
    trainer = train(configure(**flags, **EVERYTHING_ON, **settings))
    assert backend.choose("compiled", CPU).name == "compiled" and holds_its_block(trainer)
    assert not counters["graph_break"]
    graphs, rows, gradients = counters["stats"]["unique_graphs"], trainer._rays.next(64), []
    trainer.pipeline.train()
    for name in ("compiled", "torch"):
        torch.manual_seed(0)
        trainer._run_step._backward(rows, backend.Backend(name, ""))
        gradients.append([weight.grad for weight in trainer.pipeline.model.scene.parameters()])
        graphs = counters["stats"]["unique_graphs"] if name == "torch" else graphs
        assert counters["stats"]["unique_graphs"] == graphs, "a step was compiled again"
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-2)


def test_many_models_in_one_process_are_all_compiled(traced_only):
    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True), torch.no_grad():
        for levels in (1, 2, 3):
            for features in (1, 2, 4, 8):
                HashGrid(GridShape(levels, features, 8, 4, 16), "compiled")(torch.rand(10, 3))
    assert backend.choose("compiled", CPU).name == "compiled"


def test_the_viewers_interrupt_waits_for_a_compile(traced_only):
    grid = HashGrid(GridShape(2, 2, 8, 4, 16), "compiled")

    def interrupt_inside_the_compiler(frame, event, _):
        if "_dynamo/symbolic_convert" in frame.f_code.co_filename:
            raise IOChangeException

    with SetTrace(interrupt_inside_the_compiler), torch.no_grad():
        grid(torch.rand(10, 3))
        assert sys.gettrace() is interrupt_inside_the_compiler
    assert backend.choose("compiled", CPU).name == "compiled"


def test_without_a_c_compiler_it_trains_on_the_plain_path_and_says_why(flags, tmp_path):
    from support import arguments

    hidden = {"CXX": str(tmp_path / "absent"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    options = arguments(**flags, pipeline__model__implementation="compiled", machine__device_type="cpu")
    with mock.patch.dict("os.environ", hidden):
        result = python("from nerfstudio.scripts.train import entrypoint; entrypoint()", "iw-nerf-lite", *options)
    assert result.returncode == 0, result.stderr
    (line,) = [line for line in result.stdout.splitlines() if line.startswith("Back end")]
    assert "torch, the slow one" in line and "compiler" in line
    assert iwnerf_ns.extract(flags["output_dir"] / "scene/iw-nerf-lite/run").weights.lossless


def test_a_compiler_that_fails_late_costs_no_step(flags, monkeypatch, capsys):
    from torch._dynamo.backends.common import aot_autograd

    def refuse(*_):
        raise RuntimeError("no Triton")

    real, backward_fails = torch.compile, aot_autograd(fw_compiler=lambda graph, _: graph, bw_compiler=refuse)
    monkeypatch.setattr(torch, "compile", lambda function, **options: real(function, backend=backward_fails, **options))
    trainer = train(configure(**flags, pipeline__model__implementation="compiled"))
    assert "no Triton" in backend.choose("compiled", CPU).reason
    steps = {int(state["step"]) for each in trainer.optimizers.optimizers.values() for state in each.state.values()}
    assert steps == {6} and holds_its_block(trainer)


@pytest.mark.parametrize(("installed", "expected"), [(types.SimpleNamespace(), "tcnn"), (None, "torch")])
def test_an_old_card_uses_tinycudann_if_it_is_there_and_float32(installed, expected, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (6, 1))
    monkeypatch.setitem(sys.modules, "tinycudann", installed)
    assert [backend.choose("fast", CUDA).name for _ in range(2)] == [expected] * 2
    (line,) = capsys.readouterr().out.splitlines()
    assert "too old" in line and fast_dtype(CUDA) == torch.float32


def test_rendering_keeps_to_the_chunk_that_was_asked_for(demo):
    from nerfstudio.utils.eval_utils import eval_setup

    pipeline, sizes = eval_setup(demo.release / "config.yml", eval_num_rays_per_chunk=500)[1], []
    scene = pipeline.model.scene
    scene.grid.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    pipeline.model.get_outputs_for_camera(pipeline.datamanager.eval_dataset.cameras[:1])
    assert max(sizes) == 500 * scene.samples


class Replayer:
    """A CUDA graph's behaviour on a CPU, with one fault or none."""

    side_stream = contextlib.nullcontext

    def __init__(self, fault):
        self.fault = fault

    def capture(self, work):
        self.work, self.losses = work, work()
        if self.fault == "capture":
            raise RuntimeError("operation not permitted when stream is capturing")
        self.captured_rows = self.step._rows.clone()
        return self.losses

    def replay(self):
        if self.fault == "stale input":
            self.step._rows.copy_(self.captured_rows)
        with mock.patch.object(self.step.embedding, "hold") if self.fault == "lost hold" else contextlib.nullcontext():
            for name, value in self.work().items():
                self.losses[name].copy_(value)


@pytest.mark.parametrize(
    ("fault", "said"),
    [(None, ""), ("capture", "not permitted"), ("stale input", "differed"), ("lost hold", "differed")],
)
def test_the_graph_checks_itself_and_the_result_is_the_eager_one_either_way(fault, said, flags, capsys):
    trainer = train(configure(**flags, **EVERYTHING_ON, machine__device_type="cpu"))
    own, results = trainer._run_step, []
    batches = [trainer._rays.next(64) for _ in range(EAGER_STEPS + 3)]
    trainer.pipeline.train()
    for graph in (None, Replayer(fault)):
        parts = *copy.deepcopy((own.model, own.optimizers, own.embedding)), "fast"
        step = GraphStep(*parts, graph=graph) if graph else EagerStep(*parts)
        if graph:
            graph.step = step
        torch.manual_seed(0)
        for rows in batches:
            step(rows)
        results.append(step.model.state_dict())
    torch.testing.assert_close(*results, atol=0, rtol=0)
    printed = capsys.readouterr().out
    assert (step.graph is None) == bool(fault) == bool(printed) and said in printed


def test_a_replay_waits_for_the_one_before(monkeypatch):
    calls = mock.Mock()
    events = (getattr(calls, f"event{number}") for number in range(3))
    monkeypatch.setattr(torch.cuda, "Event", lambda: next(events))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: calls.graph)
    monkeypatch.setattr(torch.cuda, "Stream", mock.Mock)
    graph = CudaGraph()
    graph.replay()
    graph.replay()
    assert [call[0] for call in calls.mock_calls[3:]] == ["graph.replay", "event2.record", "event1.synchronize"]


@needs_gpu
@pytest.mark.parametrize("implementation", ["fast", "torch"])
def test_on_a_gpu_the_graph_passes_its_check_and_learns_as_eager_steps_do(implementation, flags):
    sizes = {"max_num_iterations": 300, "pipeline__datamanager__train_num_rays_per_batch": 2048}
    errors = {}
    for graph in (True, False):
        settings = {"cuda_graph": graph, "timestamp": str(graph), "pipeline__model__implementation": implementation}
        trainer = train(configure(**flags, **EVERYTHING_ON, **sizes, **settings))
        assert bool(getattr(trainer._run_step, "graph", None)) == graph and holds_its_block(trainer)
        errors[graph] = np.mean([float(trainer.train_iteration(299)[0]) for _ in range(20)])
    assert errors[True] == pytest.approx(errors[False], rel=0.3)


@needs_gpu
def test_on_a_gpu_training_goes_on_after_a_real_capture_fails(flags, monkeypatch):
    hold = Embedding.hold
    monkeypatch.setattr(Embedding, "hold", lambda self, pull: hold(self, float(pull)))
    trainer = train(configure(**flags, max_num_iterations=20, pipeline__model__implementation="torch"))
    assert trainer._run_step.graph is None and holds_its_block(trainer)


@needs_gpu
@pytest.mark.parametrize("implementation", ["compiled", "tcnn"])
def test_on_a_gpu_each_back_end_matches_the_reference(implementation):
    if implementation == "tcnn":
        pytest.importorskip("tinycudann")
    grid, points = HashGrid(GridShape(4, 4, 12, 8, 64), implementation).to(CUDA), torch.rand(999, 3, device=CUDA)
    grid.table.data.normal_()
    found, expected = grid(points), lookup(points, grid.table, grid.scales, grid.layout)
    gradients = [torch.autograd.grad(values.square().sum(), grid.table) for values in (found, expected)]
    torch.testing.assert_close((found, gradients[0]), (expected, gradients[1]), atol=1e-2, rtol=1e-2)
    assert backend.choose(implementation, CUDA).name == implementation
