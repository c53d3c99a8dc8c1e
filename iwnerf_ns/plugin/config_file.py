"""Writing and reading config.yml."""

import os
import shlex
import subprocess
from pathlib import Path, PurePath
from typing import Any

import yaml

from iwnerf_ns.errors import reading
from iwnerf_ns.files import atomic_write

NAME = "config.yml"


class _PortableDumper(yaml.Dumper):
    """Paths as pathlib.Path, since Windows cannot make a PosixPath nor the others a WindowsPath."""

    def represent_path(self, path: PurePath) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:python/object/apply:pathlib.Path", [path.as_posix()])


class _PlainLoader(yaml.SafeLoader):
    """Objects as plain dictionaries and lists. Nothing is imported or run."""

    def construct_plain(self, _: str, node: Any) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        return self.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else None


_PortableDumper.add_multi_representer(PurePath, _PortableDumper.represent_path)
_PlainLoader.add_multi_constructor("tag:yaml.org,2002:python/", _PlainLoader.construct_plain)


def write(config: Any, folder: Path) -> None:
    with atomic_write(folder / NAME) as file:
        yaml.dump(config, file, _PortableDumper, encoding="ascii")


def read_values(folder: Path) -> dict[str, Any] | None:
    if not (path := folder / NAME).is_file():
        return None
    with reading(path, "configuration"):
        return dict(yaml.load(path.read_bytes(), _PlainLoader))


def quoted(text: object) -> str:
    """As one word of this system's shell."""
    return subprocess.list2cmdline([str(text)]) if os.name == "nt" else shlex.quote(str(text))


class _ShellWord(str):
    def __format__(self, _: str) -> str:
        return quoted(self)


class ShellPath(type(Path())):  # type: ignore[misc]
    """A path that an f-string quotes, which is how the viewer puts paths into the commands that it shows."""

    def __format__(self, _: str) -> str:
        return quoted(self)

    @property
    def name(self) -> str:
        return _ShellWord(super().name)
