"""The folder in which keys live unless the user names another place."""

import os
import re
from pathlib import Path

import platformdirs

from iwnerf_ns.errors import InputError
from iwnerf_ns.marks.key import SUFFIX, Key
from iwnerf_ns.text import warn

VARIABLE = "IWNERF_KEYRING"


def keyring_folder() -> Path:
    return Path(os.environ.get(VARIABLE) or platformdirs.user_data_path("iw-nerf", appauthor=False) / "keys")


def new_key_path(key: Key, folder: Path | None = None) -> Path:
    """By default, in the keyring."""
    folder = folder or keyring_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    words = re.findall(r"[A-Za-z0-9]+", f"{key.data.scene} {key.data.label}")
    return folder / f"{'-'.join(words)[:60] or 'key'}.{key.id}{SUFFIX}"


def keys_so_far() -> list[Key]:
    """The keyring's, which has none before a studio's first scene."""
    return load_keys() if any(keyring_folder().glob(f"*{SUFFIX}")) else []


def load_keys(source: Path | None = None) -> list[Key]:
    """Those of `read_keys` that could be read."""
    return read_keys(source)[0]


def read_keys(source: Path | None = None) -> tuple[list[Key], list[InputError]]:
    """The key in a file, or every key in a folder (by default the keyring), oldest first; and why any others failed.

    One damaged file in a folder is named and passed over, so that it does not lock the owner out of the rest.
    """
    source = source or keyring_folder()
    if source != keyring_folder() and not source.is_dir():
        return [Key.load(source)], []
    keys, damaged = {}, []
    for path in sorted(source.glob(f"[!.]*{SUFFIX}")):
        try:
            key = Key.load(path)
            keys[key.data.secret] = key
        except InputError as error:
            damaged.append(error)
    if not keys:
        raise damaged[0] if damaged else InputError(f"there is no key in {source}; name one with --key")
    for problem in damaged:
        warn(f"skipped a key: {problem}")
    return sorted(keys.values(), key=lambda key: key.data.created), damaged
