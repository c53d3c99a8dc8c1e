"""One training step."""

from dataclasses import dataclass
from typing import Any

import torch
from nerfstudio.engine.optimizers import AdamOptimizerConfig
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from tyro.conf import Suppress

from iwnerf_ns.field import backend
from iwnerf_ns.field.backend import Implementation
from iwnerf_ns.marks.embedding import Embedding
from iwnerf_ns.plugin.data.rays import Batch

WARMUP_STEPS = 20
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

    def __init__(
        self, model: nn.Module, optimizers: dict[str, Any], embedding: Embedding | None, implementation: Implementation
    ) -> None:
        self.model = model
        self.optimizers = optimizers
        self.embedding = embedding
        self.implementation = implementation

    def set_rates(self, rates: dict[str, float]) -> None:
        for name, optimizer in self.optimizers.items():
            group = optimizer.param_groups[0]
            group["lr"] = group["lr"].fill_(rates[name]) if isinstance(group["lr"], Tensor) else rates[name]

    def __call__(self, rows: Tensor) -> Losses:
        losses = backend.run(self.implementation, rows.device, lambda chosen: self._backward(rows, chosen))
        for optimizer in self.optimizers.values():
            optimizer.step()
        if self.embedding:
            self.embedding.hold(self.optimizers["mlp"].param_groups[0]["lr"])
        return {name: value.detach() for name, value in losses.items()}

    def _backward(self, rows: Tensor, chosen: backend.Backend) -> Losses:
        """Changes no weight, so that it can be done again if compiling fails."""
        for optimizer in self.optimizers.values():
            optimizer.zero_grad()
        # A copy, since a compiled function is specialised on where a slice starts.
        batch, fused = Batch.unpack(rows.clone()), chosen.name == "compiled"
        outputs = self.model(batch, fused=fused)
        losses = {"rgb_loss": mse_loss(outputs["rgb"], batch.target), **outputs["losses"]}
        torch.stack(list(losses.values())).sum().backward()
        return losses
