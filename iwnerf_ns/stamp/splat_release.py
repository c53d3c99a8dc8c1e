"""A splat's release: finding its master or making it one, and writing one licensee's copy."""

import hashlib
from dataclasses import replace
from pathlib import Path

from iwnerf_ns.check.case import Case
from iwnerf_ns.check.evidence import ColorFinding
from iwnerf_ns.check.points import paired_evidence
from iwnerf_ns.check.splat_reader import SplatReader
from iwnerf_ns.check.suspect_points import SuspectPoints
from iwnerf_ns.errors import InputError
from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.files import new_folder
from iwnerf_ns.intake.companions import Companions
from iwnerf_ns.marks.copies import FOLDER_SUFFIX, Copies, checked_label, refuse_lookalike
from iwnerf_ns.marks.key import Key, now
from iwnerf_ns.marks.keyring import keys_so_far, load_keys, new_key_path
from iwnerf_ns.marks.record import Record, find_records
from iwnerf_ns.points.cloud import Gaussians
from iwnerf_ns.points.formats.files import SplatFile
from iwnerf_ns.points.formats.kinds import SplatFormat
from iwnerf_ns.stamp.receipt import Receipt
from iwnerf_ns.stamp.splats import describe_master, make_copy
from iwnerf_ns.text import showable

DROPPED_SHARE = 0.2
"""Converters drop the faintest Gaussians. Only splats whose count is this close to a master's are compared with it."""


def release_splat(path: Path, kind: SplatFormat, output_dir: Path, key: Path | None, label: str | None) -> Receipt:
    """`path` is a master, or any of its copies. The other arguments are those of `release`."""
    file = SplatFile.read(path, kind, Companions.beside(path))
    is_new_key = key is not None and not key.exists()
    keys = load_keys(key) if key and not is_new_key else keys_so_far()
    sha256 = hashlib.sha256(file.data).hexdigest()
    record = _find_master(sha256, keys)
    if record and is_new_key:
        raise InputError(f"{path} has a key already, {record.key.path}; drop --key")
    with new_folder(output_dir) as folder:
        if record and sha256 != record.statement.checkpoint_sha256:
            file = replace(file, data=record.model_bytes())
        gaussians = file.gaussians()
        if record is None:
            _refuse_orphan(path, sha256, keys)
            _refuse_stamped(file, gaussians, keys)
            record = _store_master(path, file, gaussians, key, label or "")
        assert record.splat
        label = record.labels[0] if label is None else checked_label(label)
        refuse_lookalike(label, record.labels)
        copy, entry = make_copy(record, label, file, gaussians)
        earlier = next((each for each in record.copies.readable if each.file_name == entry.file_name), entry)
        released = earlier.released or now()
        replace(earlier, released=released).save(record.copies_folder)
        copy.write(folder, record.splat.name)
    is_master = sha256 == record.statement.checkpoint_sha256
    warnings = (f"{path} is the master, with no colour mark; never hand it out",) if is_master else ()
    return Receipt(label, released, record.fingerprint, entry.checkpoint_sha256, record.path, warnings)


def _find_master(sha256: str, keys: list[Key]) -> Record | None:
    """The record that has this file as its master, or as one of its copies."""
    for records in find_records(keys).values():
        for record in records.readable:
            copies = (copy.checkpoint_sha256 for copy in record.copies.readable)
            if record.splat and (sha256 == record.statement.checkpoint_sha256 or sha256 in copies):
                records.whole()
                return record
    return None


def _refuse_orphan(path: Path, sha256: str, keys: list[Key]) -> None:
    """A copy whose record is lost or damaged is still known by its entry."""
    for folder in {key.path.parent for key in keys if key.path}:
        for entries in folder.glob(f"*{FOLDER_SUFFIX}"):
            if any(copy.checkpoint_sha256 == sha256 for copy in Copies.read(entries).readable):
                raise InputError(
                    f"{path} is a stamped copy, and the record beside {entries} is lost; restore it from a backup"
                )


def _refuse_stamped(file: SplatFile, gaussians: Gaussians, keys: list[Key]) -> None:
    """A copy that was converted or moved since is known by its pattern. A second stamp would name two licensees."""
    case = Case(keys)
    for record in case.color_records(keys):
        if record.splat and abs(len(gaussians) / record.splat.count - 1) < DROPPED_SHARE:
            for finding in paired_evidence(SuspectPoints(gaussians.finite(), ""), SplatReader(record, ())):
                if isinstance(finding, ColorFinding) and is_proven(finding.result.log10_p):
                    raise InputError(
                        f'{file.source} carries the pattern of the copy made for "{finding.label}"; '
                        f"release the original {record.splat.name}, or a copy as it was handed out"
                    )


def _store_master(path: Path, file: SplatFile, gaussians: Gaussians, place: Path | None, label: str) -> Record:
    if place and place.is_file():
        raise InputError(f"{place} is not the key of {path}, or its record is missing; name a new file with --key")
    scene = path.resolve().parent.name if file.format == "sog-folder" else path.name.partition(".")[0]
    parts = describe_master(file, gaussians, showable(path.name))
    key = Key.create(None, label, scene)
    key.save(new_key_path(key, place) if place is None or place.is_dir() else place)
    return Record.save(key, *parts)
