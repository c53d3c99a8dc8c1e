"""ns-iw-keys"""

from pathlib import Path

import tyro

from iwnerf_ns.cli import command, say
from iwnerf_ns.errors import InputError


def run(key: Path | None = None, masks: bool = False) -> None:
    """List keys with their label, scene, date and fingerprint.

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
        released = [f"{record.fingerprint} (released {record.statement.released})" for record in records[found.id]]
        say(*(f"  fingerprint  {line}" for line in released or ["none yet: ns-iw-release makes it"]))
        if masks:
            say(f"  masks        {found.masks.notation()}")


def main(arguments: list[str] | None = None) -> None:
    with command():
        tyro.cli(run, args=arguments, config=(tyro.conf.FlagCreatePairsOff,))
