"""The weight test of one model against every key. It loads no torch."""

import functools

import numpy as np

from iwnerf_ns.check.case import Case
from iwnerf_ns.check.evidence import ExactCopy, WeightFinding
from iwnerf_ns.evidence.normal_form import SuspectMLP
from iwnerf_ns.evidence.realign import first_layer_match
from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.evidence.watermark import extract
from iwnerf_ns.evidence.weights import weigh
from iwnerf_ns.field.checkpoint import Tensors, tensor_sha256
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.weight_mark import WeightMark
from iwnerf_ns.report.findings import WeightResult

MAX_REALIGNED = 64
"""In a larger keyring, only the keys whose first layer matches best are realigned."""


def weight_findings(tensors: Tensors, file: str, case: Case) -> list[WeightFinding]:
    """One for each key whose MLP these tensors could be."""
    marks = {key: key.weight_mark for key in case.keys if key.weight_mark}
    mlp_for = functools.cache(lambda carrier: SuspectMLP(tensors, carrier))

    def likeness(mark: WeightMark) -> float:
        return first_layer_match(mlp_for(mark.carrier), mark.secret.unit_weights(mark.carrier, "layer0"))

    realigned = list(marks.values())
    if len(realigned) > MAX_REALIGNED:
        realigned = sorted(realigned, key=likeness)[-MAX_REALIGNED:]
    findings = []
    for key, mark in marks.items():
        mlp = mlp_for(mark.carrier)
        if (evidence := weigh(mlp, key.secret, search=mark in realigned)) is None:
            continue
        worth_reading = len(case.keys) == 1 or is_proven(evidence.log10_p, len(case.keys))
        extracted = extract(mlp, mark, evidence.alignment) if worth_reading else None
        moved = sum(int((order != np.arange(len(order))).sum()) for order in evidence.alignment.orders)
        released_z = record.statement.weights_z if (record := case.first_record(key)) else None
        # A search that found nothing still inflates z, which must not pass for strength.
        real_z = evidence.z if evidence.log10_p < 0 or not moved else 0.0
        lossless = bool(extracted and extracted.lossless)
        strength = real_z / released_z if released_z else None
        result = WeightResult(evidence.z, evidence.log10_p, lossless, moved, strength)
        findings.append(WeightFinding(key, file, result, extracted))
    return findings


def exact_copies(tensors: Tensors, keys: list[Key], case: Case) -> list[ExactCopy]:
    """The copies whose stamped weights are among these, bit for bit, under any name."""
    hashes = {tensor_sha256(values) for values in tensors.values()}
    records = [record for key in keys for record in case.records(key)]
    return [ExactCopy(each, copy) for each in records for copy in each.copies.readable if copy.tuned_sha256 in hashes]
