"""ns-iw-keys"""

from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from iwnerf_ns.cli import command
from iwnerf_ns.text import say

if TYPE_CHECKING:
    from iwnerf_ns.marks.record import Records
from iwnerf_ns.errors import InputError


def run(key: Path | None = None, masks: bool = False) -> None:
    """List keys with their label, scene, date and fingerprint, and check that their records are whole.

    Args:
        key: A key file or a folder of them. By default, the keyring.
        masks: Also print one key's masks in the paper's notation. They are secret: they show where the watermark is.
    """
    from iwnerf_ns.marks.keyring import load_keys
    from iwnerf_ns.marks.record import find_records

    if masks and not (key and key.is_file()):
        raise InputError("--masks needs one key file, named with --key")
    keys = load_keys(key)
    records = find_records(keys)
    for found in keys:
        data, rates = found.data, found.data.layout.expansion_rates(found.data.carrier)
        say(
            f"{data.label or '(no label)'}  scene {data.scene}  created {data.created}  id {found.id}",
            f"  file         {found.path}",
            f"  watermark    {data.watermark.kind}, {data.layout.expansion(data.carrier)} expansion, rate "
            f"{rates['parameters']:.2f} by parameters and {rates['neurons']:.2f} by neurons",
        )
        say(*_record_lines(records[found.id]))
        if masks:
            say(f"  masks        {found.masks.notation()}")


def _record_lines(records: "Records") -> list[str]:
    lines = [f"  DAMAGED      {problem}" for problem in records.unreadable]
    for record in records.readable:
        lines.append(f"  fingerprint  {record.fingerprint} (released {record.statement.released})")
        if problem := record.damage():
            lines.append(f"  DAMAGED      {problem}")
    return lines or ["  fingerprint  none: it has not been released, or its record is not beside it"]


def main(arguments: list[str] | None = None) -> None:
    with command():
        tyro.cli(run, args=arguments, config=(tyro.conf.FlagCreatePairsOff,))
