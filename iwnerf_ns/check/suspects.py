"""What kind of suspect a file is, by its content, and the evidence that each kind yields."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from iwnerf_ns.capture.pictures import SUFFIXES, VIDEO_SUFFIXES, is_picture
from iwnerf_ns.check.case import Case
from iwnerf_ns.check.evidence import Evidence, Tested, Untested
from iwnerf_ns.check.models import model_evidence
from iwnerf_ns.errors import InputError
from iwnerf_ns.field import checkpoint
from iwnerf_ns.field.archive import is_checkpoint
from iwnerf_ns.files import sha256_of
from iwnerf_ns.intake.walk import File
from iwnerf_ns.points.formats import kinds
from iwnerf_ns.report.findings import Examined
from iwnerf_ns.text import showable

if TYPE_CHECKING:
    from iwnerf_ns.check.search import Search

TELLING_SUFFIXES = (*SUFFIXES, *VIDEO_SUFFIXES, *checkpoint.SUFFIXES, *kinds.SUFFIXES, ".zip", ".7z", ".tar", ".gz")
"""A file with one of these and no content to match is damaged, rather than something else."""
OTHER = "it is not a model, a 3D file, a picture or a video"


def is_model(file: File) -> bool:
    return bool(file.path and is_checkpoint(file.path, file.head))


def is_one_thing(file: File) -> bool:
    """Checkpoints and some splats are archives, whose members mean nothing alone."""
    return is_model(file) or bool(file.path and kinds.format_of(file.path) in ("spz", "sog"))


def _kind(file: File, format_3d: kinds.Format | None) -> str:
    if file.path is None:
        return "archive" if file.is_archive else "other"
    if is_model(file):
        return "model"
    if format_3d:
        return "3D file"
    if _is_text(file.head):
        return "other"
    if _is_sog_picture(file):
        return "part"
    if is_picture(file.path):
        return "picture"
    from iwnerf_ns.capture.videos import is_video  # The weight check does not wait for FFmpeg.

    return "video" if is_video(file.path) else "other"


def _is_sog_picture(file: File) -> bool:
    """Its pixels are numbers, which are tested with the splat that they belong to."""
    if not (file.name.endswith(".webp") and file.companions and not file.companions.is_outside_download):
        return False
    listing = file.companions.named(kinds.SOG_LISTING)
    if not (listing and kinds.format_of(listing) == "sog-folder"):
        return False
    with listing.open("rb") as text:
        return f'"{PurePosixPath(file.name).name}"'.encode() in text.read(kinds.HEAD_BYTES)


def _is_text(head: bytes) -> bool:
    return head.isascii() and head.translate(None, b"\t\r\n").decode().isprintable()


class Examination:
    """Takes a download's files one at a time. Models are tested at once, and pictures once all have been searched."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._has_pictures = False
        self.read_3d_files = False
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
        format_3d = kinds.format_of(file.path, file.name) if file.path else None
        kind, note = _kind(file, format_3d), ""
        try:
            note = self._examine(file, kind, format_3d)
        except InputError as error:
            # A report holds no path of this machine.
            self.evidence.append(Untested(file.name, str(error).replace(str(InputError(str(file.path))), "it"), True))
        self.files.append(Examined(file.name, file.size, file.sha256, kind, False, note))

    def _examine(self, file: File, kind: str, format_3d: kinds.Format | None) -> str:
        """Returns what to say of the file if it comes to nothing more."""
        if file.problem:
            raise InputError(file.problem)
        if kind == "archive":
            return ""
        assert file.path
        if kind == "model":
            self.evidence.extend(model_evidence(file.path, file.name, self._case))
            return ""
        if kind == "part":
            return "it is part of a SOG splat"
        if format_3d:
            self._test_points(file, format_3d)
            return ""
        if kind in ("picture", "video"):
            return self._search_in(file.path, file.name, kind)
        name = PurePosixPath(file.name)
        # A Mac leaves a file of metadata, named ._NAME, beside each one.
        if name.suffix.lower() in TELLING_SUFFIXES and not name.name.startswith("._"):
            raise InputError(f"it is not a readable {name.suffix} file")
        if name.suffix.lower() in kinds.UNREAD_SUFFIXES and not name.name.startswith("._"):
            raise InputError(f"iw-nerf does not read {name.suffix} files; convert it to PLY or GLB")
        return OTHER

    def _test_points(self, file: File, kind: kinds.Format) -> None:
        from iwnerf_ns.check.points import points_evidence  # It loads numba.
        from iwnerf_ns.points.formats.files import read_points

        if self._case.radiance is False:
            raise InputError("it is a 3D file, which only the colour test can check")
        assert file.path and file.companions
        cloud = read_points(file.path, kind, file.companions)
        self.read_3d_files = True
        if file.companions.is_outside_download:
            for name, path in file.companions.found.items():
                self.files.append(Examined(showable(name), path.stat().st_size, sha256_of(path), "part", False, ""))
        evidence = list(points_evidence(cloud, file.name, self._case))
        self.evidence += evidence
        if any(isinstance(each, Tested) for each in evidence):
            self.evidence += [Tested(showable(name), f"part of {file.name}") for name in file.companions.found]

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
