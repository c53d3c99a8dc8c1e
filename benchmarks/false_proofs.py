"""Wrong keys and innocent suspects: nothing here may come out proven."""

import hashlib
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from scipy import stats

import iwnerf_ns
from iwnerf_ns.attacks import ATTACKS
from iwnerf_ns.attacks.plan import Plan
from iwnerf_ns.attacks.stolen import Asset, Model
from iwnerf_ns.check import point_test
from iwnerf_ns.check.colors import Candidate, read_views
from iwnerf_ns.check.ownership import check_weights
from iwnerf_ns.check.readers import open_record
from iwnerf_ns.evidence.colors import ColorTest
from iwnerf_ns.evidence.normal_form import SuspectMLP
from iwnerf_ns.evidence.verdict import NAMED_LOG10_P, is_proven
from iwnerf_ns.evidence.weights import weigh
from iwnerf_ns.locate.search import Index
from iwnerf_ns.locate.sightings import Picture, sightings
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.secret import Secret

from bench import SCENES, Bench
from copies import record_of
from exports import export
from splats import copy_of, key_of, source

KEYS = 10_000


def secrets(count: int, label: str) -> list[Secret]:
    return [Secret(hashlib.sha256(f"{label} {number}".encode()).digest()) for number in range(count)]


def summary(results: list) -> dict:
    z = np.array([result.z for result in results])
    return {
        "keys": len(z),
        "proven": sum(is_proven(result.log10_p) for result in results),
        "past_naming": sum(result.log10_p <= NAMED_LOG10_P for result in results),
        "smallest_log10_p": min(result.log10_p for result in results),
        "z": {"mean": z.mean(), "deviation": z.std(), "largest": z.max()},
        "normal_fit_p": stats.kstest(z, "norm").pvalue,
    }


def wrong_keys(bench: Bench) -> None:
    """The realigned keys are shared out between a marked, an unmarked and an attacked model."""
    key, marked = Key.load(bench.key("chair")), Model.open(bench.train("chair"))
    (chain,) = Plan.parse({"attacks": [["mix", "permute", {"prune": {"rate": 0.5}}]]}).chains
    models = {"marked": marked, "unmarked": Model.open(bench.train("chair", marked=False))}
    models["attacked"] = chain.run(marked, Path())

    def weights(name: str, count: int, search: bool) -> dict:
        mlp = SuspectMLP(models[name].saved.tensors, key.weight_mark.carrier)
        return summary([weigh(mlp, secret, search=search) for secret in secrets(count, name)])

    def doctored() -> dict:
        forgers = [Key(replace(key.data, secret=secret.value)) for secret in secrets(20, "doctored")]
        blocks = [np.stack(forger.weight_mark.masks.take(marked.saved.mlp)).tobytes() for forger in forgers]
        weights = [replace(key.data.weights, block=block) for block in blocks]
        forged = [Key(replace(forger.data, weights=each)) for forger, each in zip(forgers, weights, strict=True)]
        reports = [check_weights(marked.saved.tensors, [each]).report for each in forged]
        return {"lossless": sum(r.weights.lossless for r in reports), "proven": sum(r.proven for r in reports)}

    bench.once("wrong-keys-direct", partial(weights, "marked", 1000, False))
    bench.once("doctored-keys", doctored)
    for name in models:
        bench.once(f"wrong-keys-realigned-{name}", partial(weights, name, KEYS // 3 + 1, True))


def wrong_patterns(bench: Bench, names: tuple[str, ...] = SCENES) -> None:
    """Wrong keys and wrong labels, shared out between four pictures whose cameras are recovered.

    The owner's real key and label are tried on each too, through the whole check.
    """

    def measure(scene: str) -> dict:
        marked, record = Model.open(bench.train(scene)), record_of(bench.key(scene))
        models = {"copy": marked, "master": Model(record.model()), "twin": Model.open(bench.train(scene, marked=False))}
        pictures = {name: model.test_render(0) for name, model in models.items()} | {"photo": marked.test_photo(0)}
        reader, mark, keys, labels, owner = open_record(record), record.color_mark, [], [], {}
        index = Index(reader.landmarks())
        for name, pixels in pictures.items():
            candidates = [Candidate(name, each) for each in sightings(Picture(pixels), index)]
            test = ColorTest([next(read_views(reader, index, candidates)).reading.trace])
            wrong = secrets(KEYS // len(pictures), f"{scene} {name}")
            keys += [test.each_set(replace(mark, secret=each.value).pattern(""))[0] for each in wrong]
            labels += [test.each_set(mark.pattern(each.value.hex()))[0] for each in wrong]
            Image.fromarray(pixels).save(path := bench.work / "control.png")
            report = iwnerf_ns.extract(path, bench.key(scene))
            owner[name] = {"outcome": report.outcome, "z": report.radiance.z, "named": len(report.licensees)}
        return {"wrong_keys": summary(keys), "wrong_labels": summary(labels), "owner": owner}

    for scene in names:
        bench.once(f"wrong-patterns-{scene}", partial(measure, scene))


def wrong_points(bench: Bench) -> None:
    """3D files in another frame, through the whole check, whose last reading is then tried with wrong keys."""

    def measure(suspect: Path, key: Path, count: int) -> dict:
        with (
            tempfile.TemporaryDirectory() as scratch,
            mock.patch.object(point_test, "ColorTest", wraps=ColorTest) as spy,
        ):
            moved = ATTACKS["move"]().run(Asset.open(suspect), Path(scratch)).write(Path(scratch))
            report = iwnerf_ns.extract(moved, key)
        test, mark = ColorTest(*spy.call_args.args), record_of(key).color_mark
        wrong = [
            test.each_set(replace(mark, secret=each.value).pattern(""))[0] for each in secrets(count, suspect.name)
        ]
        return {"outcome": report.outcome, "z": report.radiance.z, "wrong_keys": summary(wrong)}

    with tempfile.TemporaryDirectory() as folder:
        # The master as it is leaves nothing to correlate, so it is rounded as a repost would be.
        master = ATTACKS["convert"](to="spz").run(Asset.open(source(bench, "plant")), Path(folder)).write(Path(folder))
        suspects = {
            "splat-copy": (copy_of(bench, "plant", 0), key_of(bench, "plant")),
            "splat-master": (master, key_of(bench, "plant")),
            "cloud-copy": (export(bench, "fox", "pointcloud"), bench.key("fox")),
            "cloud-twin": (export(bench, "fox", "pointcloud", marked=False), bench.key("fox")),
        }
        for name, (suspect, key) in suspects.items():
            bench.once(f"wrong-points-{name}", partial(measure, suspect, key, KEYS // len(suspects)))
