"""Training a new model from scratch on the stolen one's renders."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from msgspec import Meta
from nerfstudio.cameras.cameras import Cameras
from PIL import Image
from scipy.spatial.transform import Rotation

from iwnerf_ns.attacks.base import Leak
from iwnerf_ns.attacks.filters import Filters
from iwnerf_ns.attacks.listing import write_frames, write_listing
from iwnerf_ns.attacks.retrain import OnRenders, as_photo, thief_config, trained
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.capture.pictures import Pixels, central, to_pixels
from iwnerf_ns.field.checkpoint import StoredCamera, Training
from iwnerf_ns.geometry.camera import move, spread_out
from iwnerf_ns.plugin.data.stored import store_cameras

LEAKED_VIEWS = 12


@dataclass(frozen=True, kw_only=True)
class Distill(Filters, OnRenders):
    """Retrain from renders, optionally filtered first."""

    into: Literal["iw-nerf", "nerfacto"] = "iw-nerf"
    """The new model's method. For nerfacto, the folder `renders` holds posed images to check."""

    def similarity(self) -> tuple[np.ndarray, float, np.ndarray]:
        return np.eye(3), 1.0, np.zeros(3)

    def write_dataset(self, model: Model, folder: Path) -> None:
        header, generator, similarity = model.saved.header, self.generator(), self.similarity()

        def moved(camera: StoredCamera) -> StoredCamera:
            return replace(camera, view=camera.view.posed(move(camera.view.matrix, *similarity)))

        photos = (
            (moved(StoredCamera(shot.view)), as_photo(model, shot, self.filtered(shot.pixels, generator)))
            for shot in map(model.shot, spread_out(header.views, self.views))
        )
        # The test cameras come along so that the copy can be scored. Their pictures are never trained on.
        blanks = ((moved(camera), Image.new("RGB", (camera.view.width, camera.view.height))) for camera in header.test)
        splits = {"train": write_frames(folder, "train", photos), "test": write_frames(folder, "test", blanks)}
        if header.space.kind == "bounded":
            for split, frames in splits.items():
                write_listing(folder / f"transforms_{split}.json", frames)
            return
        settings: dict[str, object] = {
            f"{split}_filenames": [f["file_path"] for f in frames] for split, frames in splits.items()
        }
        if header.space.kind == "forward":
            settings["near"] = header.space.near * similarity[1] / 0.8
        write_listing(folder / "transforms.json", splits["train"] + splits["test"], **settings)

    def apply(self, model: Model, folder: Path) -> Model | Leak:
        if self.into == "nerfacto":
            return self._into_nerfacto(model, folder)
        with tempfile.TemporaryDirectory() as scratch:
            config = thief_config(model, Path(scratch), self.steps, self.seed)
            config.pipeline.datamanager.data = Path(scratch, "dataset")
            self.write_dataset(model, config.pipeline.datamanager.data)
            photos = model.saved.training.test if model.saved.training else []
            return Model(replace(trained(config), training=Training(test=photos)))

    def _into_nerfacto(self, model: Model, folder: Path) -> Leak:
        from iwnerf_ns.attacks.nerfacto import nerfacto_config, train_nerfacto

        self.write_dataset(model, folder / "dataset")
        small = not torch.cuda.is_available()
        config = nerfacto_config(folder / "dataset", folder / "runs", self.steps, small=small, refine_poses=False)
        pipeline = train_nerfacto(config).pipeline
        manager = pipeline.eval().datamanager

        def render(cameras: Cameras, index: int) -> Pixels:
            camera = cameras[index : index + 1].to(pipeline.device)
            return to_pixels(pipeline.model.get_outputs_for_camera(camera)["rgb"].cpu().numpy())

        cameras = manager.train_dataset.cameras
        stored = enumerate(store_cameras(cameras)[:LEAKED_VIEWS])
        frames = write_frames(
            folder / "renders", "images", ((c, Image.fromarray(render(cameras, i))) for i, c in stored)
        )
        write_listing(folder / "renders" / "transforms.json", frames)
        return Leak(folder / "renders", lambda index, side: central(render(manager.eval_dataset.cameras, index), side))


@dataclass(frozen=True, kw_only=True)
class Transform(Distill):
    """Move, turn and scale the scene, and retrain it there, so that nothing in the copy tells of the old frame."""

    degrees: float = 40.0
    """About an axis a little off the vertical."""
    scale: Annotated[float, Meta(gt=0.01, le=100)] = 0.85
    """An object has to stay inside the box from -1.5 to 1.5."""
    shift: tuple[float, float, float] = (0.1, -0.05, 0.08)
    """In the model's units."""

    def similarity(self) -> tuple[np.ndarray, float, np.ndarray]:
        turn = Rotation.from_rotvec(self.degrees * np.array([0.28, 0.0, 0.96]), degrees=True)
        return turn.as_matrix(), self.scale, np.array(self.shift)
