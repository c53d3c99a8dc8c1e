"""Edits to what a checkpoint says about itself."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from iwnerf_ns.attacks.base import Attack
from iwnerf_ns.attacks.stolen import Model
from iwnerf_ns.field.checkpoint import StoredCamera
from iwnerf_ns.geometry.camera import looking


@dataclass(frozen=True, kw_only=True)
class EditCameras(Attack):
    """Replace the training cameras with ones that look away from the scene. The model renders as before."""

    def apply(self, model: Model, folder: Path) -> Model:
        header, generator = model.saved.header, self.generator()
        places = 5000 * generator.standard_normal((len(header.train), 3))
        poses = [looking(place, place, np.eye(3)[2]) for place in places]
        cameras = [StoredCamera(camera.view.posed(pose)) for camera, pose in zip(header.train, poses, strict=True)]
        return replace(model, saved=replace(model.saved, stored_header=replace(header, train=cameras)))
