"""Finding the files that a listing names."""

import functools
import os
import unicodedata
from pathlib import Path

from iwnerf_ns.capture import pictures
from iwnerf_ns.errors import InputError


class FileFinder:
    """Finds a listed file whatever its slashes, case, missing suffix or downscaled folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._names = functools.cache(self._list)

    @staticmethod
    def _fold(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    def _list(self, folder: Path) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in os.listdir(folder) if folder.is_dir() else []:
            names.setdefault(self._fold(name), []).append(name)
        return names

    def _child(self, folder: Path, name: str) -> Path | None:
        if (folder / name).exists():
            return folder / name
        matches = self._names(folder).get(self._fold(name), [])
        if len(matches) > 1:
            raise InputError(f"{folder / name} could be {matches[0]} or {matches[1]}; rename one")
        return folder / matches[0] if matches else None

    def find(self, listed: str) -> Path | None:
        path = Path(listed.replace("\\", "/"))
        parent = self.root
        for part in path.parent.parts[:-1]:
            parent = self._child(parent, part) or parent / part
        for scale in ("", "_2", "_4", "_8"):
            folder = self._child(parent, path.parent.name + scale) if path.parent.name else parent / path.parent
            for suffix in ("", *pictures.SUFFIXES) if folder else ():
                if folder and (found := self._child(folder, path.name + suffix)) and found.is_file():
                    return found.absolute()
        return None
