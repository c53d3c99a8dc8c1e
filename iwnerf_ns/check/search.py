"""Every picture is searched for every scene, and each scene keeps its own shortlist. Only those are tested."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2

from iwnerf_ns.check.case import DAMAGED_RECORD, Case, keyring_gap
from iwnerf_ns.check.colors import STAGES, Candidate, color_evidence, possible_sets, read_views, tries
from iwnerf_ns.check.evidence import Evidence, Tested, Untested
from iwnerf_ns.check.readers import open_record
from iwnerf_ns.errors import InputError
from iwnerf_ns.locate.search import LIKELY_AGREEING, Index
from iwnerf_ns.locate.sightings import Picture, Sighting, sightings
from iwnerf_ns.marks.record import Record

MAX_WORKERS = 4
"""Each holds a picture and its SIFT pyramid."""
SHORTLIST = 2 * STAGES[-1]
"""Some will turn out to be chance."""
PASSED_OVER = "it seems to show one of the scenes, but better-located views were tested instead; check it alone"
NOT_LOCATED = "it seems to show one of the scenes, but no camera was found for it"


class Shortlist:
    """One scene's best sightings. Nothing but that scene's landmarks and the pictures bears on it."""

    def __init__(self, record: Record, index: Index) -> None:
        self.record, self.index = record, index
        self.likely_files: set[str] = set()
        self._ranked: list[tuple[float, Candidate]] = []
        self._in_file: list[Sighting] = []

    def offer(self, found: list[Sighting]) -> list[Sighting]:
        """Returns those that it keeps, for now."""
        self._in_file = sorted(self._in_file + found, key=lambda each: -each.score)[:SHORTLIST]
        return [sighting for sighting in found if sighting in self._in_file]

    def close_file(self, file: str) -> None:
        """A file's further sightings count for less, so that one long video does not crowd out all else."""
        if any(sighting.score >= LIKELY_AGREEING for sighting in self._in_file):
            self.likely_files.add(file)
        ranked = [(each.score / rank, Candidate(file, each)) for rank, each in enumerate(self._in_file, 1)]
        self._ranked, self._in_file = sorted(self._ranked + ranked, key=lambda pair: -pair[0])[:SHORTLIST], []

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for _, candidate in self._ranked]


class Search:
    """Pictures are searched on worker threads while the next are read. Their sightings are ranked in reading order."""

    def __init__(self, case: Case) -> None:
        self._case, self._shortlists = case, []
        self.pictures = 0
        """How many have been searched."""
        self._workers = min(cv2.getNumberOfCPUs(), MAX_WORKERS)
        self._pool = ThreadPoolExecutor(self._workers)
        self._pending: deque[Future[list[list[Sighting]]] | str] = deque()
        """Searches under way, with a file's name after its last."""
        self._scratch = tempfile.TemporaryDirectory(prefix="iw-nerf-")
        """Holds the shortlists' pictures, which in memory would grow with the keyring."""
        self.problems = case.problems(case.keys)
        for record in case.color_records(case.keys):
            try:
                self._shortlists.append(Shortlist(record, Index(open_record(record).landmarks())))
            except InputError as error:
                self.problems.append((error, DAMAGED_RECORD))

    @property
    def is_possible(self) -> bool:
        return bool(self._shortlists)

    def look_at(self, file: str, pictures: Iterable[Picture]) -> int:
        """Returns how many there were. If one cannot be read, those before it still count."""
        before = self.pictures
        try:
            for picture in pictures:
                self._case.progress(f"{file} {picture.caption}")
                self._pending.append(self._pool.submit(self._search, picture))
                self._rank(leaving=2 * self._workers)
                self.pictures += 1
        finally:
            self._pending.append(file)
        return self.pictures - before

    def _search(self, picture: Picture) -> list[list[Sighting]]:
        return [sightings(picture, shortlist.index) for shortlist in self._shortlists]

    def _rank(self, leaving: int) -> None:
        while len(self._pending) > leaving:
            earliest = self._pending.popleft()
            if isinstance(earliest, str):
                for shortlist in self._shortlists:
                    shortlist.close_file(earliest)
                continue
            offers = zip(self._shortlists, earliest.result(), strict=True)
            if kept := [sighting for shortlist, found in offers for sighting in shortlist.offer(found)]:
                kept[0].picture.move_to_disk(Path(self._scratch.name))

    def test(self) -> Iterator[Evidence]:
        self._rank(leaving=0)
        self._pool.shutdown()
        yield from (keyring_gap(*problem) for problem in self.problems)
        with self._scratch:
            while self._shortlists:
                shortlist = self._shortlists.pop(0)
                try:
                    yield from self._test(shortlist) if shortlist.candidates else ()
                except InputError as error:
                    yield keyring_gap(error)

    def _test(self, shortlist: Shortlist) -> Iterator[Evidence]:
        reader, attempted = open_record(shortlist.record, self._case.labels), set()

        def announced() -> Iterator[Candidate]:
            for candidate in shortlist.candidates:
                self._case.progress(f"testing {candidate.file}")
                attempted.add(candidate.file)
                yield candidate

        yield tries(reader, possible_sets(len(shortlist.candidates)))
        evidence = color_evidence(reader, read_views(reader, shortlist.index, announced()))
        yield from evidence
        tested = {each.file for each in evidence if isinstance(each, Tested)}
        for file in sorted(shortlist.likely_files - tested):
            yield Untested(file, NOT_LOCATED if file in attempted else PASSED_OVER)
