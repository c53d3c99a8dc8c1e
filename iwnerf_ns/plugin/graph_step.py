"""The training step as one CUDA graph, which frees it from the host's pace. It is trusted only once it is checked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from iwnerf_ns.field import backend
from iwnerf_ns.plugin.step import EagerStep, Losses
from iwnerf_ns.text import say

EAGER_STEPS = 5
"""Before a graph is captured: kernels compile, and Adam allocates its state."""
SCENE_GROUPS = ("grids", "mlp", "mlp_ends")
TOLERANCE = 0.1
"""Of the size of a step's change. Gradients are summed in no fixed order, so no two runs of a step are equal."""


class CudaGraph:
    """All that needs a GPU."""

    def __init__(self) -> None:
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self._replayed = torch.cuda.Event()

    @contextmanager
    def side_stream(self) -> Iterator[None]:
        """PyTorch asks for the steps before a capture to run on one."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.current_stream().wait_stream(self._stream)

    def capture(self, work: Callable[[], Losses]) -> Losses:
        """Record `work` without running it. Each replay refills the tensors that it returns."""
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        untouched = generator.clone_state()
        try:
            # Thread-local, because the viewer's threads may touch the device meanwhile.
            with (
                self.side_stream(),
                torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"),
            ):
                return work()
        except Exception:
            # A failed capture can leave the generator expecting one, and every later random number would raise.
            generator.graphsafe_set_state(untouched)
            raise

    def replay(self) -> None:
        """At most one step ahead of the device, so that times are true and the viewer gets its share."""
        earlier, self._replayed = self._replayed, torch.cuda.Event()
        self._graph.replay()
        self._replayed.record()
        earlier.synchronize()


class GraphStep(EagerStep):
    """Runs eagerly for good if the capture fails, or if a replay does not do what an eager step does."""

    def __init__(self, *arguments: Any, graph: Any = None) -> None:
        super().__init__(*arguments)
        self.graph = graph or CudaGraph()
        self._calls = 0

    def __call__(self, rows: Tensor) -> Losses:
        self._calls += 1
        if self.graph and self._calls == EAGER_STEPS + 1 and (problem := self._capture(rows)):
            say(f"Steps run one by one, without a CUDA graph, since {problem}.")
            self.graph = None
        if self.graph is None:
            return super().__call__(rows)
        if self._calls <= EAGER_STEPS:
            with self.graph.side_stream():
                return super().__call__(rows)
        return self._replay(rows)

    def _replay(self, rows: Tensor) -> Losses:
        self._rows.copy_(rows)
        self.graph.replay()
        return self._losses

    def _capture(self, rows: Tensor) -> str | None:
        """Why there can be no graph, if so. Either way the model is left as it was."""
        if backend.choose(self.implementation, rows.device).name == "tcnn":
            return "tinycudann cannot be captured"
        # Captured on other rays than it is checked on, so that a graph which ignores its input is caught.
        self._rows = rows[:1].repeat(len(rows), 1)
        try:
            expected = self._trial(lambda: super(GraphStep, self).__call__(rows))
            for optimizer in self.optimizers.values():
                optimizer.zero_grad()
            with self._undone():
                self._losses = self.graph.capture(lambda: super(GraphStep, self).__call__(self._rows))
            found = self._trial(lambda: self._replay(rows))
        except Exception as error:
            return f"capturing it failed ({backend.first_line(error)})"
        same = all(
            (ours - eager).norm() <= TOLERANCE * eager.norm() for ours, eager in zip(found, expected, strict=True)
        )
        return None if same else "a replayed step differed from an eager one"

    def _trial(self, step: Callable[[], Losses]) -> list[Tensor]:
        """A step's colour loss, and how it changes each tensor of the scene."""
        weights = [weight for name in SCENE_GROUPS for weight in self.optimizers[name].param_groups[0]["params"]]
        before = [weight.detach().clone() for weight in weights]
        with self._undone():
            loss = step()["rgb_loss"].clone()
            return [loss, *(weight.detach() - start for weight, start in zip(weights, before, strict=True))]

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """Put back, in place, everything that a step changes: weights, Adam's moments and the random numbers."""
        state = []
        for optimizer in self.optimizers.values():
            for weight in optimizer.param_groups[0]["params"]:
                state += [weight.detach(), *optimizer.state[weight].values()]
        saved = [tensor.clone() for tensor in state]
        with torch.random.fork_rng([self._rows.device] if self._rows.is_cuda else []):
            try:
                yield
            finally:
                for tensor, values in zip(state, saved, strict=True):
                    tensor.copy_(values)
