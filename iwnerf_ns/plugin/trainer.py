"""nerfstudio's trainer, with the key's life cycle, the tuned step, and checkpoints that give nothing away."""

import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import torch
import torch.distributed as dist
from nerfstudio.engine.optimizers import Optimizers
from nerfstudio.engine.trainer import Trainer
from nerfstudio.utils import comms, writer
from nerfstudio.utils.decorators import check_main_thread
from nerfstudio.utils.rich_utils import CONSOLE

from iwnerf_ns.check.ownership import check_weights
from iwnerf_ns.errors import InputError, exit_as_signalled, exit_on_bad_input, exit_on_signals, on_signals, reading
from iwnerf_ns.field.checkpoint import Checkpoint, Fit, Tensors, Training, read_grid_moments
from iwnerf_ns.marks.embedding import Embedding
from iwnerf_ns.marks.keyring import new_key_path
from iwnerf_ns.marks.record import Record, find_records
from iwnerf_ns.plugin import fit, narration, run_folder
from iwnerf_ns.plugin.config_file import ShellPath
from iwnerf_ns.plugin.data.rays import Batch
from iwnerf_ns.plugin.graph_step import GraphStep
from iwnerf_ns.plugin.keys import key_for_run
from iwnerf_ns.plugin.options import Options
from iwnerf_ns.plugin.pipeline import IwPipeline
from iwnerf_ns.plugin.step import WARMUP_STEPS, EagerStep, rate_factor
from iwnerf_ns.stamp.copies import make_copy
from iwnerf_ns.stamp.masters import describe_master, find_master
from iwnerf_ns.text import say, warn

MATURING_STEPS = 1000
STEPS_PER_PANEL = 500
STEPS_PER_VOTE = 10
"""Several processes agree this often on whether one of them was told to stop."""
EARLY_VERDICT = 0.2
"""The share of training after which a scene that will fit already does."""
EARLY_PIXELS, CPU_PIXELS, GPU_PIXELS = 40_000, 400_000, 4_000_000
"""How many held-out pixels are scored."""
OTHER_PHOTOS = 6.0
"""Decibels below its saved score at which a model is evidently looking at other photos."""
PICTURE = "held-out.png"


class IwTrainer(Trainer):
    config: Options
    pipeline: IwPipeline

    def __init__(self, config: Options, local_rank: int = 0, world_size: int = 1) -> None:
        # The field mixes precision itself, in bfloat16, so nerfstudio's autocast and loss scaling stay off.
        # nerfstudio also prints the run's folder as rich markup, which not every name is.
        with CONSOLE.capture():
            super().__init__(config.changed(mixed_precision=False, opened_in=Path()), local_rank, world_size)
        # Without `data`, the viewer saves camera paths in the run's folder rather than in the dataset.
        self.config = config.changed(data=None)
        self.base_dir, self.checkpoint_dir = ShellPath(config.get_base_dir()), config.get_checkpoint_dir()
        self._total_steps = config.max_num_iterations
        self._speaks = comms.is_main_process() and not config.quiet
        self._last_step: int | None = None
        self._signal = 0
        self._fit: Fit | None = None
        self._stamped = False
        if self.device.startswith("cuda"):
            torch.cuda.set_device(self.device)

    def setup(self, test_mode: Literal["test", "val", "inference"] = "val") -> None:
        with exit_on_signals(), exit_on_bad_input(), ExitStack() as self._rest_of_setup:
            self.config.pipeline.checkpoint = self.config.resume_from() or self.config.pipeline.checkpoint
            super().setup(test_mode)

    def setup_optimizers(self) -> Optimizers:
        """Without nerfstudio's schedulers: `train_iteration` sets the rates."""
        groups = {name: group | {"scheduler": None} for name, group in self.config.optimizers.items()}
        return Optimizers(groups, self.pipeline.get_param_groups())

    def _check_viewer_warnings(self) -> None:
        """The run is scored at its end whether or not there is a logger."""

    def _load_checkpoint(self) -> None:
        """The pipeline has loaded any weights; this restores the rest, and brings in the key."""
        config, model, manager = self.config, self.pipeline.model, self.pipeline.datamanager
        if not manager.train_dataset.photos:
            raise InputError("the photos that this model was trained on are not here; name them with --data")
        # Decoding every photo first means that a bad one is found before the watermark's fit.
        self._rays = manager.train_rays
        with reading(manager.get_datapath(), "dataset"):
            self._photos = manager.train_dataset.files, manager.test_dataset.files
            for index in range(len(manager.test_dataset)):
                manager.test_dataset.get_data(index, "uint8")
        model.scene.mixed_precision = config.mixed_precision
        resumed = self._restore(path) if (path := config.resume_from()) else None
        if self._speaks:
            narration.opening(config, manager, self.device)
            say(*(f"Viewer:    {line}" for line in (self.viewer_state.viewer_info if self.viewer_state else ())))
        own = key_for_run(config, model.scene.architecture.carrier, resumed, self.device)
        self._key = own.key if own else None
        mark = own.key.weight_mark if own else None
        if own and own.master:
            self._load_scene(own.master)
        self._embedding = Embedding(mark, model.scene, own.released) if own and mark else None
        if self._embedding and not config.pipeline.checkpoint:
            self._embedding.initialize()
        graphed = config.cuda_graph and self.device.startswith("cuda") and self.world_size == 1
        step = GraphStep if graphed else EagerStep
        implementation = config.pipeline.model.implementation
        self._run_step = step(self.pipeline._model, self.optimizers.optimizers, self._embedding, implementation)
        self._progress = narration.Progress(self._start_step, self._total_steps)
        # What is left of nerfstudio's set-up only says which loggers are off.
        self._rest_of_setup.enter_context(CONSOLE.capture())

    def _load_scene(self, tensors: Tensors) -> None:
        state = {name.removeprefix("scene."): torch.tensor(values) for name, values in tensors.items()}
        self.pipeline.model.scene.load_state_dict(state)

    def _restore(self, path: Path) -> Checkpoint:
        resumed = self.pipeline.started_from
        assert resumed is not None
        self._start_step = resumed.step + 1
        if self._start_step >= self._total_steps:
            raise InputError(f"{path} has had {self._start_step} steps; ask for more with --max-num-iterations")
        earlier = resumed.training.fit if resumed.training else None
        if earlier and (psnr := self._training_psnr()) < earlier.training_psnr - OTHER_PHOTOS:
            raise InputError(
                f"{self._photos[0][0].path} and the rest are not the photos that {path} was trained on: "
                f"it matches them at {psnr:.1f} dB, not {earlier.training_psnr:.1f}"
            )
        if moments := read_grid_moments(path):
            state = {
                number: {name: torch.tensor(each) for name, each in own.items()} for number, own in moments.items()
            }
            fresh = self.optimizers.optimizers["grids"].state_dict()
            self.optimizers.load_optimizers({"grids": fresh | {"state": state}})
        return resumed

    def train(self) -> None:
        """End at the step count asked for, where nerfstudio would add it to a resumed run's."""
        self.config = self.config.changed(max_num_iterations=self._total_steps - self._start_step)
        try:
            with exit_on_bad_input():
                # On a second machine there is no folder yet, and nerfstudio's ranks would race to make it.
                self.base_dir.mkdir(parents=True, exist_ok=True)
                with on_signals(self._stop_after_this_step):
                    super().train()
                self._close()
        finally:
            run_folder.leave(self.base_dir)
        if self._signal:
            exit_as_signalled(self._signal)
        if not self.config.viewer.quit_on_train_completion:
            self._train_complete_viewer()

    def _stop_after_this_step(self, signal: int) -> None:
        """A second signal does not wait. The last checkpoint is whole even so."""
        if self._signal and self.world_size == 1:
            exit_as_signalled(signal)
        self._signal = signal
        self.stop_training = self.world_size == 1

    def train_iteration(self, step: int) -> tuple[torch.Tensor, dict[str, torch.Tensor], dict[str, Any]]:
        total = self._total_steps
        maturing = min(0.2 * total, MATURING_STEPS)
        self.pipeline.model.scene.maturity.fill_(min(1.0, step / maturing) if self.config.decay else 1.0)
        factor = min(1, (step - self._start_step + 1) / WARMUP_STEPS) * (
            rate_factor(step, total) if self.config.decay else 1
        )
        self._run_step.set_rates(
            {name: group["optimizer"].lr * factor for name, group in self.config.optimizers.items()}
        )
        losses = self._run_step(self._rays.next(self.pipeline.datamanager.get_train_rays_per_batch()))
        self._last_step = step
        self._after_step(step, losses["rgb_loss"])
        return losses["rgb_loss"], losses, {"psnr": -10 * losses["rgb_loss"].log10()}

    def _after_step(self, step: int, error: torch.Tensor) -> None:
        total = self._total_steps
        if step == self._start_step and comms.is_main_process():
            self._write_first_files(step)
        if step % STEPS_PER_PANEL == 0 or step in (self._start_step, total - 1):
            self._refresh_panel()
        if self._speaks:
            self._progress.after(step, error)
            early = step == max(int(EARLY_VERDICT * total), fit.FEW_STEPS) and step < total / 2
            if early and (problem := self._measure_fit(step, EARLY_PIXELS)[0].problem):
                warn(f"at step {step}: {problem} Ctrl-C stops the run.")
        if self.world_size > 1 and step % STEPS_PER_VOTE == 0:
            dist.all_reduce(vote := torch.tensor(self._signal, device=self.device), dist.ReduceOp.MAX)
            self._signal, self.stop_training = self._signal or int(vote), bool(vote)

    def _write_first_files(self, step: int) -> None:
        """A new key is written once a step has worked, and together with a model, so that none is left without one."""
        outputs = self.pipeline.datamanager.train_dataparser_outputs
        transform = {
            "transform": self.pipeline.datamanager.exact_transform().tolist(),
            "scale": outputs.dataparser_scale,
        }
        (self.base_dir / "dataparser_transforms.json").write_text(json.dumps(transform, indent=4), "utf-8")
        if self._key is None or self._key.path is not None:
            return
        self._key.save(path := self.config.key or new_key_path(self._key))
        try:
            self._save(step)
        except OSError:
            path.unlink()
            raise
        if self._speaks:
            say(f"Key:       {path}")

    def _after_train(self) -> None:
        self.training_state = "completed"
        if self._last_step is not None:
            self.save_checkpoint(self._last_step)
        writer.write_out_storage()

    def _close(self) -> None:
        """The master is saved already, so a fault or a signal here loses nothing: a release would stamp it."""
        if self._last_step is None or not comms.is_main_process():
            return
        finished, dataset = self._last_step + 1 == self._total_steps, self.pipeline.datamanager.test_dataset
        stamps = finished and self._key is not None and self._key.data.colors != "none" and self.config.strength > 0
        with exit_on_signals(), self.train_lock:
            if finished and (self._speaks or stamps):
                pixels = GPU_PIXELS if self.device.startswith("cuda") else CPU_PIXELS
                result, score = self._measure_fit(self._last_step, pixels)
                self._save(self._last_step)
            if stamps and not result.problem:
                self._stamp(self._last_step)
            if not self._speaks:
                return
            if not finished:
                say(f"Stopped and saved after {self._last_step + 1:,} of {self._total_steps:,} steps.")
            elif dataset.photos:
                fit.write_picture(self.pipeline.model.eval(), dataset, self.base_dir / PICTURE)
                held_out = dataset.files[0] not in self._photos[0]
                narration.scores(result, score, self.config.get_base_dir() / PICTURE, held_out)
        narration.closing(self.config, self._key.path if self._key else None, self._fit, finished)

    def _stamp(self, step: int) -> None:
        """The master goes into the record, and then the copy's entry, before the copy takes the master's place."""
        key, master = self._key, self._snapshot(step)
        assert key
        if self._speaks:
            say("Stamping:  storing the master beside the key, and marking the colours of the run's own copy...")
        try:
            record = find_master(master, find_records([key])[key.id].readable)
            record = record or Record.save(key, *describe_master(master, key))
            stamped, _, entry = make_copy(record, record.labels[0])
        except InputError as error:
            warn(f"the run's model has no colour mark, so do not hand it out: {error}")
            return
        entry.save(record.copies_folder)
        self._load_scene(stamped.tensors)
        self._stamped = True
        self._save(step)
        self._refresh_panel()

    @torch.no_grad()
    def _training_psnr(self) -> float:
        model = self.pipeline.model.eval()
        batches = [Batch.unpack(self._rays.next(2048)) for _ in range(4)]
        error = torch.cat([model(batch)["rgb"] - batch.target for batch in batches]).square().mean()
        model.train()
        return float(-10 * error.nan_to_num(1.0).clamp(min=1e-10).log10())

    def _measure_fit(self, step: int, pixels: int) -> tuple[Fit, fit.Score]:
        manager = self.pipeline.datamanager
        dataset = manager.test_dataset if manager.test_dataset.photos else manager.train_dataset
        score = fit.score(self.pipeline.model.eval(), dataset, pixels)
        self._fit = fit.judge(score, self._training_psnr(), step + 1, dataset.metadata.get("survey"))
        return self._fit, score

    def _refresh_panel(self) -> None:
        model = self.pipeline.model
        if self._key and model.panel.installed:
            # The grid names the licensee, and there is none before the stamp.
            weights = model.named_parameters() if self._stamped else model.scene.mlp.named_parameters("scene.mlp")
            model.panel.show(check_weights({name: each.detach().cpu().numpy() for name, each in weights}, [self._key]))

    @check_main_thread
    def save_checkpoint(self, step: int) -> None:
        # The viewer's export tab saves from its own thread; mid-step, the block would not be restored yet.
        with self.train_lock:
            self._save(step)

    def _snapshot(self, step: int) -> Checkpoint:
        key_id = self._key.id if self._key and not self._key.weight_mark else None
        training = Training(
            self._key is not None, *self._photos, None, self.config.strength, self._stamped, key_id, self._fit
        )
        saved = self.pipeline.snapshot(step, self.config.method_name)
        return replace(saved, training=training, source=str(self.config.get_base_dir()))

    def _save(self, step: int) -> None:
        """Of Adam's moments only the grids' are saved, and only while a resume needs them."""
        unfinished = step + 1 < self._total_steps
        moments = {"grids": self.optimizers.optimizers["grids"].state_dict()} if unfinished else {}
        self._snapshot(step).save(self.config.get_base_dir(), optimizers=moments)
