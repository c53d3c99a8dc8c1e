"""Which code runs the field on a device. Training, rendering, release and checks all ask here."""

import functools
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import torch
from torch.utils.checkpoint import checkpoint

from iwnerf_ns.text import say

Implementation = Literal["fast", "compiled", "torch", "tcnn"]
Result = TypeVar("Result")
TRITON_CAPABILITY = (7, 0)

_obstacles: dict[str, str | None] = {}
"""By kind of device, why torch.compile cannot be used. None where it has worked so far."""
_announced: set["Backend"] = set()


@dataclass(frozen=True)
class Backend:
    name: Literal["numba", "compiled", "tcnn", "torch"]
    reason: str

    def announce(self) -> None:
        if self not in _announced:
            _announced.add(self)
            say(f"Back end:  {self.name}, {self.reason}")


def is_numba(asked: Implementation, device: torch.device) -> bool:
    return asked == "fast" and device.type == "cpu"


def choose(asked: Implementation, device: torch.device) -> Backend:
    """The fastest that works, unless another was asked for. Any but a CPU's usual one is announced once."""
    if asked == "torch" or asked == "tcnn":
        return Backend(asked, "as asked")
    if is_numba(asked, device):
        return Backend("numba", "the fastest on a CPU")
    if device.type not in _obstacles:
        _obstacles[device.type] = _compile_obstacle(device)
    if (obstacle := _obstacles[device.type]) is None:
        backend = Backend("compiled", "since torch.compile works here; its first use takes a minute or so")
    elif device.type == "cuda" and _has_tinycudann():
        backend = Backend("tcnn", f"since {obstacle}")
    else:
        backend = Backend("torch", f"the slow one, since {obstacle}")
    backend.announce()
    return backend


def compiled(function: Any, dynamic: bool) -> Callable[..., Any]:
    """`function` under torch.compile, with a cache of its own.

    The cache belongs to the code object and holds 8 entries, so several models in one process would overflow it.
    """
    copy = types.FunctionType(function.__code__.replace(), function.__globals__, closure=function.__closure__)
    return torch.compile(copy, dynamic=dynamic)


def recomputed(function: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> torch.Tensor:
    """Call `function`, keeping only its inputs: the backward pass works out the rest again. It must not be random."""
    if not torch.is_grad_enabled():
        return function(*inputs)
    # The random state cannot be read while a CUDA graph is captured.
    return checkpoint(function, *inputs, use_reentrant=False, preserve_rng_state=False)


def run(asked: Implementation, device: torch.device, work: Callable[[Backend], Result]) -> Result:
    """Do `work` with the chosen back end. If compiling fails, do it again, and from then on, with the next best."""
    if (backend := choose(asked, device)).name != "compiled":
        return work(backend)
    try:
        return _compiling(lambda: work(backend))
    except Exception as error:
        # Nothing can be done again inside a CUDA graph's capture, and the other back ends need more memory.
        capturing = device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        if capturing or isinstance(error, torch.OutOfMemoryError):
            raise
        _obstacles[device.type] = _failure(error)
    return work(choose(asked, device))


def _compiling(work: Callable[[], Result]) -> Result:
    # The viewer interrupts a render by raising from a trace function, which dynamo would turn into a fatal error.
    trace = sys.gettrace()
    sys.settrace(None)
    try:
        # Dynamo's splitting of a graph for DDP cannot handle recomputed activations.
        with torch._dynamo.config.patch(optimize_ddp=False):
            return work()
    finally:
        sys.settrace(trace)


def _compile_obstacle(device: torch.device) -> str | None:
    """Found by trying, since it may be Windows, a missing C compiler, a missing Triton or a new Python."""
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < TRITON_CAPABILITY:
        return "this GPU is too old for torch.compile"
    try:
        _compiling(lambda: compiled(lambda x: (x + 1).sin(), dynamic=False)(torch.ones(8, device=device)))
    except Exception as error:
        return _failure(error)
    return None


def _failure(error: Exception) -> str:
    return f"torch.compile failed ({first_line(getattr(error, 'inner_exception', error))})"


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:160]


@functools.cache
def _has_tinycudann() -> bool:
    try:
        import tinycudann  # noqa: F401
    except (ImportError, OSError):
        return False
    return True
