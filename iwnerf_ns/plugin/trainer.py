"""nerfstudio's trainer, with the key's life cycle, the tuned step, and checkpoints that give nothing away."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import torch
from nerfstudio.engine.trainer import Trainer
from nerfstudio.utils.decorators import check_main_thread

from iwnerf_ns.errors import InputError, exit_on_bad_input, reading
from iwnerf_ns.field.checkpoint import MLP, Checkpoint, Training
from iwnerf_ns.marks.embedding import Embedding
from iwnerf_ns.plugin.calibration import calibrate
from iwnerf_ns.plugin.data.stored import store_cameras
from iwnerf_ns.plugin.keys import key_for_run
from iwnerf_ns.plugin.pipeline import IwPipeline
from iwnerf_ns.plugin.step import WARMUP_STEPS, EagerStep, GraphStep, rate_factor

if TYPE_CHECKING:
    from iwnerf_ns.plugin.config import IwTrainerConfig

MATURING_STEPS = 1000
STEPS_PER_CALIBRATION = 10
STEPS_PER_PANEL = 500


class IwTrainer(Trainer):
    config: "IwTrainerConfig"
    pipeline: IwPipeline

    def __init__(self, config: "IwTrainerConfig", local_rank: int = 0, world_size: int = 1) -> None:
        # The field mixes precision itself, in bfloat16, so nerfstudio's autocast and loss scaling stay off.
        super().__init__(config.changed(mixed_precision=False), local_rank, world_size)
        self.config = config
        self._total_steps = config.max_num_iterations
        if self.device.startswith("cuda"):
            torch.cuda.set_device(self.device)

    def setup(self, test_mode: Literal["test", "val", "inference"] = "val") -> None:
        with exit_on_bad_input():
            self.config.pipeline.checkpoint = self.config.resume_from() or self.config.pipeline.checkpoint
            super().setup(test_mode)

    def _load_checkpoint(self) -> None:
        """The pipeline has loaded any weights; this restores the rest, and brings in the key."""
        config, model, manager = self.config, self.pipeline.model, self.pipeline.datamanager
        path = config.resume_from()
        resumed = self.pipeline.started_from if path else None
        if not manager.train_dataset.photos:
            raise InputError("the photos that this model was trained on are not here; name them with --data")
        if path and resumed:
            self._start_step = resumed.step + 1
            if self._start_step >= self._total_steps:
                raise InputError(f"{path} has had {self._start_step} steps; ask for more with --max-num-iterations")
            moments = torch.load(path, "cpu", weights_only=True).get("optimizers", {})
            if "grids" in moments:
                fresh = self.optimizers.optimizers["grids"].state_dict()
                self.optimizers.load_optimizers({"grids": fresh | {"state": moments["grids"]["state"]}})
        # Decoding every photo first means that a bad one leaves no key behind.
        self._rays = manager.train_rays
        with reading(manager.get_datapath(), "dataset"):
            self._photos = manager.train_dataset.files(), manager.test_dataset.files()
        model.scene.mixed_precision = config.mixed_precision
        self._key = key_for_run(config, model.scene.architecture.carrier, resumed, self.device)
        self._embedding = Embedding(self._key, model.scene, config.radiance_strength) if self._key else None
        if self._embedding:
            if not config.pipeline.checkpoint:
                self._embedding.initialize()
            if resumed and resumed.training and resumed.training.rung is not None:
                self._embedding.set_pattern(resumed.training.rung, resumed.training.boost)
        graphed = config.cuda_graph and self.device.startswith("cuda") and self.world_size == 1
        step = GraphStep if graphed and config.pipeline.model.implementation != "tcnn" else EagerStep
        self._run_step = step(self.pipeline._model, self.optimizers.optimizers, self._embedding)

    def train(self) -> None:
        """End at the step count asked for, where nerfstudio would add it to a resumed run's."""
        self.config = self.config.changed(max_num_iterations=self._total_steps - self._start_step)
        super().train()

    def train_iteration(self, step: int) -> tuple[torch.Tensor, dict[str, torch.Tensor], dict[str, Any]]:
        total = self._total_steps
        if self._key and self._embedding and step % STEPS_PER_CALIBRATION == 0:
            calibrate(self._embedding, self._key.secret, self._views, step / total)
        maturing = min(0.2 * total, MATURING_STEPS)
        self.pipeline.model.scene.maturity.fill_(min(1.0, step / maturing) if self.config.decay else 1.0)
        factor = min(1, (step - self._start_step + 1) / WARMUP_STEPS) * (
            rate_factor(step, total) if self.config.decay else 1
        )
        self._run_step.set_rates(
            {name: group["optimizer"].lr * factor for name, group in self.config.optimizers.items()}
        )
        losses = self._run_step(self._rays.next(self.pipeline.datamanager.get_train_rays_per_batch()))
        if step % STEPS_PER_PANEL == 0 or step in (self._start_step, total - 1):
            self._refresh_panel(step)
        return losses["rgb_loss"], losses, {"psnr": -10 * losses["rgb_loss"].log10()}

    @cached_property
    def _views(self) -> list:
        return [camera.view for camera in store_cameras(self.pipeline.datamanager.train_dataset.cameras)]

    def _refresh_panel(self, step: int) -> None:
        if self._key and self.pipeline.model.panel.installed:
            from iwnerf_ns.check.model import check_weights

            weights = self.pipeline.model.scene.mlp.weights
            tensors = {MLP + name: matrix.detach().cpu().numpy() for name, matrix in weights.items()}
            self.pipeline.model.panel.show(check_weights(Checkpoint(step, tensors, None), [self._key]))

    @check_main_thread
    def save_checkpoint(self, step: int) -> None:
        """Of Adam's moments only the grids' are saved, and only while a resume needs them."""
        pattern = (self._embedding.rung, self._embedding.boost) if self._embedding else (None, None)
        training = Training(self._key is not None, *self._photos, *pattern)
        unfinished = step + 1 < self._total_steps
        moments = {"grids": self.optimizers.optimizers["grids"].state_dict()} if unfinished else {}
        # The viewer's export tab saves from its own thread; mid-step, the block would not be restored yet.
        with self.train_lock:
            saved = replace(self.pipeline.snapshot(step, self.config.method_name), training=training)
            saved.save(self.base_dir, optimizers=moments)
