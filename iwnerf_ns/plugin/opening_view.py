"""Where the viewer starts: at a training camera, upright."""

import math
import threading
import time
from typing import Any

import numpy as np
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from nerfstudio.viewer.viewer_elements import ViewerControl

from iwnerf_ns.geometry.camera import View, spread_out

FIELDS_OF_VIEW = (math.radians(25), math.radians(75))


class OpeningView(ViewerControl):
    def __init__(self, views: list[View], distance: float) -> None:
        """`distance` is how far ahead the point lies that dragging turns around."""
        super().__init__()
        self.views = views
        self._distance = distance

    def _setup(self, viewer: Any) -> None:
        super()._setup(viewer)
        viewer.viser_server.on_client_connect(self._place)
        threading.Thread(target=_hide_cameras, args=(viewer,), daemon=True).start()

    def _place(self, client: Any) -> None:
        (view,) = spread_out(self.views, 1)
        _, _, back, position = view.matrix.T
        mean_up = np.mean([each.matrix[:, 1] for each in self.views], 0)
        axis = np.abs(mean_up).argmax()
        # The photo's shorter side sets the height, so that little of a wide window shows what was never photographed.
        slope = min(view.height / view.fy, view.width / view.fx) / 2
        with client.atomic():
            client.camera.up_direction = np.eye(3)[axis] * np.copysign(1, mean_up[axis])
            client.camera.position = position * VISER_NERFSTUDIO_SCALE_RATIO
            client.camera.look_at = (position - back * self._distance) * VISER_NERFSTUDIO_SCALE_RATIO
            client.camera.fov = float(np.clip(2 * math.atan(slope), *FIELDS_OF_VIEW))


def _hide_cameras(viewer: Any) -> None:
    """Seen from one of them, their little pictures cover the scene. No hook tells when they have been drawn."""
    while not hasattr(viewer, "train_state"):
        time.sleep(0.1)
    viewer.set_camera_visibility(False)
    viewer.toggle_cameravis_button()
