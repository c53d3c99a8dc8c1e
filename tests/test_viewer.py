"""nerfstudio's real viewer, in headless Chromium, on loopback."""

import base64
import contextlib
import io
import json
import os
import shlex
import shutil
import socket
import subprocess
import time
from dataclasses import replace

import msgpack
import numpy as np
import pytest
from PIL import Image

import iwnerf_ns
from iwnerf_ns.evidence.watermark import psnr
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint
from iwnerf_ns.geometry.camera import spread_out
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
            page.set_default_timeout(60_000)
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


def picture_when(page, received, wanted):
    """The first picture from the server that is as wanted."""
    deadline = time.monotonic() + 90
    while True:
        frames, received[:] = [frame for frame in received if b"BackgroundImageMessage" in frame], []
        for message in (message for frame in frames for message in msgpack.unpackb(frame)):
            if message["type"] == "BackgroundImageMessage":
                pixels = np.asarray(Image.open(io.BytesIO(message["rgb_bytes"])))
                if wanted(pixels):
                    return pixels
        assert time.monotonic() < deadline
        page.wait_for_timeout(200)


def shown_command(page):
    command = shlex.split(page.get_by_role("dialog").locator("pre").inner_text())
    page.get_by_role("button", name="Close").click()
    return command


def test_a_client_opens_on_a_good_view_and_every_output_and_tab_works(framed_release, tmp_path):
    folder = shutil.copytree(framed_release, tmp_path / "our scene")
    saved = Checkpoint.read(require_checkpoint(folder))
    (start,) = spread_out(saved.header.views, 1)

    def is_the_training_view(pixels):
        height, width, _ = pixels.shape
        focal = start.fy * height / start.height
        view = replace(start, fx=focal, fy=focal, cx=width / 2, cy=height / 2, width=width, height=height)
        return psnr(pixels, saved.scene().shoot(view).pixels) > 25

    with viewing(["ns-viewer", "--load-config", folder / "config.yml"]) as (page, received):
        wait_for_render(page, received)
        assert not any(b"Ownership" in frame for frame in received), "a client has no key"
        seen = [picture_when(page, received, is_the_training_view)]

        def is_new(pixels):
            small = [np.asarray(Image.fromarray(each).resize((16, 16))).astype(int) for each in (pixels, *seen)]
            return all(np.abs(small[0] - earlier).mean() > 0.5 for earlier in small[1:])

        for output in ("depth", "normals", "expected_depth", "accumulation"):
            page.get_by_label("Output type").first.click()
            page.get_by_role("option", name=output, exact=True).click()
            seen = [*seen[:1], picture_when(page, received, is_new)]
            assert output == "accumulation" or seen[-1].std((0, 1)).max() > 15

        page.get_by_role("tab", name="Export").click()
        page.get_by_role("button", name="Generate Command").first.click()
        assert shown_command(page)[:4] == ["ns-export", "pointcloud", "--load-config", str(folder / "config.yml")]

        page.get_by_role("tab", name="Render").click()
        for _ in range(2):
            page.get_by_role("button", name="Add Keyframe").click()
            page.mouse.move(200, 400)
            page.mouse.down()
            page.mouse.move(210, 400)
            page.mouse.up()
            page.wait_for_timeout(1000)
        page.get_by_role("button", name="Generate Command").click()
        command = shown_command(page)
    (path,) = (folder / "camera_paths").iterdir()
    assert command[3:6] == [str(folder / "config.yml"), "--camera-path-filename", str(path)] and len(command) == 8
    flight = json.loads(path.read_text())
    assert len(flight["keyframes"]) == 2 and len(flight["camera_path"]) > 10


def test_the_owner_sees_the_verdict_and_flies_through_a_hidden_scene(small_scene, tmp_path):
    marks = {"label": '{6*7}<b>x</b> *a* "\\ 株式会社' + "W" * 60, "key": tmp_path / "k.iwkey", "radiance_strength": 0}
    run = ns_train(data=small_scene, output_dir=tmp_path, watermark=small_scene, **marks)
    iwnerf_ns.release(run, tmp_path / "copy", marks["key"])
    key = Key.load(marks["key"])
    with viewing(["ns-viewer", "--load-config", run / "config.yml"], IWNERF_KEY=str(key.path)) as (page, received):
        page.get_by_text("Ownership: proven").wait_for()
        assert page.get_by_text("0.67 by neurons").is_visible()
        assert page.get_by_alt_text("extracted watermark").evaluate("image => image.naturalWidth") == 32
        label = page.get_by_text(key.data.label)
        assert label.bounding_box()["x"] + label.bounding_box()["width"] <= page.viewport_size["width"]
        wait_for_render(page, received)
        sent = b"".join(received)
        for private in (key.data.secret, base64.b64encode(key.data.secret), key.data.weights.block[:32], b"iwkey"):
            assert private not in sent
        received.clear()
        page.get_by_label("Hidden scene").check()
        wait_for_render(page, received)


def test_the_panel_claims_no_more_than_it_tested(demo, tmp_path):
    command = ["ns-viewer", "--load-config", demo.release / "config.yml"]
    with viewing(command, IWNERF_KEY=str(demo.wrong_key(tmp_path))) as (page, received):
        page.get_by_text("The colours were not tested here").wait_for()
        assert not any(b"Ownership" in frame or b"not proven" in frame for frame in received)


def test_the_panel_shows_during_training(small_scene, tmp_path):
    flags = arguments(data=small_scene, output_dir=tmp_path, watermark_text="A", vis=None, max_num_iterations=10**6)
    with viewing(["ns-train", "iw-nerf-lite", *flags], IWNERF_KEYRING=str(tmp_path / "keys")) as (page, _):
        page.get_by_text("Ownership: proven").wait_for()
        assert page.get_by_alt_text("extracted watermark").is_visible()
