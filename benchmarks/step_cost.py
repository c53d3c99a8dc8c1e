"""What one training step asks of a device: kernel launches, and bytes kept for the backward pass."""

from typing import Any

import torch
from torch._inductor import metrics
from torch.profiler import ProfilerActivity, profile

from iwnerf_ns.plugin.step import EagerStep

LAUNCH_NOTHING = {"aten::empty", "aten::empty_like", "aten::empty_strided", "aten::result_type", "aten::item"}


def _is_launch(event: Any) -> bool:
    """On a CPU: an operator that no other called, and that does more than make a view."""
    parent = event.cpu_parent
    while parent and not parent.name.startswith("aten::"):
        parent = parent.cpu_parent
    if parent or not event.name.startswith("aten::") or event.name in LAUNCH_NOTHING:
        return False
    operator = getattr(torch.ops.aten, event.name.removeprefix("aten::"))
    return not any(getattr(operator, overload).is_view for overload in operator.overloads())


def step_cost(trainer: Any) -> dict[str, float]:
    """A GPU's kernels are counted by the profiler. On a CPU, operators and fused loops stand in for them."""
    own = trainer._run_step
    rows = trainer._rays.next(trainer.pipeline.datamanager.get_train_rays_per_batch())
    trainer.pipeline.train()
    vars(trainer.pipeline.model).pop("_fused_train_outputs", None)
    step, kept = EagerStep(own.model, own.optimizers, own.embedding, own.implementation), {}
    metrics.reset()
    step(rows)
    weights = {weight.untyped_storage().data_ptr() for weight in own.model.parameters()}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        if (storage := tensor.untyped_storage()).data_ptr() not in weights:
            kept[storage.data_ptr()] = (storage.nbytes(), tensor.dtype)
        return tensor

    activity = ProfilerActivity.CUDA if rows.is_cuda else ProfilerActivity.CPU
    with profile(activities=[activity]) as profiler, torch.autograd.graph.saved_tensors_hooks(keep, lambda t: t):
        step(rows)
    if rows.is_cuda:
        kernels = sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profiler.events())
    else:
        kernels = sum(map(_is_launch, profiler.events())) + metrics.generated_kernel_count
    return {
        "kernels": kernels,
        "stored_mb": sum(size for size, _ in kept.values()) / 1e6,
        "int64_mb": sum(size for size, dtype in kept.values() if dtype == torch.int64) / 1e6,
    }
