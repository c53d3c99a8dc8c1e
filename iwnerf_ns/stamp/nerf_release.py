"""A NeRF's release: one licensee's copy of a master, in a folder to hand out."""

import hashlib
from dataclasses import replace
from pathlib import Path

import msgspec

from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import (
    GRID,
    MODELS_FOLDER,
    Checkpoint,
    run_folder,
    same_tensors,
)
from iwnerf_ns.files import atomic_write, new_folder
from iwnerf_ns.format1.record import store_record
from iwnerf_ns.marks.copies import checked_label, refuse_lookalike
from iwnerf_ns.marks.key import Key, now
from iwnerf_ns.marks.keyring import keyring_folder, keys_so_far, new_key_path
from iwnerf_ns.marks.record import Format1Statement, Record, Statement
from iwnerf_ns.stamp.copies import make_copy, tuned_sha256
from iwnerf_ns.stamp.handover import write_folder
from iwnerf_ns.stamp.masters import describe_master, lineage, verified_weights_z
from iwnerf_ns.stamp.owner import NOTE_FILE, Owner, find_key, find_own_key, is_unmarked
from iwnerf_ns.stamp.receipt import Receipt


def release_nerf(path: Path, output_dir: Path, source: Path | None, label: str | None) -> Receipt:
    saved = Checkpoint.read(path)
    note = run_folder(path) / NOTE_FILE if saved.training and path.parent.name == MODELS_FOLDER else None
    with new_folder(output_dir) as folder:
        own = _key_for_unmarked(saved, source, label or "") if is_unmarked(saved) else find_own_key(saved, source)
        owner = Owner.of(saved, own)
        label = _allowed_label(owner, saved, label)
        try:
            if saved.header.format == 1 and own.data.colors != "stamped":
                record, released, content = _format1_copy(owner, saved)
            else:
                owner.require_released_mlp(saved)
                record = owner.record or _store_master(owner, saved, source, note)
                released, content = _copy(record, saved, label)
        except InputError as error:
            raise InputError(f"{_fit_problem(saved) or ''} Nothing was released: {error}") from error
        write_folder(folder, saved.file_name, content, saved.header.method)
    warnings = _warnings(owner, saved, record)
    receipt = Receipt(label, released, record.fingerprint, hashlib.sha256(content).hexdigest(), record.path)
    return replace(receipt, warnings=(*warnings, *_leave_note(note, receipt, saved)))


def _key_for_unmarked(saved: Checkpoint, source: Path | None, label: str) -> Key:
    """The one made by its first release, or else a new one, which has no file yet."""
    if source and source.exists():
        return find_own_key(saved, source)
    if not source and (key := find_key(saved, keys_so_far())):
        return key
    # In nerfstudio's layout, a run lies in SCENE/METHOD/DATE.
    folders = run_folder(Path(saved.source).resolve()).parents
    is_in_layout = len(folders) > 1 and folders[0].name == saved.header.method
    return Key.create(None, label, folders[1].name if is_in_layout else "")


def _allowed_label(owner: Owner, saved: Checkpoint, label: str | None) -> str:
    key = owner.key
    own = checked_label(key.data.label)
    if label is None or label == own:
        return own
    refuse_lookalike(label, [own, *(other for record in owner.records for other in record.labels)])
    has_colors = owner.record.has_colors if owner.record else not saved.training or saved.training.strength > 0
    obstacles = {
        "it has a format 1 key, whose pattern was trained in": key.data.colors == "trained",
        "it has no colour mark": key.data.colors == "none" or not has_colors,
        "it has no hash grid to stamp": GRID not in saved.tensors,
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise InputError(f'{saved.source} can go out only as "{own}", since {obstacle}; train again for "{label}"')
    return label


def _store_master(owner: Owner, saved: Checkpoint, source: Path | None, note: Path | None) -> Record:
    if note and note.exists() and lineage(saved).encode() in note.read_bytes():
        raise InputError(
            f"this run was released before, but the record made then is not in {(source or keyring_folder())}; "
            f"restore it from a backup, or delete {note} to make a new fingerprint"
        )
    parts = describe_master(saved, key := owner.key)
    if key.path is None:
        key.save(source or new_key_path(key))
    return Record.save(key, *parts)


def _copy(record: Record, saved: Checkpoint, label: str) -> tuple[str, bytes]:
    """Its date of release and its bytes. Its entry is saved before it exists anywhere else."""
    entries = {copy.tuned_sha256: copy for copy in record.copies.readable if copy.label == label}
    if entry := entries.get(tuned_sha256(saved)):
        content = replace(record.model(), tensors=saved.for_release().tensors).to_bytes()
    else:
        _, content, entry = make_copy(record, label)
        entry = entries.get(entry.tuned_sha256, entry)
    released = entry.released or now()
    replace(entry, released=released, checkpoint_sha256=hashlib.sha256(content).hexdigest()).save(record.copies_folder)
    return released, content


def _format1_copy(owner: Owner, saved: Checkpoint) -> tuple[Record, str, bytes]:
    """The same model released again keeps its record, and so its published fingerprint."""
    tensors = saved.for_release().tensors
    earlier = (record for record in owner.records if isinstance(record.statement, Format1Statement))
    record = next((record for record in earlier if same_tensors(record.model().tensors, tensors)), None)
    if record is None:
        owner.require_released_mlp(saved)
        record = store_record(saved, owner.key, verified_weights_z(saved, owner.key) or 0.0)
    return record, record.date, record.model_bytes()


def _fit_problem(saved: Checkpoint) -> str | None:
    return saved.training.fit.problem if saved.training and saved.training.fit else None


def _warnings(owner: Owner, saved: Checkpoint, record: Record) -> list[str]:
    warnings = [problem] if (problem := _fit_problem(saved)) else []
    if record not in owner.released and owner.released:
        first = owner.released[0].fingerprint
        warnings.append(f"this is a further master under one key; keep its first fingerprint published too ({first})")
    if not owner.records and isinstance(record.statement, Format1Statement):
        warnings.append(
            "no record lay beside the key, so this fingerprint is new. If one was published before, only the record "
            "made then matches it: restore that from a backup"
        )
    if record.has_colors and isinstance(record.statement, Statement) and saved.training and not saved.training.stamped:
        warnings.append(f"{saved.source} is the master, with no colour mark; never hand it out")
    return warnings


def _leave_note(note: Path | None, receipt: Receipt, saved: Checkpoint) -> list[str]:
    """Returns a warning if the run's folder cannot be written."""
    try:
        if note:
            with atomic_write(note) as file:
                file.write(msgspec.json.encode({"fingerprint": receipt.fingerprint, "lineage": lineage(saved)}))
    except OSError as error:
        return [f"the release was not noted in {note}: {error.strerror}"]
    return []
