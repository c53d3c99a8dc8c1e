"""The weight test: z = a . g / |a| over every hidden-to-hidden matrix.

`a` is the suspect's normal form and `g` the key's initial weights at unit deviation. For a model made
without the secret, z is standard normal for each fixed alignment; p allows for all that were open to the search.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.evidence.normal_form import SuspectMLP
from iwnerf_ns.evidence.realign import Alignment, realign
from iwnerf_ns.evidence.verdict import is_proven, log10_p
from iwnerf_ns.marks.secret import Secret


@dataclass(frozen=True)
class WeightEvidence:
    z: float
    log10_p: float
    alignment: Alignment


def _measure(mlp: SuspectMLP, g: list[NDArray], alignment: Alignment) -> WeightEvidence:
    matrices = alignment.arrange([layer.normal for layer in mlp.layers(alignment.path)])
    product = sum(float(np.vdot(a, wanted)) for a, wanted in zip(matrices, g[1:], strict=True))
    norm = math.sqrt(sum(float(np.vdot(a, a)) for a in matrices))
    z = product / norm if norm > 0 else 0.0
    # Doubled, because there are two tries: as it stands, and realigned.
    return WeightEvidence(z, log10_p(z, alignment.log10_searched + math.log10(2)), alignment)


def weigh(mlp: SuspectMLP, secret: Secret, *, search: bool = True) -> WeightEvidence | None:
    """z = a . g / |a|, and its p. None if nothing in the suspect has the carrier's shape.

    Args:
        mlp: The suspect's, which gives `a`.
        secret: The key's, which gives `g`.
        search: Whether to try the neurons realigned, as well as where they stand.
    """
    carrier = mlp.carrier
    g = [secret.unit_weights(carrier, name) for name in carrier.layer_names]
    direct = None
    if mlp.named:
        direct = _measure(mlp, g, Alignment(mlp.named, [np.arange(carrier.width)] * carrier.depth, 0.0))
    if not search or (alignment := realign(mlp, g)) is None:
        return direct
    found = _measure(mlp, g, alignment)
    if direct is None:
        return found
    # Where both prove, prefer the better match to the smaller p: after a partial shuffle only it shows the picture.
    better_match = is_proven(found.log10_p, keys=10**12) and found.z > direct.z
    return found if better_match or found.log10_p < direct.log10_p else direct
