"""nerfstudio's real viewer, in headless Chromium, on loopback."""

import base64
import contextlib
import os
import shutil
import socket
import subprocess
import time
from dataclasses import replace

import pytest

from iwnerf_ns.marks.key import Key

from support import arguments, ns_train

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")


@contextlib.contextmanager
def viewing(command, **variables):
    """Yields the page, and everything that the server has sent to it."""
    from playwright.sync_api import sync_playwright

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [*command, "--viewer.websocket-port", str(port), "--viewer.websocket-host", "127.0.0.1"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | variables
    with (
        subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server,
        sync_playwright() as playwright,
    ):
        try:
            deadline = time.monotonic() + 90
            while True:
                assert server.poll() is None and time.monotonic() < deadline
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            flags = [
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                "--enable-unsafe-swiftshader",
                "--disable-quic",
            ]
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
            page, received = browser.new_page(viewport={"width": 900, "height": 800}), []
            page.set_default_timeout(90_000)
            page.on("websocket", lambda connection: connection.on("framereceived", received.append))
            page.goto(f"http://127.0.0.1:{port}")
            yield page, received
            browser.close()
        finally:
            server.kill()


def wait_for_render(page, received):
    deadline = time.monotonic() + 90
    while not any(b"BackgroundImageMessage" in frame for frame in received):
        assert time.monotonic() < deadline
        page.wait_for_timeout(200)


def test_without_the_key_the_scene_simply_views(demo):
    with viewing(["ns-viewer", "--load-config", demo.release / "config.yml"]) as (page, received):
        wait_for_render(page, received)
        assert not any(b"Ownership" in frame for frame in received)


def test_the_owner_sees_the_verdict_and_flies_through_a_hidden_scene(small_scene, tmp_path):
    run = ns_train(data=small_scene, output_dir=tmp_path, watermark=small_scene, key=tmp_path / "k.iwkey")
    key = Key(replace(Key.load(tmp_path / "k.iwkey").data, label="{6*7}<b>x</b>"))
    key.save(tmp_path / "labelled.iwkey")
    with viewing(["ns-viewer", "--load-config", run / "config.yml"], IWNERF_KEY=str(key.path)) as (page, received):
        page.get_by_text("Ownership: proven").wait_for()
        assert page.get_by_text("0.67 by neurons").is_visible()
        assert page.get_by_alt_text("extracted watermark").evaluate("image => image.naturalWidth") == 32
        assert key.data.label in [field.input_value() for field in page.locator("input:disabled").all()]
        wait_for_render(page, received)
        sent = b"".join(received)
        for private in (key.data.secret, base64.b64encode(key.data.secret), key.data.block[:32], b"iwkey"):
            assert private not in sent
        received.clear()
        page.get_by_label("Hidden scene").check()
        wait_for_render(page, received)


def test_the_panel_shows_during_training(small_scene, tmp_path):
    flags = arguments(data=small_scene, output_dir=tmp_path, watermark_text="A", vis=None, max_num_iterations=10**6)
    with viewing(["ns-train", "iw-nerf-lite", *flags], IWNERF_KEYRING=str(tmp_path / "keys")) as (page, _):
        page.get_by_text("Ownership: proven").wait_for()
        assert page.get_by_alt_text("extracted watermark").is_visible()
