"""What a release tells its owner."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Receipt:
    """What to keep and publish after a release. None of it is secret."""

    label: str
    released: str
    fingerprint: str
    checkpoint_sha256: str
    """Of the model's file, or the splat's."""
    record: Path
    warnings: tuple[str, ...] = ()
