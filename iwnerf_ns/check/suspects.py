"""What kind of suspect a file is, by its content, and the evidence that each kind yields."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from iwnerf_ns.capture.pictures import SUFFIXES, VIDEO_SUFFIXES, is_picture
from iwnerf_ns.check.case import Case
from iwnerf_ns.check.evidence import Evidence, Untested
from iwnerf_ns.check.models import model_evidence
from iwnerf_ns.errors import InputError
from iwnerf_ns.field import checkpoint
from iwnerf_ns.field.archive import is_checkpoint
from iwnerf_ns.intake.walk import File
from iwnerf_ns.report.findings import Examined

if TYPE_CHECKING:
    from iwnerf_ns.check.search import Search

TELLING_SUFFIXES = (*SUFFIXES, *VIDEO_SUFFIXES, *checkpoint.SUFFIXES, ".zip", ".7z", ".tar", ".gz")
"""A file with one of these and no content to match is damaged, rather than something else."""
OTHER = "it is not a model, a picture or a video"


def is_model(file: File) -> bool:
    return bool(file.path and is_checkpoint(file.path, file.head))


def _kind(file: File) -> str:
    if file.path is None:
        return "archive" if file.is_archive else "other"
    if is_model(file):
        return "model"
    if _is_text(file.head):
        return "other"
    if is_picture(file.path):
        return "picture"
    from iwnerf_ns.capture.videos import is_video  # The weight check does not wait for FFmpeg.

    return "video" if is_video(file.path) else "other"


def _is_text(head: bytes) -> bool:
    return head.isascii() and head.translate(None, b"\t\r\n").decode().isprintable()


class Examination:
    """Takes a download's files one at a time. Models are tested at once, and pictures once all have been searched."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._has_pictures = False
        self.files: list[Examined] = []
        self.evidence: list[Evidence] = []

    @cached_property
    def search(self) -> "Search":
        from iwnerf_ns.check.search import Search  # The weight check does not wait for OpenCV.

        return Search(self._case)

    @property
    def lacks_records(self) -> bool:
        """Whether there were pictures, and nothing to search them for."""
        return self._has_pictures and not self.search.is_possible

    @property
    def pictures_searched(self) -> int:
        return self.search.pictures if self._has_pictures else 0

    def add(self, file: File) -> None:
        self._case.progress(file.name)
        kind, note = _kind(file), ""
        try:
            note = self._examine(file, kind)
        except InputError as error:
            # A report holds no path of this machine.
            self.evidence.append(Untested(file.name, str(error).replace(str(InputError(str(file.path))), "it"), True))
        self.files.append(Examined(file.name, file.size, file.sha256, kind, False, note))

    def _examine(self, file: File, kind: str) -> str:
        """Returns what to say of the file if it comes to nothing more."""
        if file.problem:
            raise InputError(file.problem)
        if kind == "archive":
            return ""
        assert file.path
        if kind == "model":
            self.evidence.extend(model_evidence(file.path, file.name, self._case))
            return ""
        if kind in ("picture", "video"):
            return self._search_in(file.path, file.name, kind)
        name = PurePosixPath(file.name)
        # A Mac leaves a file of metadata, named ._NAME, beside each one.
        if name.suffix.lower() in TELLING_SUFFIXES and not name.name.startswith("._"):
            raise InputError(f"it is not a readable {name.suffix} file")
        return OTHER

    def _search_in(self, path: Path, name: str, kind: str) -> str:
        from iwnerf_ns.check.pictures import frames_of, pages_of

        if self._case.radiance is False:
            raise InputError("it holds pictures, which only the colour test can check")
        self._has_pictures = True
        if not self.search.is_possible:
            raise InputError(
                "it was not tested: pictures are checked against a record, and no key has one with colours"
            )
        count = self.search.look_at(name, frames_of(path) if kind == "video" else pages_of(path))
        return "none of the scenes was found in it" + f", in {count:,} frames from start to end" * (count > 1)

    def finish(self) -> Iterator[Evidence]:
        yield from self.evidence
        if self._has_pictures:
            yield from self.search.test()
