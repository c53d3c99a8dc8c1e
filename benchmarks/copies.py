"""Copies for further licensees: what one costs, and who is named when there are many."""

import json
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import iwnerf_ns
from iwnerf_ns.attacks import ATTACKS
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import Record, find_records

from bench import SCENES, Bench

COLLUDERS = 8
POOLINGS = ("mean", "median", "patchwork")


def record_of(key_file: Path) -> Record:
    key = Key.load(key_file)
    return find_records([key])[key.id].readable[0]


def with_licensees(key: Path, count: int, folder: Path) -> Path:
    """A keyring with entries for this many licensees. A check never reads a copy, so the bystanders need none."""
    record = record_of(key)
    folder.mkdir()
    for path in (key, record.path):
        shutil.copy(path, folder)
    real = [copy for copy in record.copies.readable if copy.label.startswith("Client")][:count]
    bystanders = [replace(real[0], label=f"Bystander {n}", tuned_sha256=str(n)) for n in range(count - len(real))]
    for copy in (*real, *bystanders):
        copy.save(folder / record.copies_folder.name)
    return folder


def further_copies(bench: Bench, scene: str, count: int) -> list[Path]:
    source, folders = bench.release(scene), []
    for number in range(count):
        folders.append(bench.work / "releases" / f"{bench.method}-{scene}-client-{number}")
        flags = ["--key", bench.key(scene), "--label", f"Client {number}", "--output-dir", folders[-1]]
        bench.once(f"copy-{scene}-{number}", partial(bench.run, "ns-iw-release", source, *flags))
    return folders


def _collusion(bench: Bench, scene: str, attacks: tuple[tuple[str, str], ...]) -> dict:
    first, *others = further_copies(bench, scene, COLLUDERS)
    model, results = Model.open(first), {}
    with tempfile.TemporaryDirectory() as scratch:
        keys = with_licensees(bench.key(scene), 100, Path(scratch, "keys"))
        for name, method in attacks:
            (folder := Path(scratch, f"{name}-{method}")).mkdir()
            views = {"views": 12} if name == "collude-renders" else {}
            suspect = ATTACKS[name](others=tuple(others), method=method, **views).run(model, folder).write(folder)
            named = iwnerf_ns.extract(suspect, keys).licensees
            results[f"{name} {method}"] = {
                "colluders_named": sum(each.label.startswith("Client") for each in named),
                "others_named": sum(not each.label.startswith("Client") for each in named),
                "smallest_z": min((each.z for each in named), default=None),
            }
    return results


def _many_licensees(bench: Bench, scene: str) -> dict:
    (copy,) = further_copies(bench, scene, 1)
    with tempfile.TemporaryDirectory() as scratch:
        leak, results = ATTACKS["screenshot"]().run(Model.open(copy), Path(scratch)).path, {}
        for count in (1, 1000):
            keys = with_licensees(bench.key(scene), count, Path(scratch, str(count)))
            timing = bench.run("ns-iw-extract", leak, "--key", keys, "--output-dir", keys / "report")
            named = [each["label"] for each in json.loads((keys / "report/report.json").read_text())["licensees"]]
            entries = sum(path.stat().st_size for path in keys.glob("*.iwcopies/*"))
            results[count] = timing | {"named": named, "entries_bytes": entries}
    return results


def licensees(bench: Bench, names: tuple[str, ...] = SCENES) -> None:
    for scene in names:
        bench.once(f"collusion-{scene}", partial(_collusion, bench, scene, (("collude-grids", "mean"),)))
        bench.once(f"licensees-{scene}", partial(_many_licensees, bench, scene))


def other_collusions(bench: Bench, names: tuple[str, ...] = ("chair",)) -> None:
    attacks = [(name, method) for name in ("collude-grids", "collude-renders") for method in POOLINGS][1:]
    for scene in names:
        bench.once(f"other-collusions-{scene}", partial(_collusion, bench, scene, tuple(attacks)))
