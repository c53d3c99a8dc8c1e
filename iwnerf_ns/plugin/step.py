"""One training step, run eagerly or replayed as a CUDA graph."""

from dataclasses import dataclass
from typing import Any

import torch
from nerfstudio.engine.optimizers import AdamOptimizerConfig
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from tyro.conf import Suppress

from iwnerf_ns.marks.embedding import Embedding
from iwnerf_ns.plugin.data.rays import Batch

WARMUP_STEPS = 20
EAGER_STEPS = 5
"""Before a graph is captured: kernels compile, and Adam allocates its state."""
Losses = dict[str, Tensor]


@dataclass
class FusedAdamConfig(AdamOptimizerConfig):
    eps: float = 1e-15
    weight_decay: float = 0
    """The share of each weight that a step takes away, over the learning rate, as in AdamW."""
    max_norm: Suppress[float | None] = None

    def setup(self, params: list[nn.Parameter]) -> torch.optim.AdamW:
        on_gpu = params[0].is_cuda
        rate = torch.tensor(self.lr, device=params[0].device) if on_gpu else self.lr
        return torch.optim.AdamW(params, rate, (0.9, 0.99), self.eps, self.weight_decay, fused=True, capturable=on_gpu)


def rate_factor(step: int, total: int) -> float:
    """Flat for the first half of training, then straight down to 2%."""
    return min(1.0, 0.02 + 2 * (1 - step / total))


class EagerStep:
    """The reference. It has fixed shapes and never waits for the device, so that it can be captured as it is."""

    def __init__(self, model: nn.Module, optimizers: dict[str, Any], embedding: Embedding | None) -> None:
        self.model = model
        self.optimizers = optimizers
        self.embedding = embedding

    def set_rates(self, rates: dict[str, float]) -> None:
        for name, optimizer in self.optimizers.items():
            group = optimizer.param_groups[0]
            group["lr"] = group["lr"].fill_(rates[name]) if isinstance(group["lr"], Tensor) else rates[name]

    def __call__(self, rows: Tensor) -> Losses:
        batch = Batch.unpack(rows)
        outputs = self.model(batch)
        target = batch.target
        if self.embedding:
            error = mse_loss(outputs["rgb"].detach(), target)
            target = target + batch.alpha * self.embedding.offset(outputs["surface"], error)
        losses = {"rgb_loss": mse_loss(outputs["rgb"], target), **outputs["losses"]}
        for optimizer in self.optimizers.values():
            optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        for optimizer in self.optimizers.values():
            optimizer.step()
        if self.embedding:
            self.embedding.hold(self.optimizers["mlp"].param_groups[0]["lr"])
        return {name: value.detach() for name, value in losses.items()}


class GraphStep(EagerStep):
    """The same step as one CUDA graph, which frees it from the host's pace."""

    _calls = 0
    _graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, rows: Tensor) -> Losses:
        self._calls += 1
        if self._calls <= EAGER_STEPS:
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                losses = super().__call__(rows)
            torch.cuda.current_stream().wait_stream(side)
            return losses
        if self._graph is None:
            self._rows, self._graph = rows.clone(), torch.cuda.CUDAGraph()
            for optimizer in self.optimizers.values():
                optimizer.zero_grad()
            # Thread-local, because the viewer's threads may touch the device meanwhile.
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._losses = super().__call__(self._rows)
        self._rows.copy_(rows)
        self._graph.replay()
        return self._losses
