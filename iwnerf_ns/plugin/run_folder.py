"""One run to a folder: none is ever started on top of another, finished or not."""

from pathlib import Path
from typing import Any

from iwnerf_ns.errors import InputError
from iwnerf_ns.field.checkpoint import MODELS_FOLDER, saved_steps
from iwnerf_ns.files import claim

LOCK = ".training"
_held: dict[Path, Any] = {}
"""Here rather than in the configuration, which is pickled for each worker."""


def take(folder: Path, resumed: Path | None) -> None:
    """Keep other processes out of `folder` until `leave`. It may hold no model but the one that is resumed."""
    folder.mkdir(parents=True, exist_ok=True)
    if folder.resolve() not in _held:
        _held[folder.resolve()] = claim(folder / LOCK, folder)
    present = saved_steps(folder / MODELS_FOLDER)
    if present and not (resumed and resumed.samefile(present[0])):
        leave(folder)
        raise InputError(f"{folder} already holds a model; resume it with --load-dir, or name a new run")


def leave(folder: Path) -> None:
    if lock := _held.pop(folder.resolve(), None):
        lock.release()
