"""ns-iw-release"""

from pathlib import Path

import tyro

from iwnerf_ns.cli import command
from iwnerf_ns.text import say, warn


def run(model: Path, /, output_dir: Path, label: str | None = None, key: Path | None = None) -> None:
    """Write the folder to hand to one licensee.

    Args:
        model: A run or release folder, its config.yml or its checkpoint; or a splat. If unmarked, it gets a key.
        output_dir: A new folder for the release.
        label: The licensee. A new one gets a new copy, with no photos and no training. By default, the key's own.
        key: The model's key, or where to make an unmarked model's. By default, in the keyring.
    """
    from iwnerf_ns.stamp.release import release

    receipt = release(model, output_dir, key, label)
    for warning in receipt.warnings:
        warn(warning)
    say(
        f"The marks verify. Hand out {output_dir}",
        f"Released:    {receipt.released}",
        f"Label:       {receipt.label or '(none)'}",
        f"Checkpoint:  {receipt.checkpoint_sha256}",
        f"Record:      {receipt.record}",
        f"Fingerprint: {receipt.fingerprint}",
        "Publish the fingerprint today, somewhere that dates it. Back up the record's whole folder, privately.",
    )


def main(arguments: list[str] | None = None) -> None:
    with command():
        tyro.cli(run, args=arguments)
