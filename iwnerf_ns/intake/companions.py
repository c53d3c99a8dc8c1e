"""The files that another one names, such as a mesh's texture. Only those in the same download are ever found."""

import functools
import posixpath
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from iwnerf_ns.capture.pictures import SUFFIXES, is_picture

NEEDED_SUFFIXES = (".mtl", ".bin", *SUFFIXES)
"""Materials, buffers and textures."""
Listing = dict[str, Path]
"""By their paths within one folder or archive."""


class Companions:
    def __init__(self, name: str, listing: Callable[[], Listing], is_outside_download: bool = False) -> None:
        """`name` is the path in `listing` of the file that names the others."""
        self._folder, self._listing = posixpath.dirname(name), listing
        self.is_outside_download = is_outside_download
        self.found: Listing = {}

    def named(self, name: str) -> Path | None:
        """The file of exactly this name in the same folder."""
        return self._listing().get(posixpath.join(self._folder, name))

    def find(self, written: str) -> Path:
        """Tools write Windows paths, absolute paths, URL escapes and other cases; each is tried beside the file too."""
        listing = self._listing()
        relative = written.strip().strip('"').replace("\\", "/")
        for each in (relative, unquote(relative), posixpath.basename(relative)):
            path = posixpath.normpath(posixpath.join(self._folder, each))
            in_any_case = (name for name in listing if name.casefold() == path.casefold())
            name = path if path in listing else next(in_any_case, None)
            if name and self._may_be_named(listing[name]):
                self.found[name] = listing[name]
                return listing[name]
        raise ValueError(f"{posixpath.basename(relative)}, which it needs, is missing")

    def _may_be_named(self, path: Path) -> bool:
        """Outside a download, a suspect that named one of the user's other files would get its hash into the report."""
        return not self.is_outside_download or path.suffix.lower() in NEEDED_SUFFIXES or is_picture(path)

    @classmethod
    def beside(cls, path: Path) -> "Companions":
        """For a file that was named alone: the files in its folder, and in the folders directly in that."""

        @functools.cache
        def listing() -> Listing:
            near = [*path.parent.glob("*"), *path.parent.glob("*/*")]
            plain = (each for each in near if not each.is_symlink() and each.is_file())
            kept = (each for each in plain if each.parent == path.parent or not each.parent.is_symlink())
            return {each.relative_to(path.parent).as_posix(): each for each in kept}

        return cls(path.name, listing, is_outside_download=True)
