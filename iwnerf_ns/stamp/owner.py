"""Whose a model is: its key, and the master that it came from."""

from dataclasses import dataclass
from pathlib import Path

from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import Checkpoint, same_tensors
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.keyring import keyring_folder, load_keys
from iwnerf_ns.marks.record import Record, find_records
from iwnerf_ns.stamp.masters import find_master

NOTE_FILE = "released.json"
"""In a run's folder once it has been released, in case the keyring is restored from before that."""


@dataclass(frozen=True)
class Owner:
    key: Key
    records: list[Record]
    """All of the key's."""
    record: Record | None
    """The one that holds this model's master, once there is one."""

    @classmethod
    def of(cls, saved: Checkpoint, key: Key) -> "Owner":
        """Refuses a copy whose master is gone, since stamping it again would stack two patterns."""
        records = find_records([key])[key.id].whole()
        record = find_master(saved, records)
        is_copy = saved.training.stamped if saved.training else saved.header.format > 1
        if is_copy and record is None and key.data.colors != "none":
            raise InputError(
                f"{saved.source} is a stamped copy, and the record with its master is not beside {key.path}; "
                "restore it from a backup"
            )
        return cls(key, records, record)

    @property
    def released(self) -> list[Record]:
        return [record for record in self.records if record.released]

    def require_released_mlp(self, saved: Checkpoint) -> None:
        """All models that go out under one key share one MLP. Where two differ, what they share is the frozen block."""
        if not (self.released and self.key.weight_mark) or self.record in self.released:
            return
        mlp = self.record.model().mlp if self.record else saved.mlp
        if not any(same_tensors(record.model().mlp, mlp) for record in self.released):
            raise InputError(
                f"another checkpoint was released under this key on {self.released[0].released}, and beside "
                f"{saved.source} it would give the watermark away; resume the released one, or train afresh"
            )


def is_unmarked(saved: Checkpoint) -> bool:
    """Only a run's own checkpoint can say so."""
    return bool(saved.training and not saved.training.marked)


def find_key(saved: Checkpoint, keys: list[Key]) -> Key | None:
    """The key whose block the model holds or, among those with no weight mark, whose master it comes from."""
    for key in keys:
        if key.weight_mark:
            if key.weight_mark.is_frozen_in(saved.mlp):
                return key
        elif (saved.training and saved.training.key_id == key.id) or find_master(
            saved, find_records([key])[key.id].readable
        ):
            return key
    return None


def find_own_key(saved: Checkpoint, source: Path | None) -> Key:
    """In `source`, or in the keyring."""
    if key := find_key(saved, load_keys(source)):
        return key
    if is_unmarked(saved):
        raise InputError(f"{saved.source} is unmarked, so {source or 'none in the keyring'} is not its key")
    place = f"{source} is not" if source else f"no key in {keyring_folder()} is"
    raise InputError(f"{place} the key of {saved.source}, or its record is missing; name its own with --key")
