"""Training an experiment's runs, measuring them, and setting the results beside the published ones."""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import tyro

from iwnerf_ns.attacks.plan import read_yaml
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.errors import reading
from iwnerf_ns.experiments.measures import MEASURES, Rows, Subject
from iwnerf_ns.experiments.plots import bars, curves
from iwnerf_ns.field.checkpoint import saved_steps
from iwnerf_ns.files import atomic_write
from iwnerf_ns.marks.key import Key
from iwnerf_ns.plugin.config import IwTrainerConfig
from iwnerf_ns.plugin.methods import preset
from iwnerf_ns.plugin.run import train
from iwnerf_ns.report.tables import markdown_table

Flags = dict[str, str | int | float | bool]
REDUCED: Flags = {
    "max-num-iterations": 1500,
    "watermark-steps": 300,
    "pipeline.datamanager.camera-res-scale-factor": 0.25,
    "pipeline.model.architecture.width": 64,
    "pipeline.model.architecture.octaves": 6,
    "pipeline.model.architecture.samples": 16,
    "pipeline.model.architecture.proposal-samples": 48,
}
REDUCED_NOTE = (
    "**Reduced size**, for a CPU: a width of 64, a quarter of the resolution, and 1,500 steps. "
    "The figures show trends only and cannot be compared with the published ones."
)


class Run(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    scene: str | None = None
    """None for a row that only quotes the paper."""
    measure: str = "quality"
    flags: Flags = {}
    """For `ns-train iw-nerf-paper`."""
    published: dict[str, Any] = {}
    """By column or, for a measure with steps, by step and then column."""


class Experiment(msgspec.Struct, forbid_unknown_fields=True):
    title: str
    plot: str
    """The column to plot."""
    runs: list[Run]
    against: str | None = None
    """For curves rather than bars: what the last number in each row's name stands for."""
    attacks: list[Any] = []
    reduced_attacks: list[Any] | None = None
    note: str = ""


@dataclass(frozen=True)
class Lab:
    scenes: Path
    watermark: Path | None
    folder: Path
    reduced: bool
    say: Callable[[str], None]

    def _config(self, run: Run) -> IwTrainerConfig:
        flags = run.flags | (REDUCED if self.reduced else {}) | {"radiance-strength": 0}
        if not flags.get("unmarked"):
            flags |= {"watermark": str(self.watermark.resolve())} if self.watermark else {"watermark-text": "IW-NeRF"}
        arguments = [str(part) for name, value in sorted(flags.items()) for part in (f"--{name}", value)]
        parsed = tyro.conf.SuppressFixed[tyro.conf.FlagConversionOff[IwTrainerConfig]]
        config = tyro.cli(parsed, default=preset("iw-nerf-paper"), args=arguments)
        config.pipeline.datamanager.data = (self.scenes / str(run.scene)).resolve()
        # Named by its settings, so that experiments share runs.
        name = _digest([str(config.pipeline.datamanager.data), arguments])
        key = None if config.unmarked else self.folder / "keys" / f"{name}.iwkey"
        return config.changed(output_dir=self.folder / "runs", timestamp=name, key=key)

    def _trained(self, run: Run) -> Model:
        config = self._config(run)
        saved = saved_steps(config.get_checkpoint_dir())
        if not saved and config.key and config.key.exists():
            # Interrupted before its first checkpoint: the key belongs to no model, and may not be reused.
            shutil.move(config.key, config.key.with_suffix(f".{Key.load(config.key).id}.unused"))
        if not saved or Model.open(saved[0]).saved.step + 1 < config.max_num_iterations:
            self.say(f"  training {run.name}")
            train(config.changed(load_checkpoint=saved[0] if saved else None))
        return Model.open(config.get_base_dir())

    def _rows(self, experiment: Experiment, run: Run, folder: Path) -> Rows:
        if run.scene is None:
            return [{}]
        config = self._config(run)
        attacks = (self.reduced and experiment.reduced_attacks) or experiment.attacks
        place = folder / _digest([config.timestamp, run.measure, attacks])
        if not (place / "rows.json").exists():
            model = self._trained(run)
            place.mkdir(parents=True, exist_ok=True)
            key = Key.load(config.key) if config.key else None
            rows = MEASURES[run.measure](Subject(model, config, key, attacks, 3 if self.reduced else 200, place))
            with atomic_write(place / "rows.json") as file:
                file.write(json.dumps(rows).encode())
        return json.loads((place / "rows.json").read_bytes())

    def run(self, path: Path) -> str:
        """Write the experiment's table, results and plot, and return the table."""
        with reading(path, "experiment"):
            experiment = msgspec.convert(read_yaml(path), Experiment)
            if unknown := {run.measure for run in experiment.runs} - MEASURES.keys():
                raise ValueError(f"there is no measure {unknown.pop()!r}")
        folder, rows = self.folder / (path.stem + "-reduced" * self.reduced), []
        for run in experiment.runs:
            for row in self._rows(experiment, run, folder):
                published = run.published.get(row["step"], {}) if "step" in row else run.published
                rows.append({"run": run.name, **row, **{f"published {name}": v for name, v in published.items()}})
        title = experiment.title + " (reduced size)" * self.reduced
        text = "\n\n".join(
            filter(None, [f"# {title}", REDUCED_NOTE * self.reduced, markdown_table(rows), experiment.note])
        )
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "table.md").write_text(text + "\n", "utf-8")
        (folder / "results.json").write_text(json.dumps({"reduced": self.reduced, "rows": rows}, indent=1))
        figure = (
            curves(rows, experiment.plot, experiment.against) if experiment.against else bars(rows, experiment.plot)
        )
        figure.suptitle(title, parse_math=False)
        figure.savefig(folder / "plot.png")
        return text


def _digest(settings: list[Any]) -> str:
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:12]
