"""What a keyring holds, and what is wrong with it. None of it is secret."""

from dataclasses import dataclass

from iwnerf_ns.marks.copies import Copy
from iwnerf_ns.marks.key import Colors, Key
from iwnerf_ns.marks.record import Records
from iwnerf_ns.text import showable


@dataclass(frozen=True)
class MasterListing:
    file: str
    format: int
    fingerprint: str
    stored: str
    released: str | None
    copies: list[Copy]


@dataclass(frozen=True)
class KeyListing:
    id: str
    label: str
    scene: str
    created: str
    file: str
    watermark: str | None
    colors: Colors
    masters: list[MasterListing]
    problems: list[str]
    """Whatever a proof would need that is missing or damaged."""

    @classmethod
    def of(cls, key: Key, records: Records) -> "KeyListing":
        """Reads each record through."""
        problems = [*records.unreadable]
        masters = []
        for record in records.readable:
            problems += [*filter(None, [record.damage()]), *record.copies.unreadable]
            dates = record.date, record.released
            file, copies = showable(str(record.path)), record.copies.readable
            masters.append(MasterListing(file, record.statement.format, record.fingerprint, *dates, copies))
        lines = [str(problem) for problem in problems]
        if key.data.colors != "none" and not (masters or problems):
            lines.append("no record lies beside it, so its colours cannot be tested: restore one, or release its run")
        data, watermark = key.data, key.weight_mark.watermark.kind if key.weight_mark else None
        file = showable(str(key.path))
        return cls(key.id, data.label, data.scene, data.created, file, watermark, data.colors, masters, lines)
