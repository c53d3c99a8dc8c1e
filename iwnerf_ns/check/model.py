"""Checking a model: its weights, and where they do not settle it, its renders."""

import functools

import numpy as np

from iwnerf_ns.check.inquiry import Inquiry
from iwnerf_ns.evidence.normal_form import SuspectMLP
from iwnerf_ns.evidence.realign import promise
from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.evidence.watermark import extract
from iwnerf_ns.evidence.weights import weigh
from iwnerf_ns.field.checkpoint import Checkpoint
from iwnerf_ns.marks.key import Key
from iwnerf_ns.report.findings import Findings, WeightResult

MAX_REALIGNED = 64
"""In a larger keyring, only the keys whose first layer matches best are realigned."""


def examine_weights(saved: Checkpoint, inquiry: Inquiry) -> None:
    keys = inquiry.keys
    mlp_for = functools.cache(lambda carrier: SuspectMLP(saved.tensors, carrier))

    def promise_of(key: Key) -> float:
        return promise(mlp_for(key.data.carrier), key.secret.unit_weights(key.data.carrier, "layer0"))

    searched = keys if len(keys) <= MAX_REALIGNED else sorted(keys, key=promise_of)[-MAX_REALIGNED:]
    for key in keys:
        mlp = mlp_for(key.data.carrier)
        if (evidence := weigh(mlp, key.secret, search=key in searched)) is None:
            continue
        lossless = False
        if len(keys) == 1 or is_proven(evidence.log10_p, len(keys)):
            inquiry.extracted[key.id] = extract(mlp, key, evidence.alignment)
            lossless = inquiry.extracted[key.id].lossless
        moved = sum(int((order != np.arange(len(order))).sum()) for order in evidence.alignment.orders)
        record = inquiry.record(key)
        # A search that found nothing still inflates z, which must not pass for strength.
        real_z = evidence.z if evidence.log10_p < 0 or not moved else 0.0
        strength = real_z / record.statement.weights_z if record and record.statement.weights_z > 0 else None
        inquiry.weights[key.id] = WeightResult(evidence.z, evidence.log10_p, lossless, moved, strength)


def check_weights(saved: Checkpoint, keys: list[Key]) -> Findings:
    inquiry = Inquiry(keys)
    examine_weights(saved, inquiry)
    return inquiry.conclude(saved.source)


def examine_model(saved: Checkpoint, inquiry: Inquiry, radiance: bool | None) -> None:
    """With `radiance` None, renders are tested only if the weights prove nothing."""
    examine_weights(saved, inquiry)
    renderable = saved.stored_header is not None and "scene.proposal.table" in saved.tensors
    if not (renderable or inquiry.weights):
        raise saved.foreign()
    if not inquiry.weights:
        inquiry.notes.append("The weights were not tested: this model has no MLP of the key's shape.")
    if radiance or (radiance is None and not inquiry.proven):
        if not renderable:
            inquiry.notes.append("The colours were not tested: iw-nerf cannot render this model. Check images of it.")
            return
        from iwnerf_ns.check.colors import examine_renders

        examine_renders(saved, inquiry)
