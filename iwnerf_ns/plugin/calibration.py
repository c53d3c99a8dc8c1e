"""Fitting the radiance pattern to the scene as it trains: first its cell size, then its amplitude."""

import torch.distributed as dist

from iwnerf_ns.field.camera import View
from iwnerf_ns.field.shots import pixel_size
from iwnerf_ns.marks.embedding import Embedding
from iwnerf_ns.marks.pattern import rung_for
from iwnerf_ns.marks.secret import Secret
from iwnerf_ns.text import say

START = 0.2
"""The share of training after which surfaces are known well enough to size the pattern."""
READ_BACK = 0.5
"""The share after which enough of the pattern has been learned to measure it."""
WANTED_Z = 15.0
"""Halfway through. It grows from there, and release needs about 10."""
MAX_BOOST = 3.0


def calibrate(embedding: Embedding, secret: Secret, views: list[View], progress: float) -> None:
    """Take the step that is due, if any. Every rank follows rank 0."""
    sizing, unfinished = embedding.rung is None, embedding.pattern and embedding.strength and not embedding.boost
    if not unfinished or progress < (START if sizing else READ_BACK):
        return
    scene = embedding.scene.eval()
    chosen: list[float | None]
    if sizing:
        size = pixel_size(scene, views)
        chosen = [None if size is None else rung_for(size), None]
    else:
        chosen = [embedding.rung, _boost(embedding, secret, views)]
    scene.train()
    if dist.is_initialized():
        dist.broadcast_object_list(chosen, src=0, device=scene.warp.corner.device)
    if chosen[0] is not None:
        embedding.set_pattern(int(chosen[0]), chosen[1])


def _boost(embedding: Embedding, secret: Secret, views: list[View]) -> float:
    """A small or thin object shows few cells, and needs more amplitude for the same proof."""
    from iwnerf_ns.check.colors import STAGES, Traced, own_shots

    assert embedding.rung is not None
    for shots in own_shots(embedding.scene, views, (1, *STAGES)):
        # At strength 1, so that --radiance-strength still scales the result.
        z = Traced.of(embedding.scene, shots, [embedding.rung]).evidence(secret).z / embedding.strength
        if z >= WANTED_Z:
            return 1.0
    boost = WANTED_Z / max(z, WANTED_Z / MAX_BOOST)
    say(f"The colour pattern reads faintly in this scene, so it is made {boost:.1f} times as strong.")
    return boost
