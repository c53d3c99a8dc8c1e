"""A master goes into a record, and is found there again from any of its copies."""

import hashlib
from dataclasses import replace

import numpy as np

from iwnerf_ns.color import sizing
from iwnerf_ns.errors import InputError
from iwnerf_ns.evidence.normal_form import SuspectMLP
from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.evidence.weights import weigh
from iwnerf_ns.field.checkpoint import GRID, MLP, Checkpoint, tensor_sha256
from iwnerf_ns.geometry.shots import measure
from iwnerf_ns.locate.landmarks import Landmarks
from iwnerf_ns.marks.key import Key, now
from iwnerf_ns.marks.record import Record, Statement
from iwnerf_ns.stamp.tuning import UNMASKED

SMALLEST_CELL_WITHOUT_GRID = 1 / 48


def tuned_names(saved: Checkpoint) -> list[str]:
    """The tensors that stamping changes."""
    return [GRID] if GRID in saved.tensors else [MLP + name for name in UNMASKED if name in saved.mlp]


def lineage(saved: Checkpoint) -> str:
    """The same for a master and all of its copies, and for no other model."""
    tuned, tensors = tuned_names(saved), saved.for_release().tensors
    hashes = [tensor_sha256(tensors[name]) for name in sorted(tensors) if name not in tuned]
    return hashlib.sha256("".join(hashes).encode()).hexdigest()


def find_master(saved: Checkpoint, records: list[Record]) -> Record | None:
    own = lineage(saved)
    return next((r for r in records if isinstance(r.statement, Statement) and r.statement.lineage == own), None)


def verified_weights_z(saved: Checkpoint, key: Key) -> float | None:
    """None if the key has no weight mark."""
    if key.weight_mark is None:
        return None
    evidence = weigh(SuspectMLP(saved.tensors, key.weight_mark.carrier), key.secret, search=False)
    if evidence is None or not is_proven(evidence.log10_p):
        raise InputError(f"the weight mark of {saved.source} does not verify")
    return evidence.z


def describe_master(master: Checkpoint, key: Key) -> tuple[Statement, bytes, bytes]:
    """A record's statement, model and landmarks. The secret gives only `weights_z`, and no pattern exists yet."""
    model, landmarks, training = master.for_release().to_bytes(), b"", master.training
    statement = Statement(
        now(), hashlib.sha256(model).hexdigest(), "", lineage(master), verified_weights_z(master, key)
    )
    strength = training.strength if training else 1.0
    if key.data.colors != "none" and strength > 0:
        scene, views, architecture = master.scene(), master.header.views, master.header.architecture
        if (measured := measure(scene, views)) is None:
            raise InputError(
                f"{master.source} shows no surface from its own cameras, so it cannot hold the colour mark"
            )
        pixel, coverage = measured
        smallest = 2 / architecture.grid.max_resolution if scene.grid else SMALLEST_CELL_WITHOUT_GRID
        area = float(np.median([view.width * view.height for view in views]))
        lattices = sizing.plan_lattices(pixel, coverage * area, smallest)
        amplitude = sizing.plan_amplitude(training.fit.psnr if training and training.fit else None, coverage)
        pixel = max(pixel, lattices[0].cell / sizing.CELL_PIXELS)
        statement = replace(statement, lattices=lattices, pixel=pixel, amplitude=min(strength * amplitude, 1.0))
        landmarks = Landmarks.of(scene, views, coverage).to_bytes()
    return replace(statement, landmarks_sha256=hashlib.sha256(landmarks).hexdigest()), model, landmarks
