"""The folder that a licensee gets."""

import json
from pathlib import Path

from iwnerf_ns.field.checkpoint import MODELS_FOLDER

NOTE = """\
This folder is a trained NeRF scene. It opens wherever nerfstudio and its iw-nerf plugin are installed:

    ns-viewer --load-config config.yml --viewer.websocket-host 127.0.0.1
    ns-render interpolate --load-config config.yml --output-path flight.mp4
    ns-export pointcloud --load-config config.yml --output-dir cloud

It may be moved and renamed. It holds weights and cameras, and no photos.
"""
CONFIG = """\
!!python/object/apply:iwnerf_ns.plugin.methods.preset_to_open
args: {arguments}
state: {{experiment_name: scene, timestamp: copy}}
"""


def write_config(method: str, folder: Path, tensor_names: dict[str, str] | None = None) -> None:
    """The config.yml with which nerfstudio's tools open a model: its preset's, since the checkpoint has the rest.

    It is plain text so that it names no local path, and so that a release need not wait for nerfstudio to load.
    """
    (folder / "config.yml").write_text(CONFIG.format(arguments=json.dumps([method, tensor_names])), "ascii")


def write_folder(folder: Path, file_name: str, model: bytes, method: str) -> None:
    (folder / MODELS_FOLDER).mkdir()
    (folder / MODELS_FOLDER / file_name).write_bytes(model)
    (folder / "README.txt").write_text(NOTE, "utf-8")
    write_config(method, folder)
