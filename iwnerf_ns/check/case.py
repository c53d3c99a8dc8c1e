"""What a check is run with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from iwnerf_ns.check.evidence import Untested
from iwnerf_ns.errors import InputError
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import Record, Records, find_records
from iwnerf_ns.text import warn

NO_RECORD = "A key has no record beside it, so its colours were not tested. ns-iw-keys --verify names it."
DAMAGED_RECORD = (
    "One of the owner's records is missing or could not be read, so the colours were not tested against it. "
    "ns-iw-keys --verify names it."
)
DAMAGED_COPY = "A licensee's entry could not be read, so their pattern was not tried. ns-iw-keys --verify names it."


@dataclass(frozen=True)
class Case:
    keys: list[Key]
    radiance: bool | None = None
    """Whether to test a model's colours. By default, unless its weights and an exact match have settled everything."""
    labels: tuple[str, ...] = ()
    """To try besides those in the keyring."""
    progress: Callable[[str], None] = lambda _: None
    """Told what is being looked at."""

    @cached_property
    def _records(self) -> dict[str, Records]:
        return find_records(self.keys)

    def records(self, key: Key) -> list[Record]:
        return self._records[key.id].readable

    def first_record(self, key: Key) -> Record | None:
        """The one whose fingerprint was the first to be published, or else the earliest."""
        return min(self.records(key), key=lambda record: (not record.released, record.released), default=None)

    def color_records(self, keys: list[Key]) -> list[Record]:
        return [record for key in keys for record in self.records(key) if record.has_colors]

    def problems(self, keys: list[Key]) -> list[tuple[InputError, str]]:
        """What keeps these keys' colours from being tested in full: for the owner, and for the report."""
        problems = []
        for key in keys:
            found = self._records[key.id]
            if key.data.colors != "none" and not (found.readable or found.unreadable):
                problems.append((InputError(f"no record lies beside {key.path or key.id}"), NO_RECORD))
            problems += [(problem, DAMAGED_RECORD) for problem in found.unreadable]
            problems += [(problem, DAMAGED_COPY) for record in found.readable for problem in record.copies.unreadable]
        return problems


def keyring_gap(problem: InputError, note: str = DAMAGED_RECORD) -> Untested:
    """Tells the owner which file it is, and the report only that there is one."""
    warn(f"not tested: {problem}")
    return Untested(None, note, is_gap=True)
