"""Turning a run into the folder to hand out, and the record to keep."""

import hashlib
import io
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from iwnerf_ns.capture.pictures import size_within
from iwnerf_ns.check import landmarks
from iwnerf_ns.check.colors import Traced, own_rungs, own_shots
from iwnerf_ns.check.ownership import Location
from iwnerf_ns.errors import InputError, reading
from iwnerf_ns.evidence.normal_form import SuspectMLP
from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.evidence.weights import weigh
from iwnerf_ns.field.camera import spread_out
from iwnerf_ns.field.checkpoint import MODELS_FOLDER, Checkpoint, Tensors, require_checkpoint, run_folder, same_tensors
from iwnerf_ns.field.shots import shoot
from iwnerf_ns.files import atomic_write, new_folder, require_empty
from iwnerf_ns.marks.key import Key, now
from iwnerf_ns.marks.record import Record, Statement, find_records, fingerprint
from iwnerf_ns.plugin.keys import RECEIPT_FILE, find_own_key, require_released_mlp
from iwnerf_ns.plugin.methods import write_config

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
    warnings: tuple[str, ...] = ()


def release(model: Location, output_dir: Location, key: Location | None = None) -> Receipt:
    """Verify both marks, write the folder to hand out, and save the record beside the key, as `ns-iw-release` does.

    Raises:
        InputError: The key is not this model's, a mark does not verify, the key's earlier release has other
            weights, or `output_dir` is in use.
    """
    require_empty(Path(output_dir))
    path = require_checkpoint(Path(model))
    saved = Checkpoint.read(path)
    owner = find_own_key(saved, None if key is None else Path(key))
    receipt_file = run_folder(path) / RECEIPT_FILE
    warnings = [problem] if (problem := _fit_problem(saved)) else []
    with new_folder(Path(output_dir)) as folder:
        records = find_records([owner])[owner.id].whole()
        if (record := _earlier_record(saved, records)) is None:
            published = None if records else _read_receipt(receipt_file)
            record = _new_record(saved, owner, published, receipt_file)
            if not published:
                warnings += _if_released_before(saved, records)
        (folder / MODELS_FOLDER).mkdir()
        (folder / MODELS_FOLDER / saved.file_name).write_bytes(record.model_bytes())
        (folder / "README.txt").write_text(NOTE, "utf-8")
        write_config(saved.header, folder)
    statement = record.statement
    if saved.training and path.parent.name == MODELS_FOLDER:
        try:
            with atomic_write(receipt_file) as file:
                file.write(msgspec.json.encode(statement))
        except OSError as error:
            warnings.append(f"the release was not noted in {receipt_file}: {error.strerror}")
    return Receipt(
        owner.data.label, statement.released, record.fingerprint, statement.checkpoint_sha256, record.path, (*warnings,)
    )


def _fit_problem(saved: Checkpoint) -> str | None:
    return saved.training.fit.problem if saved.training and saved.training.fit else None


def _scene_tensors(saved: Checkpoint) -> Tensors:
    return {name: values for name, values in saved.tensors.items() if name.startswith("scene.")}


def _earlier_record(saved: Checkpoint, records: list[Record]) -> Record | None:
    """The same model released again keeps its record, and so its published fingerprint."""
    for record in records:
        released = record.model()
        if released.header == saved.header and same_tensors(released.tensors, _scene_tensors(saved)):
            return record
    require_released_mlp(saved, records)
    return None


def _read_receipt(path: Path) -> Statement | None:
    with reading(path, "note of a release"):
        return msgspec.json.decode(path.read_bytes(), type=Statement) if path.exists() else None


def _if_released_before(saved: Checkpoint, records: list[Record]) -> list[str]:
    if records:
        return [f"this is the key's second model; keep its first fingerprint published too ({records[0].fingerprint})"]
    if saved.training and saved.header.format > 1:
        return []
    return [
        "no record lay beside the key, so this fingerprint is new. If one was published before, only the record "
        "made then matches it: restore that from a backup"
    ]


def _new_record(saved: Checkpoint, key: Key, published: Statement | None, receipt_file: Path) -> Record:
    replace(saved, tensors=_scene_tensors(saved), training=None).write(model := io.BytesIO())
    statement, found = _verify(saved, key, hashlib.sha256(model.getbuffer()).hexdigest())
    if published:
        hashes = [(each.checkpoint_sha256, each.landmarks_sha256) for each in (published, statement)]
        if hashes[0] != hashes[1]:
            raise InputError(
                f"this run was released on {published.released} with the fingerprint "
                f"{fingerprint(key, msgspec.json.encode(published))}, but that record is not beside {key.path}; "
                f"restore it from a backup, or delete {receipt_file} to make a new fingerprint"
            )
    return Record.save(key, published or statement, model.getvalue(), found)


def _verify(saved: Checkpoint, key: Key, digest: str) -> tuple[Statement, bytes]:
    """The statement for a checkpoint with this hash, and its landmarks."""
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
            if problem := _fit_problem(saved):
                raise InputError(f"{problem} Such a scene cannot hold the colour mark, so nothing was released")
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
    return statement, found
