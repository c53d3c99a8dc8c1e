import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import pytest
from filelock import FileLock
from hypothesis import settings

from iwnerf_ns.check import renders
from iwnerf_ns.check.master_reader import NerfReader
from iwnerf_ns.check.splat_reader import SplatReader
from iwnerf_ns.cli import collect_garbage_rarely
from iwnerf_ns.demo.scene import write_scene
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint, tensor_sha256
from iwnerf_ns.format1.reader import BlindReader
from iwnerf_ns.marks.key import Key

import synthetic
from support import copy_keys, fixed_secret, ns_train, wrong_key

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
collect_garbage_rarely()


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """No test touches the user's keyring or downloads anything."""
    from iwnerf_ns.attacks.nerfacto import write_blank_alexnet

    home = tmp_path_factory.mktemp("home")
    write_blank_alexnet(home / "torch" / "hub")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IWNERF_KEYRING", str(home / "keys"))
        patch.setenv("TORCH_HOME", str(home / "torch"))
        patch.delenv("IWNERF_KEY", raising=False)
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        yield


@pytest.fixture(autouse=True)
def _same_patterns_in_every_run(request):
    """A test's own records are dated after those of the fixtures that it shares."""
    with fixed_secret(request.node.name, year=2031):
        yield


@pytest.fixture(scope="session", autouse=True)
def _checks_render_each_view_once():
    """Many tests and their controls check the same models, and no render depends on a key."""
    shots_by_model = {}

    def remembering(build, identify):
        def scene(source):
            if (built := build(source)) is None:
                return None
            shots, shoot = shots_by_model.setdefault(identify(source), {}), built.shoot

            def shoot_once(view):
                if view not in shots:
                    shots[view] = shoot(view)
                return shots[view]

            built.shoot = shoot_once
            return built

        return scene

    def master(reader):
        return reader.record.statement.checkpoint_sha256, reader.record.splat

    def suspect(saved):
        weights = ((name, tensor_sha256(values)) for name, values in saved.tensors.items())
        return saved.header.space, saved.header.architecture, *weights

    with pytest.MonkeyPatch.context() as patch:
        for kind in (NerfReader, SplatReader, BlindReader):
            patch.setattr(kind.scene, "func", remembering(kind.scene.func, master))
        patch.setattr(renders, "_build", remembering(renders._build, suspect))
        yield


@pytest.fixture
def few_landmarks(monkeypatch):
    """For a test that stores a master and never looks for it in a picture."""
    monkeypatch.setattr("iwnerf_ns.locate.landmarks.VIEWS", 2)


@pytest.fixture
def keyring(tmp_path, monkeypatch):
    monkeypatch.setenv("IWNERF_KEYRING", str(tmp_path / "keyring"))
    return tmp_path / "keyring"


@dataclass
class Demo:
    folder: Path
    run: Path
    release: Path
    scene: Path
    key_file: Path
    key: Key
    saved: Checkpoint

    def wrong_key(self, folder):
        return wrong_key(self.key_file, folder)


def pytest_collection_modifyitems(items):
    """Those that need the demo come first, so that other workers have something to do while one trains it."""
    items.sort(key=lambda item: "demo" not in item.fixturenames)


def made_once(name, tmp_path_factory, make):
    """A folder that the first worker to ask for it fills, and all share."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / f"shared-{name}"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.with_suffix(".done").exists():
            make(folder)
            folder.with_suffix(".done").touch()
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """What `ns-iw-demo` leaves: a marked run trained by the real `ns-train`, its key and its release."""
    from iwnerf_ns.cli.demo import main

    def make(folder):
        ns_train_with_fixed_secret = [sys.executable, str(Path(__file__).with_name("support.py"))]
        with mock.patch("iwnerf_ns.demo.tour.NS_TRAIN", ns_train_with_fixed_secret), fixed_secret("stranger"):
            assert main(["--output-dir", str(folder)]) == 0

    folder = made_once("demo", tmp_path_factory, make)
    run, key = folder / "outputs/scene/iw-nerf-lite/demo", folder / "owner.iwkey"
    return Demo(
        folder, run, folder / "release", folder / "scene", key, Key.load(key), Checkpoint.read(require_checkpoint(run))
    )


@dataclass
class Studio:
    keys: Path
    key_file: Path
    copies: dict[str, Path]


@pytest.fixture(scope="session")
def studio(demo, tmp_path_factory):
    """A keyring with the demo's key, after two further licensees have had their copies."""
    import iwnerf_ns

    def make(folder):
        keys = copy_keys(demo.folder, folder / "keys")
        # Each from the copy before, which has no photos and already holds a pattern.
        iwnerf_ns.release(demo.release, folder / "b", keys, "Client B")
        iwnerf_ns.release(folder / "b", folder / "c", keys, "Zoë")

    folder = made_once("studio", tmp_path_factory, make)
    copies = {"Demo": demo.release, "Client B": folder / "b", "Zoë": folder / "c"}
    return Studio(folder / "keys", folder / "keys/owner.iwkey", copies)


@pytest.fixture(scope="session")
def twin(demo, tmp_path_factory):
    """The demo scene trained with no marks, and with the same public seed."""
    from iwnerf_ns.plugin.methods import preset
    from iwnerf_ns.plugin.run import train

    def make(folder):
        config = replace(
            preset("iw-nerf-lite"), unmarked=True, max_num_iterations=250, output_dir=folder, timestamp="twin"
        )
        config.pipeline.datamanager.data = demo.scene
        train(config)

    return made_once("twin", tmp_path_factory, make) / "scene/iw-nerf-lite/twin"


@pytest.fixture(scope="session")
def small_scene(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("small") / "scene", size=32, photos=9)


@pytest.fixture(scope="session")
def framed_release(tmp_path_factory):
    """A forward-facing capture with no bounds and an off-centre lens, trained briefly and released."""
    import iwnerf_ns

    folder = tmp_path_factory.mktemp("framed")
    views = [view.cropped(3, 0, 96, 96) for view in synthetic.facing(12, 101)]
    marks = {"watermark_text": "A", "key": folder / "owner.iwkey", "radiance_strength": 0}
    capture = synthetic.write_capture(folder / "data", views)
    with fixed_secret("framed"):
        run = ns_train(data=capture, output_dir=folder, **marks, **synthetic.BRIEF)
        iwnerf_ns.release(run, folder / "release", folder / "owner.iwkey")
    return folder / "release"
