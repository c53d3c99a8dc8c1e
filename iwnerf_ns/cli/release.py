"""ns-iw-release"""

from pathlib import Path

import tyro

from iwnerf_ns.cli import command
from iwnerf_ns.text import say, warn


def run(model: Path, /, output_dir: Path, key: Path | None = None) -> None:
    """Write the folder to hand out, and save the record beside the key.

    Args:
        model: A run folder, its config.yml or its checkpoint.
        output_dir: A new folder for the release.
        key: The model's key. By default it is looked up in the keyring.
    """
    from iwnerf_ns.plugin.release import release

    receipt = release(model, output_dir, key)
    for warning in receipt.warnings:
        warn(warning)
    say(
        f"The marks verify. Hand out {output_dir}",
        f"Released:    {receipt.released}",
        f"Label:       {receipt.label or '(none)'}",
        f"Checkpoint:  {receipt.checkpoint_sha256}",
        f"Record:      {receipt.record}",
        f"Fingerprint: {receipt.fingerprint}",
        "Publish the fingerprint today, somewhere that dates it. Back up the key and the record, privately.",
    )


def main(arguments: list[str] | None = None) -> None:
    with command():
        tyro.cli(run, args=arguments)
