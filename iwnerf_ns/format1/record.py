"""The record of a model that was trained under format 1 and has none yet. The model goes out as it is."""

import hashlib

import msgspec

from iwnerf_ns.errors import InputError
from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.field.checkpoint import Checkpoint
from iwnerf_ns.format1 import radiance
from iwnerf_ns.format1.reader import STAGES, landmark_views, own_traces
from iwnerf_ns.locate.landmarks import Landmarks
from iwnerf_ns.marks.key import Key, now
from iwnerf_ns.marks.record import Format1Statement, Record


def store_record(saved: Checkpoint, key: Key, weights_z: float) -> Record:
    header, model = saved.header, saved.for_release().to_bytes()
    scale, snr, landmarks = None, [], b""
    if key.data.colors == "trained":
        scene, views = saved.scene(), [camera.view for camera in header.train]
        stages = own_traces(scene, views, saved.training.rung if saved.training else None)
        readings = [radiance.correlate(traces, key.secret, len(STAGES)) for _, traces in stages]
        if not (readings and is_proven(readings[-1].log10_p)):
            raise InputError(f"the colour mark of {saved.source} does not verify; resume it, which stamps it")
        scale, snr = readings[-1].scale, [reading.snr for reading in readings]
        landmarks = Landmarks.in_shots(map(scene.shoot, landmark_views(views))).table.tobytes()
    frame = msgspec.json.encode([header.space, header.train])
    model_hash, landmarks_hash, frame_hash = (hashlib.sha256(data).hexdigest() for data in (model, landmarks, frame))
    statement = Format1Statement(now(), model_hash, landmarks_hash, frame_hash, scale, weights_z, tuple(snr))
    return Record.save(key, statement, model, landmarks)
