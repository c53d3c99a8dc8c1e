"""Teaching a finished NeRF a pattern, from its own renders: no photos, and no teacher in the loop."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from iwnerf_ns.color.pattern import Lattices, Pattern
from iwnerf_ns.field.scene import Rendering, SampledRays, Scene, Span
from iwnerf_ns.geometry.camera import View

RAYS_PER_STEP = {"hash": 2048, "frequency": 512}
FRESH_SHARE = 0.7
"""Of the steps, at most this share has new rays. The others repeat those."""
RATE = {"hash": 0.35, "frequency": 0.05}
"""Adam's, over the pattern's amplitude."""
BETAS = (0.8, 0.99)
MEASURED_RAYS = 16_000
MAX_STRETCH = 3.0
FINEST_LEVEL, COARSEST_LEVEL = 0.4, 1.5
"""The grid's levels that are tuned have cells from this share of the pattern's finest to this many of its coarsest.

Finer ones would add noise, and coarser ones blotches.
"""
UNMASKED = ("layer0", "skip", "density")
"""Without a grid these matrices are tuned, since no part of a watermark is ever frozen in them."""


@dataclass(frozen=True)
class Lesson:
    """Some rays, what the master shows along them, and the pattern where they end."""

    rays: SampledRays
    master: Tensor
    """Colour times opacity, then opacity: (rays, 4)."""
    pattern: Tensor
    """In the same form."""

    def change(self, scene: Scene) -> Tensor:
        return _rgba(scene.composite(self.rays)[0]) - self.master


def _rgba(rendering: Rendering) -> Tensor:
    return torch.cat([rendering.color * rendering.opacity, rendering.opacity], -1)


def _random_rays(views: list[View], count: int, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Origins and directions through random pixels of these cameras, in random order."""
    origins, directions = [], []
    for view, share in zip(views, generator.multinomial(count, [1 / len(views)] * len(views)), strict=True):
        directions.append(view.directions(generator.random((share, 2)) * (view.width, view.height)))
        origins.append(np.tile(view.matrix[:, 3].astype(np.float32), (share, 1)))
    order = generator.permutation(count)
    return torch.from_numpy(np.concatenate(origins)[order]), torch.from_numpy(np.concatenate(directions)[order])


@torch.no_grad()
def prepare(scene: Scene, views: list[View], pattern: Pattern, rays: int, seed: int) -> list[Lesson]:
    """Lessons from those of `rays` random rays that meet the scene."""
    device = scene.warp.corner.device
    origins, directions = (each.to(device) for each in _random_rays(views, rays, np.random.default_rng(seed)))
    span = Span(*scene.warp.span(origins, directions), scene.warp.space.opaque)
    sampled, masters, surfaces = [], [], [origins[:0]]
    for indices, chunk in scene.sample(origins, directions, span):
        rendering = scene.composite(chunk)[0]
        sampled.append(chunk)
        masters.append(_rgba(rendering))
        surfaces.append(origins[indices] + chunk.directions * rendering.depth)
    offsets = torch.from_numpy(pattern.offsets(scene.to_cube(torch.cat(surfaces).cpu().numpy()))).to(device)
    patterns = torch.nn.functional.pad(offsets, (0, 1)).split([len(master) for master in masters])
    parts = zip(sampled, masters, patterns, strict=True)
    return [Lesson(chunk, master, offset * master[:, 3:]) for chunk, master, offset in parts]


def _tuned_parts(scene: Scene, lattices: Lattices) -> tuple[list[Tensor], slice]:
    """The weights to tune, and which of their rows."""
    if scene.grid is None:
        return [matrix for name, matrix in scene.mlp.weights.items() if name in UNMASKED], slice(None)
    cells = 1 / scene.grid.scales.cpu().numpy()
    first = min(int((cells > COARSEST_LEVEL * lattices[-1].cell).sum()), len(cells) - 1)
    last = max(int((cells >= FINEST_LEVEL * lattices[0].cell).sum()) - 1, first)
    starts, sizes, _ = scene.grid.layout.T.tolist()
    return [scene.grid.table], slice(starts[first], starts[last] + sizes[last])


def _adam_step(weights: list[Tensor], gradients: list[Tensor], moments: list, step: int, rate: float) -> None:
    """torch.optim's own kernel. Importing that module would take a quarter of the time that a copy takes."""
    counts = [weight.new_tensor(step + 1.0) for weight in weights]
    options: dict[str, Any] = {"beta1": BETAS[0], "beta2": BETAS[1], "weight_decay": 0.0, "eps": 1e-15}
    torch._fused_adam_(
        weights, gradients, moments[0], moments[1], [], counts, lr=rate, amsgrad=False, maximize=False, **options
    )


def stamp(scene: Scene, views: list[View], pattern: Pattern, amplitude: float, steps: int) -> None:
    """Tune `scene` to show its own colours plus `pattern`, with its own opacity.

    Args:
        scene: The master, which becomes the copy.
        views: Cameras that see what is to be marked.
        pattern: The copy's.
        amplitude: The root mean square by which its surfaces' colours are to change, whatever the grid really learns.
        steps: Of Adam, whose rate falls to 0.
    """
    encoding = scene.architecture.encoding
    scene.requires_grad_(False).chunk = RAYS_PER_STEP[encoding]
    lessons = prepare(scene, views, pattern, int(FRESH_SHARE * steps * RAYS_PER_STEP[encoding]), seed=0)
    with _in_full_precision(scene):
        exam = prepare(scene, views, pattern, MEASURED_RAYS, seed=1)
    if not (lessons and exam):
        return
    weights, rows = _tuned_parts(scene, pattern.lattices)
    tuned = [weight.requires_grad_().detach()[rows] for weight in weights]
    masters, moments = [each.clone() for each in tuned], [[torch.zeros_like(each) for each in tuned] for _ in BETAS]
    for step in range(steps):
        lesson = lessons[step % len(lessons)]
        loss = (lesson.change(scene) / amplitude - lesson.pattern).square().sum()
        gradients = [gradient[rows] for gradient in torch.autograd.grad(loss, weights)]
        _adam_step(tuned, gradients, moments, step, RATE[encoding] * amplitude * (1 - step / steps))
    with torch.no_grad(), _in_full_precision(scene):
        change = torch.cat([lesson.change(scene)[:, :3] for lesson in exam])
        opacity = torch.cat([lesson.master[:, 3] for lesson in exam])
        made = float((change.square().mean() / opacity.square().mean()).sqrt())
        for weight, master in zip(tuned, masters, strict=True):
            weight.copy_(master.lerp(weight, min(amplitude / max(made, 1e-9), MAX_STRETCH)))


@contextmanager
def _in_full_precision(scene: Scene) -> Iterator[None]:
    """bfloat16's rounding is not much smaller than the change that is measured."""
    mixed, scene.mixed_precision = scene.mixed_precision, False
    try:
        yield
    finally:
        scene.mixed_precision = mixed
