"""Making one licensee's copy from a record's master."""

import hashlib
from dataclasses import replace

import numpy as np

from iwnerf_ns.color.reading import Reading, amplitude
from iwnerf_ns.errors import InputError
from iwnerf_ns.evidence.colors import ColorEvidence, ColorTest
from iwnerf_ns.evidence.verdict import DECISIVE_LOG10_P, is_proven
from iwnerf_ns.field.checkpoint import Checkpoint, tensor_sha256
from iwnerf_ns.geometry.camera import View, spread_out
from iwnerf_ns.geometry.shots import Viewable
from iwnerf_ns.marks.copies import Copy
from iwnerf_ns.marks.key import now
from iwnerf_ns.marks.record import Record, Statement
from iwnerf_ns.stamp import tuning
from iwnerf_ns.stamp.masters import tuned_names

TRAINING_STEPS_PER_STEP = 20
STEPS = (100, 1000)
"""The fewest and the most. A scene that was trained for longer has more surface to mark."""
READ_BACK_VIEWS, READ_BACK_SIDE = 12, 224


def tuned_sha256(saved: Checkpoint) -> str:
    return tensor_sha256(saved.tensors[tuned_names(saved)[0]])


def make_copy(record: Record, label: str) -> tuple[Checkpoint, bytes, Copy]:
    """The copy as it is handed out, its file's content, and its entry. None has been saved.

    Raises:
        InputError: The master cannot be read, or the pattern does not verify.
    """
    statement, master = record.statement, record.model()
    assert isinstance(statement, Statement)
    stamped, z, log10_p, strength = master, 0.0, 0.0, 0.0
    if record.has_colors:
        scene, views = master.scene(), master.header.views
        steps = int(np.clip((master.step + 1) // TRAINING_STEPS_PER_STEP, *STEPS))
        tuning.stamp(scene, views, record.color_mark.pattern(label), statement.amplitude, steps)
        state = scene.state_dict()
        tuned = {name: state[name.removeprefix("scene.")].cpu().numpy() for name in tuned_names(master)}
        stamped = replace(master, tensors=master.tensors | tuned)
        evidence, strength = _read_back(scene, master.scene(), views, record, label)
        z, log10_p = evidence.z, evidence.log10_p
    content = stamped.to_bytes()
    checkpoint_sha256 = hashlib.sha256(content).hexdigest()
    return stamped, content, Copy(label, now(), None, checkpoint_sha256, tuned_sha256(stamped), z, log10_p, strength)


def _read_back(
    copy: Viewable, master: Viewable, views: list[View], record: Record, label: str
) -> tuple[ColorEvidence, float]:
    """The pattern's evidence and amplitude in the copy's own 8-bit renders, from as few views as settle it."""
    pattern, readings = record.color_mark.pattern(label), []
    evidence = None
    for view in spread_out(views, READ_BACK_VIEWS):
        ours, theirs = (scene.shoot(view.central(READ_BACK_SIDE)) for scene in (master, copy))
        if ours.opaque.any():
            everywhere = np.ones_like(ours.opaque)
            readings.append(Reading.of(theirs.pixels / 255, ours, master, pattern.lattices, ours.opaque, everywhere))
            evidence = ColorTest([reading.trace for reading in readings]).each_set(pattern)[-1]
        if evidence and evidence.log10_p < DECISIVE_LOG10_P:
            break
    if not (evidence and is_proven(evidence.log10_p)):
        raise InputError(
            "the colour mark does not verify in this scene; resume it with more steps or a higher --radiance-strength"
        )
    return evidence, amplitude(readings, pattern)
