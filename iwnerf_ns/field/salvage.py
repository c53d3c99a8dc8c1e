"""A suspect's checkpoint. All of it is the thief's to edit, so whatever can be read is kept, whatever else is wrong."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from iwnerf_ns.errors import reading
from iwnerf_ns.field.architecture import Architecture, Space
from iwnerf_ns.field.archive import Archive, StoredTensor
from iwnerf_ns.field.checkpoint import Checkpoint, Header, StoredCamera, Tensors, without_prefixes

MAX_DEPTH = 8
"""Of dictionaries inside dictionaries."""
MAX_ENTRIES = 100_000
MAX_SAMPLES, MAX_PROPOSAL_SAMPLES = 64, 256
"""A suspect is rendered with no more than these, whatever its header asks for."""
MAX_PRODUCTS_PER_RAY = 60_000_000
"""Multiplications in the MLP: four times as many as the largest preset has."""


def salvage(path: Path) -> tuple[Checkpoint, int]:
    """The checkpoint, and how many of its tensors could not be read. Values that are not finite become 0."""
    with reading(path, "checkpoint"), path.open("rb") as file:
        archive = Archive(file, checksums=False)
        tensors: Tensors = {}
        unreadable, header = 0, None
        for place, name, value in _entries(archive.content):
            if isinstance(value, StoredTensor) and "optimizers" not in place:
                try:
                    values = np.nan_to_num(archive.array(value), copy=False, posinf=0, neginf=0)
                except (ValueError, TypeError, KeyError, OverflowError):
                    unreadable += 1
                    continue
                usual = without_prefixes(name)
                usual = usual[max(usual.find("scene."), 0) :]
                tensors[f"{len(tensors)}/{usual}" if usual in tensors else usual] = values
            elif name == "iwnerf" and isinstance(value, str):
                header = header or _header(value)
        if not tensors:
            raise ValueError("it holds no tensors that can be read, within the limit of 4 GB")
    return Checkpoint(0, tensors, header, None, str(path)), unreadable


def _entries(content: Any) -> Iterator[tuple[tuple[str, ...], str, Any]]:
    """Each value in nested dictionaries and lists, with the names above it and its own. The shallowest come first."""
    queue: list[tuple[tuple[str, ...], Any]] = [((), content)]
    seen = set()
    for place, container in queue:
        if len(place) >= MAX_DEPTH or id(container) in seen or not isinstance(container, dict | list | tuple):
            continue
        seen.add(id(container))
        for name, value in container.items() if isinstance(container, dict) else enumerate(container):
            if len(queue) > MAX_ENTRIES:
                raise ValueError(f"it has more than {MAX_ENTRIES:,} entries, which is the limit")
            name = name if isinstance(name, str) else str(len(queue))
            queue.append(((*place, name), value))
            yield place, name, value


def _header(text: str) -> Header | None:
    """Its architecture and space, with those of its training cameras that are valid."""
    try:
        written = msgspec.json.decode(text, type=dict)
        shape = written["architecture"]
        limits = {"samples": MAX_SAMPLES, "proposal_samples": MAX_PROPOSAL_SAMPLES}
        architecture = msgspec.convert(
            shape | {name: min(shape[name], most) for name, most in limits.items()}, Architecture
        )
        header = Header("", architecture, msgspec.convert(written["space"], Space), [], [])
    except (msgspec.MsgspecError, KeyError, TypeError, RecursionError):
        return None
    try:
        return replace(header, train=msgspec.convert(written.get("train"), list[StoredCamera]))
    except msgspec.ValidationError:
        return header


def is_too_costly(saved: Checkpoint) -> bool:
    """Whether rendering it would take minutes."""
    architecture = saved.header.architecture
    per_sample = {"skip", "density", *architecture.carrier.layer_names[: architecture.carrier.density_depth]}
    products = (matrix.size * (architecture.samples if name in per_sample else 1) for name, matrix in saved.mlp.items())
    return sum(products) > MAX_PRODUCTS_PER_RAY
