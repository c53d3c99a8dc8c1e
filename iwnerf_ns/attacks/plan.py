"""Suite files: a list of attacks, in which a list of values is a sweep and a list of attacks is a chain."""

import itertools
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import msgspec
import yaml

from iwnerf_ns.attacks import ATTACKS
from iwnerf_ns.attacks.base import Attack, Count, Leak
from iwnerf_ns.attacks.stolen import Stolen
from iwnerf_ns.errors import InputError, reading

QUICK = Path(__file__).with_name("quick.yml")
QUICK_3D = Path(__file__).with_name("quick-3d.yml")
MAX_CHAINS = 2000
MAX_BYTES = 2**20
LISTS = ("shift", "others")
"""Options whose one value is a list."""
Step = str | dict[str, dict[str, Any] | None]


@dataclass(frozen=True)
class Chain:
    name: str
    steps: tuple[tuple[str, Attack], ...]

    def run(self, stolen: Stolen, folder: Path) -> Stolen | Leak:
        result: Stolen | Leak = stolen
        for name, attack in self.steps:
            if isinstance(result, Leak):
                raise InputError(f"in {self.name}, {name} follows an attack that gives pictures, not a model")
            result = attack.run(result, folder)
        return result


class _File(msgspec.Struct, forbid_unknown_fields=True):
    attacks: list[Step | list[Step]]
    views: Count = 4


@dataclass(frozen=True)
class Plan:
    chains: list[Chain]
    views: int
    """How many test views score the damage."""

    @classmethod
    def read(cls, path: Path) -> "Plan":
        with reading(path, "attack suite"):
            return cls.parse(read_yaml(path))

    @classmethod
    def parse(cls, content: Any) -> "Plan":
        file = msgspec.convert(content, _File)
        chains = []
        for entry in file.attacks:
            variants = [_variants(step) for step in (entry if isinstance(entry, list) else [entry])]
            for choice in itertools.islice(itertools.product(*variants), MAX_CHAINS + 1):
                chains.append(Chain(" > ".join(name for name, _ in choice), choice))
            if len(chains) > MAX_CHAINS:
                raise ValueError(f"it has more than {MAX_CHAINS} attacks, which is the limit")
        return cls(chains, file.views)


def read_yaml(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 20} MB, which is the limit")
    return yaml.safe_load(path.read_bytes())


def _variants(step: Step) -> list[tuple[str, Attack]]:
    if isinstance(step, dict) and len(step) != 1:
        raise ValueError(f"{list(step)} must be one attack; indent its options, or write a chain as a list")
    name, given = (step, None) if isinstance(step, str) else next(iter(step.items()))
    if name not in ATTACKS:
        raise ValueError(f"there is no attack {name!r}")
    options = {option.replace("-", "_"): value for option, value in (given or {}).items()}
    if unknown := options.keys() - {field.name for field in fields(ATTACKS[name])}:
        raise ValueError(f"{name} has no option {unknown.pop()!r}")
    sweeps = [
        value if isinstance(value, list) and option not in LISTS else [value] for option, value in options.items()
    ]
    variants = []
    for values in itertools.islice(itertools.product(*sweeps), MAX_CHAINS + 1):
        chosen = dict(zip(options, values, strict=True))
        label = " ".join([name, *(f"{option.replace('_', '-')}={value}" for option, value in chosen.items())])
        variants.append((label, ATTACKS[name].parse(chosen)))
    return variants
