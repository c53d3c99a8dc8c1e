"""A master's copies: one small file for each, in a folder beside its record."""

import hashlib
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from iwnerf_ns.errors import InputError, reading
from iwnerf_ns.files import atomic_write
from iwnerf_ns.marks.key import MAX_LABEL, Label
from iwnerf_ns.text import is_showable

FORMAT = 2
FOLDER_SUFFIX = ".iwcopies"


@dataclass(frozen=True)
class Copy:
    label: Label
    stamped: Label
    released: Label | None
    """None while it is only the model in the run's folder."""
    checkpoint_sha256: Label
    tuned_sha256: Label
    """Of the weights that stamping changed, which is the hash grid if there is one."""
    z: float
    log10_p: float
    amplitude: float
    """These three are its pattern as it was read back."""
    format: int = FORMAT

    @property
    def file_name(self) -> str:
        """It covers what a proof depends on, and so shows damage."""
        return hashlib.sha256(f"{self.tuned_sha256}{self.label}".encode()).hexdigest()[:24] + ".json"

    def save(self, folder: Path) -> None:
        with atomic_write(folder / self.file_name, mode=0o600) as file:
            file.write(msgspec.json.format(msgspec.json.encode(self)))


READERS = {FORMAT: Copy}


@dataclass
class Copies:
    readable: list[Copy] = field(default_factory=list)
    """Earliest first."""
    unreadable: list[InputError] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "Copies":
        """The earliest first. An entry that cannot be read does not stop the others."""
        copies = cls()
        for path in sorted(folder.glob("[!.]*.json")):
            try:
                copies.readable.append(_read_copy(path))
            except InputError as error:
                copies.unreadable.append(error)
        copies.readable.sort(key=lambda copy: copy.stamped)
        return copies


def _read_copy(path: Path) -> Copy:
    with reading(path, "entry of a copy"):
        written = msgspec.json.decode(path.read_text("utf-8-sig"))
        if written["format"] not in READERS:
            raise InputError(f"{path} has format {written['format']}; upgrade iw-nerf to open it")
        copy = msgspec.convert(written, READERS[written["format"]])
        if not path.name.startswith(Path(copy.file_name).stem):
            raise ValueError("its label or its hash has changed")
    return copy


def checked_label(label: str) -> str:
    """In NFC, as patterns are derived from it."""
    label = unicodedata.normalize("NFC", label)
    if len(label) > MAX_LABEL or not all(map(is_showable, label)):
        raise InputError(f"--label takes up to {MAX_LABEL} characters, and no control characters or line breaks")
    return label


def refuse_lookalike(label: str, earlier: list[str]) -> None:
    """Two spellings of one name would be two licensees."""

    def letters(text: str) -> str:
        folded = unicodedata.normalize("NFKC", text).casefold()
        return "".join(char for char in folded if not char.isspace() and unicodedata.category(char) != "Cf")

    for other in earlier:
        if other != label and letters(other) == letters(label):
            raise InputError(
                f'the label "{label}" differs from the earlier "{other}" only in case or spacing; '
                "write it as before, or choose another"
            )
