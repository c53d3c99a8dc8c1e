"""Wrong keys and innocent suspects: nothing here may come out proven."""

import hashlib
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import iwnerf_ns
from iwnerf_ns.attacks.base import Model
from iwnerf_ns.attacks.footage import Images
from iwnerf_ns.attacks.plan import Plan
from iwnerf_ns.check.colors import Traced
from iwnerf_ns.check.footage import read_footage
from iwnerf_ns.check.model import check_weights
from iwnerf_ns.check.poses import Locator
from iwnerf_ns.evidence.normal_form import SuspectMLP
from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.evidence.weights import weigh
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import find_records
from iwnerf_ns.marks.secret import Secret

from bench import Bench

KEYS = 10_000
SCENES = ("chair", "trex", "fox")


def secrets(count: int, label: str) -> list[Secret]:
    return [Secret(hashlib.sha256(f"{label} {number}".encode()).digest()) for number in range(count)]


def summary(results: list) -> dict:
    z = np.array([result.z for result in results])
    return {
        "keys": len(z),
        "proven": sum(is_proven(result.log10_p) for result in results),
        "smallest_log10_p": min(result.log10_p for result in results),
        "z": {"mean": z.mean(), "deviation": z.std(), "largest": z.max()},
        "normal_fit_p": stats.kstest(z, "norm").pvalue,
    }


def wrong_keys(bench: Bench) -> None:
    """The realigned keys are shared out between a marked, an unmarked and an attacked model."""
    key, marked = Key.load(bench.key("chair")), Model.open(bench.train("chair"))
    (chain,) = Plan.parse({"attacks": [["mix", "permute", {"prune": {"rate": 0.5}}]]}).chains
    models = {"marked": marked, "unmarked": Model.open(bench.train("chair", 1, marked=False))}
    models["attacked"] = chain.run(marked, Path())

    def weights(name: str, count: int, search: bool) -> dict:
        mlp = SuspectMLP(models[name].saved.tensors, key.data.carrier)
        return summary([weigh(mlp, secret, search=search) for secret in secrets(count, name)])

    def doctored() -> dict:
        forgers = [Key(replace(key.data, secret=secret.value)) for secret in secrets(20, "doctored")]
        forged = [Key(replace(f.data, block=np.stack(f.masks.take(marked.saved.mlp)).tobytes())) for f in forgers]
        reports = [check_weights(marked.saved, [each]).report for each in forged]
        return {"lossless": sum(r.weights.lossless for r in reports), "proven": sum(r.proven for r in reports)}

    bench.once("wrong-keys-direct", partial(weights, "marked", 1000, False))
    bench.once("doctored-keys", doctored)
    for name in models:
        bench.once(f"wrong-keys-realigned-{name}", partial(weights, name, KEYS // 3 + 1, True))


def wrong_keys_on_pictures(bench: Bench, names: tuple[str, ...] = SCENES) -> None:
    """Two leaked pictures, with their cameras recovered against the owner's record."""

    def measure(scene: str) -> dict:
        model, key = Model.open(bench.release(scene)), Key.load(bench.key(scene))
        record = find_records([key])[key.id].readable[0]
        locator = Locator(record)
        with tempfile.TemporaryDirectory() as leak:
            located = locator.locate_all(read_footage(Images(views=2).run(model, Path(leak)).path)[0])
        traced = Traced.of(locator.scene, {found.name: found.suspect for found in located}, [record.statement.rung])
        owner = traced.evidence(key.secret).z
        return summary([traced.evidence(secret) for secret in secrets(KEYS, scene)]) | {"owner_z": owner}

    for scene in names:
        bench.once(f"wrong-keys-colors-{scene}", partial(measure, scene))


def controls(bench: Bench, names: tuple[str, ...] = SCENES) -> None:
    """The owner's real key and record against the photos, an unmarked twin and another licensee's copy."""

    def measure(scene: str, suspect: Path) -> dict:
        report = iwnerf_ns.extract(suspect, bench.key(scene))
        colors = report.radiance
        return {"proven": report.proven, "log10_p": report.log10_p, "z": colors.z, "views": len(colors.views)}

    for scene in names:
        bench.release(scene)
        suspects = {"photos": bench.scenes / scene, "twin": bench.train(scene, marked=False)}
        suspects["licensee"] = bench.train(scene, seed=1)
        for name in ("twin", "licensee"):
            suspects[f"{name}-pictures"] = bench.work / "leaks" / f"{bench.method}-{scene}-{name}"
            if not (leak := suspects[f"{name}-pictures"]).exists():
                leak.mkdir(parents=True)
                Images(views=6).run(Model.open(suspects[name]), leak)
        for name, suspect in suspects.items():
            bench.once(f"control-{scene}-{name}", partial(measure, scene, suspect))
