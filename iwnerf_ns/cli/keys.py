"""ns-iw-keys"""

from pathlib import Path

import msgspec
import tyro

from iwnerf_ns.cli import command
from iwnerf_ns.errors import InputError
from iwnerf_ns.marks.inventory import KeyListing
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.keyring import read_keys
from iwnerf_ns.marks.record import find_records
from iwnerf_ns.text import say


def run(key: Path | None = None, json: bool = False, verify: bool = False, masks: bool = False) -> None:
    """List keys with their masters, fingerprints and copies, and name whatever is missing or damaged.

    Args:
        key: A key file or a folder of them. By default, the keyring.
        json: Print the list as JSON.
        verify: Exit with status 2 unless everything that a proof needs is there and whole.
        masks: Also print one key's masks in the paper's notation. They are secret: they show where the watermark is.
    """
    if masks and (json or not (key and key.is_file())):
        raise InputError("--masks needs one key file, named with --key, and no --json")
    keys, damaged = read_keys(key)
    records = find_records(keys)
    listings = [KeyListing.of(each, records[each.id]) for each in keys]
    if json:
        print(msgspec.json.format(msgspec.json.encode(listings)).decode())
    else:
        for each, listing in zip(keys, listings, strict=True):
            say(*_lines(each, listing, masks))
    problems = [*damaged, *(f"{listing.file}: {problem}" for listing in listings for problem in listing.problems)]
    if verify and problems:
        raise InputError(f"{problems[0]}" + f" (and {len(problems) - 1} more)" * (len(problems) > 1))
    if verify and not json:
        say("Everything that a proof needs is there and whole.")


def _lines(key: Key, listing: KeyListing, masks: bool) -> list[str]:
    lines = [
        f"{listing.label or '(no label)'}  scene {listing.scene}  created {listing.created}  id {listing.id}",
        f"  file         {listing.file}",
    ]
    if mark := key.weight_mark:
        lines.append(
            f"  watermark    {listing.watermark}, {mark.layout.expansion(mark.carrier)} expansion, rate "
            "{parameters:.2f} by parameters and {neurons:.2f} by neurons".format(**mark.expansion_rates)
        )
        lines += [f"  masks        {mark.masks.notation()}"] if masks else []
    for master in listing.masters:
        lines.append(f"  fingerprint  {master.fingerprint} ({_dated(master.released)})")
        lines += [f"    copy       {copy.label or '(no label)'} ({_dated(copy.released)})" for copy in master.copies]
    return lines + [f"  PROBLEM      {problem}" for problem in listing.problems]


def _dated(released: str | None) -> str:
    return f"released {released}" if released else "not released"


def main(arguments: list[str] | None = None) -> None:
    with command():
        tyro.cli(run, args=arguments, config=(tyro.conf.FlagCreatePairsOff,))
