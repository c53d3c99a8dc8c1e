"""The public check."""

import os
from pathlib import Path

from iwnerf_ns.check.inquiry import Inquiry
from iwnerf_ns.check.model import examine_model
from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import Checkpoint, find_checkpoint
from iwnerf_ns.files import sha256_of
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.keyring import load_keys
from iwnerf_ns.report.findings import Findings, Report
from iwnerf_ns.report.write import claim_folder, write_report

Location = str | os.PathLike[str]


def examine(suspect: Path, keys: list[Key], radiance: bool | None = None) -> Findings:
    inquiry = Inquiry(keys)
    if checkpoint := find_checkpoint(suspect):
        examine_model(Checkpoint.read(checkpoint), inquiry, radiance)
        return inquiry.conclude(checkpoint.name, sha256_of(checkpoint))

    from iwnerf_ns.check.footage import read_footage

    footage, files = read_footage(suspect)
    if radiance is False:
        raise InputError(f"{suspect} holds pictures, which only the radiance test can check")
    records = [record for key in keys if key.data.radiance and (record := inquiry.record(key))]
    if not any(map(inquiry.is_whole, records)):
        missing = InputError("pictures are checked against a release's record, and no key has one with a radiance mark")
        raise next(iter(inquiry.damage), missing)

    from iwnerf_ns.check.colors import examine_pictures

    examine_pictures(footage, inquiry)
    return inquiry.conclude(suspect.resolve().name, sha256_of(*files))


def extract(
    suspect: Location, key: Location | None = None, output_dir: Location | None = None, *, radiance: bool | None = None
) -> Report:
    """Check whether `suspect` derives from a key, as `ns-iw-extract` does.

    Args:
        suspect: A run or release folder, its config.yml, a checkpoint, an image, a folder of images, or a video.
        key: A key file or a folder of them. By default, the keyring.
        output_dir: Where to write report.json, report.html and the watermark. By default nothing is written.
        radiance: Whether to test a model's renders too. By default, only if its weights prove nothing.

    Raises:
        InputError: A file is missing, damaged, foreign or too large.
    """
    if output_dir is not None:
        claim_folder(Path(output_dir))
    findings = examine(Path(suspect), load_keys(None if key is None else Path(key)), radiance)
    if output_dir is not None:
        write_report(findings, Path(output_dir))
    return findings.report
