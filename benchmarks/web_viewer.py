"""Screenshots of a splat in Spark, a WebGL viewer, in headless Chromium. The page is served from memory."""

import io
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from iwnerf_ns.capture.pictures import Pixels
from iwnerf_ns.geometry.camera import View

ORIGIN = "http://127.0.0.1"
PAGE = """<!doctype html><body style="margin: 0">
<script type="importmap">{"imports": {
  "three": "/three/build/three.module.js", "three/addons/": "/three/examples/jsm/",
  "spark": "/@sparkjsdev/spark/dist/spark.module.js"}}</script>
<script type="module">
import * as THREE from "three";
import { SparkRenderer, SplatMesh } from "spark";
const renderer = new THREE.WebGLRenderer({preserveDrawingBuffer: true}), scene = new THREE.Scene();
const spark = new SparkRenderer({renderer, autoUpdate: false}), splat = new SplatMesh({url: "/NAME"});
document.body.appendChild(renderer.domElement);
scene.add(spark, splat);
await splat.initialized;
window.show = async ([pose, degrees, width, height, backdrop]) => {
  const camera = new THREE.PerspectiveCamera(degrees, width / height, 0.01, 1000);
  camera.applyMatrix4(new THREE.Matrix4().set(...pose, 0, 0, 0, 1));
  camera.updateMatrixWorld();
  scene.background = new THREE.Color(backdrop);
  renderer.setSize(width, height);
  for (let frame = 0; frame < 2; frame++) {
    await spark.update({scene, camera});
    renderer.render(scene, camera);
  }
};
</script>"""


def screenshots(splat: Path, node_modules: Path, shots: list[tuple[View, str]]) -> Iterator[Pixels]:
    """Each shot is a camera and a CSS colour. `node_modules` holds npm's three and @sparkjsdev/spark."""

    def serve(route) -> None:  # noqa: ANN001
        name = route.request.url.removeprefix(f"{ORIGIN}/")
        if name == "index.html":
            route.fulfill(body=PAGE.replace("NAME", splat.name), content_type="text/html")
        elif (path := splat if name == splat.name else node_modules / name).is_file():
            route.fulfill(path=path)
        else:
            route.abort()

    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--enable-unsafe-swiftshader", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        page.route(f"{ORIGIN}/**", serve)
        page.set_default_timeout(90_000)
        page.goto(f"{ORIGIN}/index.html")
        page.wait_for_function("window.show !== undefined")
        for view, backdrop in shots:
            page.set_viewport_size({"width": view.width, "height": view.height})
            degrees = 2 * np.degrees(np.arctan(view.cy / view.fy))
            page.evaluate("show", [list(view.pose), degrees, view.width, view.height, backdrop])
            yield np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))
