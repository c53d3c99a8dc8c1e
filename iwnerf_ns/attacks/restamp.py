"""A thief who knows the method."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from iwnerf_ns.attacks.base import Attack
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.field.checkpoint import Training
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import Record
from iwnerf_ns.stamp.copies import make_copy
from iwnerf_ns.stamp.masters import describe_master


@dataclass(frozen=True, kw_only=True)
class Restamp(Attack):
    """Take the copy for a master, and stamp a pattern of one's own over it. The output holds that key and record."""

    strength: Annotated[float, Meta(gt=0, le=100)] = 3.0
    """Of the thief's pattern."""

    def apply(self, model: Model, folder: Path) -> Model:
        key = Key.create(None, "Thief")
        key.save(folder / "thief.iwkey")
        master = replace(model.saved, training=Training(strength=self.strength))
        record = Record.save(key, *describe_master(master, key))
        return model.with_tensors(make_copy(record, "Thief")[0].tensors)
