"""The pipeline: builds the model from a checkpoint's own header when there is one, and takes snapshots of it."""

import contextlib
import functools
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import torch
from nerfstudio.pipelines.base_pipeline import Pipeline, VanillaPipeline, VanillaPipelineConfig
from torch.nn.parallel import DistributedDataParallel
from tyro.conf import Suppress

from iwnerf_ns.check.ownership import check_weights
from iwnerf_ns.errors import InputError, exit_on_bad_input, reading
from iwnerf_ns.field.checkpoint import Checkpoint, Header, run_folder
from iwnerf_ns.marks.keyring import load_keys
from iwnerf_ns.plugin.config_file import ShellPath
from iwnerf_ns.plugin.data.manager import IwDataManager
from iwnerf_ns.plugin.data.stored import StoredDataParserConfig, centred, store_cameras
from iwnerf_ns.plugin.model import IwModel
from iwnerf_ns.text import say

KEY_VARIABLE = "IWNERF_KEY"


@dataclass
class IwPipelineConfig(VanillaPipelineConfig):
    _target: type = field(default_factory=lambda: IwPipeline)
    checkpoint: Suppress[Path | None] = None
    """The saved model to start from."""
    owner_key: Suppress[Path | None] = None
    """Where a reopened run's key was written."""
    tensor_names: Suppress[dict[str, str] | None] = None
    """For a checkpoint whose tensors were renamed, the usual name of each."""


class IwPipeline(VanillaPipeline):
    config: IwPipelineConfig
    datamanager: IwDataManager
    model: IwModel

    def __init__(
        self,
        config: IwPipelineConfig,
        device: str,
        test_mode: Literal["test", "val", "inference"] = "val",
        world_size: int = 1,
        local_rank: int = 0,
        grad_scaler: Any = None,
    ) -> None:
        # VanillaPipeline's constructor cannot pass a checkpoint to the model, nor wrap a CPU model in DDP.
        Pipeline.__init__(self)
        self.config, self.test_mode, self.world_size = config, test_mode, world_size
        with exit_on_bad_input():
            saved = self._read_checkpoint()
            self.started_from = saved
            data = config.datamanager.data
            if saved:
                self._take_cameras_from(saved)
            with reading(data or config.checkpoint, "dataset"):
                self.datamanager = config.datamanager.setup(
                    device=device, test_mode=test_mode, world_size=world_size, local_rank=local_rank
                )
            dataset = self.datamanager.train_dataset
            self._model = config.model.setup(
                scene_box=dataset.scene_box,
                num_train_data=len(dataset),
                metadata=dataset.metadata,
                device=device,
                saved=saved,
                views=[camera.view for camera in store_cameras(dataset.cameras)],
            ).to(device)
        if not dataset.photos:
            # With no photos to line up with, these cameras are only viewpoints.
            for each in (dataset, self.datamanager.eval_dataset):
                each.cameras = centred(each.cameras)
            self.datamanager.setup_eval()
        if world_size > 1:
            self.model.device_indicator_param.requires_grad_(False)
            self._model = DistributedDataParallel(self._model, broadcast_buffers=False)
        if saved and test_mode != "val":
            self.model.panel.on_install = lambda: self._show_owner(saved)

    def _read_checkpoint(self) -> Checkpoint | None:
        if self.config.checkpoint is None:
            return None
        saved, names = Checkpoint.read(self.config.checkpoint), self.config.tensor_names or {}
        return replace(saved, tensors={names.get(name, name): values for name, values in saved.tensors.items()})

    def _take_cameras_from(self, saved: Checkpoint) -> None:
        """A saved model keeps its frame. The configuration is changed, since `ns-render dataset` uses it again."""
        assert self.config.checkpoint
        manager, resuming = self.config.datamanager, self.test_mode == "val"
        capture, downscale = manager.dataparser, getattr(manager.dataparser, "downscale_factor", None)
        if named := manager.data:
            capture.data = named.resolve()
        manager.data, manager.camera_res_scale_factor = None, 1.0
        manager.dataparser = StoredDataParserConfig(
            data=ShellPath(run_folder(self.config.checkpoint)),
            saved=replace(saved, tensors={}),
            capture=capture if named else None,
            downscale_factor=None if resuming else downscale,
        )

    def _show_owner(self, saved: Checkpoint) -> None:
        named = os.environ.get(KEY_VARIABLE)
        source = Path(named) if named else self.config.owner_key
        with exit_on_bad_input() if named else contextlib.suppress(InputError):
            findings = check_weights(
                saved.tensors, load_keys(source if named or (source and source.exists()) else None)
            )
            if named or findings.report.proven:
                self.model.panel.show(findings)

    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        """A configured checkpoint is already loaded. Anything else must match, where nerfstudio would let it pass."""
        if self.config.checkpoint is None:
            self.load_state_dict({name.removeprefix("module."): v for name, v in loaded_state.items()}, strict=True)

    def snapshot(self, step: int, method: str) -> Checkpoint:
        manager, scene = self.datamanager, self.model.scene
        outputs = manager.train_dataparser_outputs
        header = Header(
            self.started_from.header.method if self.started_from else method,
            scene.architecture,
            scene.warp.space,
            store_cameras(manager.train_dataset.cameras),
            store_cameras(manager.test_dataset.cameras),
            tuple(manager.exact_transform().flatten().tolist()),
            float(outputs.dataparser_scale),
            tuple(outputs.scene_box.aabb.float().flatten().tolist()),
        )
        tensors = {name: values.detach().cpu().numpy() for name, values in self.model.state_dict().items()}
        return Checkpoint(step, tensors, header)

    def get_average_eval_image_metrics(
        self, step: int | None = None, output_path: Path | None = None, get_std: bool = False
    ) -> dict[str, float]:
        with exit_on_bad_input():
            if not self.datamanager.eval_dataset.photos:
                raise InputError("this model's photos are not here, so there is nothing to score its renders against")
        if self.test_mode == "test" and not self.model.lpips:
            self.model.lpips = load_lpips(self.device)
        # One image has no deviation, and NaN is not JSON.
        return super().get_average_eval_image_metrics(
            step, output_path, get_std and len(self.datamanager.eval_dataset) > 1
        )


@functools.cache
def load_lpips(device: torch.device) -> tuple[torch.nn.Module, ...]:
    """The metric, or nothing if its AlexNet cannot be downloaded. Training never asks for it."""
    from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity

    try:
        return (LearnedPerceptualImagePatchSimilarity(normalize=True).to(device),)
    except OSError as error:
        say(f"LPIPS is left out, because its AlexNet could not be downloaded: {error}")
        return ()
