"""The attack suites, on an object and on two real captures."""

import json
from pathlib import Path

import yaml

from bench import Bench

HERE = Path(__file__).parent


def suites(bench: Bench, names: tuple[str, ...] = ("chair", "trex", "fox")) -> None:
    for scene in names:
        bench.release(scene)
        plan = yaml.safe_load((HERE.parent / "configs" / "suite-full.yml").read_text())
        if scene != "chair":
            plan = yaml.safe_load((HERE / "suite-captures.yml").read_text())
        plan["attacks"].append({"average": {"other": str(bench.train(scene, seed=1))}})
        if scene == "fox":
            plan["attacks"] = [entry for entry in plan["attacks"] if "finetune" not in str(entry)]
        config, out = bench.work / f"suite-{scene}.yml", bench.work / f"suite-{bench.method}-{scene}"
        config.write_text(json.dumps(plan))
        bench.run(
            "ns-iw-attack",
            "suite",
            bench.train(scene),
            "--key",
            bench.key(scene),
            "--config",
            config,
            "--output-dir",
            out,
        )
        print((out / "report.md").read_text(), flush=True)
