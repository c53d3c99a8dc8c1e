"""The owner's panel reaches the owner alone, and changes nothing but the viewer's picture."""

from unittest import mock

import pytest
import torch
from nerfstudio.configs.base_config import ViewerConfig
from nerfstudio.utils.eval_utils import eval_setup
from nerfstudio.viewer.render_state_machine import RenderStateMachine

from support import ns_train


@pytest.fixture(scope="module")
def run(small_scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hidden")
    return ns_train(data=small_scene, output_dir=folder, watermark=small_scene, key=folder / "k.iwkey")


def open_panel(run, **settings):
    """With a stand-in for the viewer, so that no port is opened."""
    model = eval_setup(run / "config.yml")[1].model
    viewer = mock.MagicMock(config=ViewerConfig(**settings))
    text = viewer.viser_server.gui.add_markdown.return_value
    text.content = ""
    model.panel._setup(viewer)
    return model, viewer, text.content


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({"websocket_host": "127.0.0.1"}, True),
        ({"websocket_host": "localhost"}, True),
        ({}, False),
        ({"websocket_host": "::"}, False),
        ({"websocket_host": "127.0.0.1", "make_share_url": True}, False),
    ],
)
def test_it_is_shown_only_where_nobody_else_can_reach_it(run, settings, shown, capsys):
    assert ("Ownership: proven" in open_panel(run, **settings)[2]) == shown
    assert ("panel is hidden" in capsys.readouterr().out) != shown


def test_the_hidden_scene_is_rendered_for_the_viewer_alone(run):
    from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint
    from iwnerf_ns.plugin.data.stored import load_cameras

    model, viewer, _ = open_panel(run, websocket_host="127.0.0.1")
    camera, pictures = load_cameras(Checkpoint.read(require_checkpoint(run)).header.test[:1]), []

    def render():
        pictures.append(model.get_outputs_for_camera(camera)["rgb"])

    class ViewersThread(RenderStateMachine):
        run = staticmethod(render)

    switch = viewer.viser_server.gui.add_checkbox.return_value
    for switch.value in (False, True):
        render()
    thread = ViewersThread(viewer, 10, None)
    thread.start()
    thread.join()
    unticked, for_the_logs, for_the_viewer = pictures
    assert torch.equal(for_the_logs, unticked) and not torch.allclose(for_the_viewer, unticked, atol=0.05)
