"""Turning a run into the folder to hand out, and the record to keep."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from iwnerf_ns.capture.pictures import size_within
from iwnerf_ns.check import landmarks
from iwnerf_ns.check.colors import Traced, own_rungs, own_shots
from iwnerf_ns.check.ownership import Location
from iwnerf_ns.errors import InputError
from iwnerf_ns.evidence.normal_form import SuspectMLP
from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.evidence.weights import weigh
from iwnerf_ns.field.camera import spread_out
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint
from iwnerf_ns.field.shots import shoot
from iwnerf_ns.files import new_folder, require_empty
from iwnerf_ns.marks.key import Key, now
from iwnerf_ns.marks.record import Record, Statement, find_records
from iwnerf_ns.plugin.keys import find_own_key
from iwnerf_ns.plugin.methods import write_model

NOTE = """\
This folder is a trained NeRF scene. It opens wherever nerfstudio and its iw-nerf plugin are installed:

    ns-viewer --load-config config.yml --viewer.websocket-host 127.0.0.1
    ns-render interpolate --load-config config.yml --output-path flight.mp4
    ns-export pointcloud --load-config config.yml --output-dir cloud

It may be moved and renamed. It holds weights and cameras, and no photos.
"""


@dataclass(frozen=True)
class Receipt:
    """What to keep and publish after a release. None of it is secret."""

    label: str
    released: str
    fingerprint: str
    checkpoint_sha256: str
    record: Path


def release(model: Location, output_dir: Location, key: Location | None = None) -> Receipt:
    """Verify both marks, write the folder to hand out, and save the record beside the key, as `ns-iw-release` does.

    Raises:
        InputError: The key is not this model's, a mark does not verify, or `output_dir` is in use.
    """
    require_empty(Path(output_dir))
    saved = Checkpoint.read(require_checkpoint(Path(model)))
    owner = find_own_key(saved, None if key is None else Path(key))
    tensors = {name: values for name, values in saved.tensors.items() if name.startswith("scene.")}
    with new_folder(Path(output_dir)) as folder:
        data = write_model(replace(saved, tensors=tensors, training=None), folder).read_bytes()
        (folder / "README.txt").write_text(NOTE, "utf-8")
        digest = hashlib.sha256(data).hexdigest()
        # The same model released again keeps its record, and so its published fingerprint.
        earlier = (r for r in find_records([owner])[owner.id] if r.statement.checkpoint_sha256 == digest)
        record = next(earlier, None) or _verify_and_record(saved, owner, data, digest)
    return Receipt(owner.data.label, record.statement.released, record.fingerprint, digest, record.path)


def _verify_and_record(saved: Checkpoint, key: Key, data: bytes, digest: str) -> Record:
    header = saved.header
    weights = weigh(SuspectMLP(saved.tensors, key.data.carrier), key.secret, search=False)
    if weights is None or not is_proven(weights.log10_p):
        raise InputError(f"the weight mark of {saved.source} does not verify, so nothing was released")
    rung, clarity, found = None, [], b""
    if key.data.radiance:
        scene = saved.scene()
        known = saved.training.rung if saved.training else None
        rungs = own_rungs(scene, header.views) if known is None else [known]
        stages = list(own_shots(scene, header.views)) if rungs else []
        readings = [Traced.of(scene, shots, rungs).evidence(key.secret) for shots in stages]
        if not (readings and is_proven(readings[-1].log10_p)):
            raise InputError(
                f"the radiance mark of {saved.source} does not verify, so nothing was released; "
                "resume with more steps or a higher --radiance-strength"
            )
        rung, clarity = readings[-1].rung, [reading.clarity for reading in readings]
        rendered = {shot.view: shot for shot in stages[-1].values()}
        views = [
            v.resized(*size_within(v.width, v.height, landmarks.AREA))
            for v in spread_out(header.views, landmarks.VIEWS)
        ]
        found = landmarks.find_landmarks([rendered.get(view) or shoot(scene, view) for view in views]).tobytes()
    frame = hashlib.sha256(msgspec.json.encode([header.space, header.train])).hexdigest()
    statement = Statement(now(), digest, hashlib.sha256(found).hexdigest(), frame, rung, weights.z, tuple(clarity))
    return Record.save(key, statement, data, found)
