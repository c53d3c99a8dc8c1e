import json

import msgspec
import pytest

from iwnerf_ns.attacks.plan import Plan, read_yaml
from iwnerf_ns.cli.experiment import main
from iwnerf_ns.experiments import runner
from iwnerf_ns.experiments.measures import MEASURES
from iwnerf_ns.experiments.plots import curves

from support import TINY


def test_the_shipped_experiments_are_valid(request, tmp_path):
    paths = sorted((request.config.rootpath / "configs" / "paper").glob("*.yml"))
    assert len(paths) == 8
    for path in paths:
        experiment = msgspec.convert(read_yaml(path), runner.Experiment)
        Plan.parse({"attacks": experiment.attacks + (experiment.reduced_attacks or [])})
        for run in (run for run in experiment.runs if run.scene):
            config = runner.Lab(tmp_path, None, tmp_path, False, print)._config(run)
            assert run.measure in MEASURES
            assert config.layout(config.pipeline.model.architecture.carrier).width in (76, 128)


def test_curves_are_told_apart_by_name_and_placed_by_their_last_number():
    steps = ["prune method=l1 rate=0.9", "prune method=l1 rate=0.1", "prune method=random rate=0.5"]
    rows = [{"run": "chair", "step": step, "PSNR": psnr} for step, psnr in zip(steps, (10, 30, 20), strict=True)]
    rows += [{"run": "unmarked", "PSNR": 31}, {"run": "16 layers", "published PSNR": 19.88}]
    lines = {line.get_label(): line.get_xydata().tolist() for line in curves(rows, "PSNR", "x").axes[0].lines}
    assert lines == {
        "unmarked measured": [[0, 31], [1, 31]],
        "chair prune method=l1 measured": [[0.1, 30], [0.9, 10]],
        "chair prune method=random measured": [[0.5, 20]],
        "published": [[16, 19.88]],
    }


def test_every_measure_runs_and_a_second_call_trains_nothing(small_scene, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(runner, "REDUCED", runner.REDUCED | TINY | {"pipeline.datamanager.camera-res-scale-factor": 1})
    runs = [
        {"name": name, "scene": "scene", "measure": name, "flags": {"unmarked": name == "lsb"}} for name in MEASURES
    ]
    runs.append({"name": "quoted", "published": {"PSNR": 21.32}})
    experiment = {"title": "All", "plot": "PSNR", "attacks": [{"prune": {"rate": 0.5}}], "runs": runs}
    (tmp_path / "all.yml").write_text(json.dumps(experiment))
    command = [
        str(tmp_path / "all.yml"),
        "--scenes",
        str(small_scene.parent),
        "--output-dir",
        str(tmp_path),
        "--reduced",
    ]
    main(command)
    first = capsys.readouterr().out
    assert first.count("training") == 2
    assert "Reduced size" in (tmp_path / "all-reduced" / "table.md").read_text()
    rows = json.loads((tmp_path / "all-reduced" / "results.json").read_text())["rows"]
    assert (rows[0]["proven"], rows[0]["bit-exact"]) == (True, True)
    assert {"PSNR", "SSIM", "LPIPS"} <= rows[0].keys()
    assert rows[1]["bits recovered (0.5 is chance)"] == pytest.approx(0.5, abs=0.1)
    assert rows[-1] == {"run": "quoted", "published PSNR": 21.32}
    main(command)
    second = capsys.readouterr().out
    assert "training" not in second
    assert second in first
