"""Helpers that several test files share. Run as a program, this is `ns-train` with a fixed secret."""

import contextlib
import hashlib
import itertools
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest
import tyro

from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import Record, find_records
from iwnerf_ns.marks.secret import Secret

TINY = {
    "max-num-iterations": 6,
    "watermark-steps": 8,
    "vis": "none",
    "timestamp": "run",
    "pipeline.datamanager.train-num-rays-per-batch": 64,
    "pipeline.model.architecture.grid.log2-size": 10,
    "pipeline.model.architecture.proposal.log2-size": 10,
}
OWN_ARCHITECTURE = {name: None for name in TINY if "architecture" in name}


def secret(number):
    return Secret(hashlib.sha256(str(number).encode()).digest())


@contextlib.contextmanager
def fixed_secret(name=0, year=2030):
    """Keys made meanwhile get their secrets from this name, and records their dates from a clock of their own.

    A pattern depends on both, so it is then the same in every run.
    """
    names = itertools.chain([f"owner {name}"], (f"owner {name} {number}" for number in itertools.count(2)))
    source = SimpleNamespace(token_bytes=lambda _: secret(next(names)).value)
    dates = (f"{year}-01-01T00:{second // 60:02}:{second % 60:02}Z" for second in itertools.count())
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch("iwnerf_ns.marks.secret.secrets", source))
        for module in ("masters", "splats"):
            stack.enter_context(mock.patch(f"iwnerf_ns.stamp.{module}.now", lambda: next(dates)))
        yield


def stranger(key, number):
    """A key like this one, with an unrelated secret."""
    return Key(replace(key.data, secret=secret(number).value, label=f"stranger {number}"))


def with_weights(key, **changes):
    return Key(replace(key.data, weights=replace(key.data.weights, **changes)))


def copy_keys(source, folder):
    """Keys, records and copies' entries, as a backup has them."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in source.glob("*.iw*"):
        (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / path.name)
    return folder


def named(report):
    return sorted(licensee.label for licensee in report.licensees)


def wrong_key(key_file, folder):
    """Another secret with this key's record beside it, so that pictures are located and really tested."""
    right = Key.load(key_file)
    key = stranger(right, 0)
    key.save(folder / "wrong.iwkey")
    for record in find_records([right])[right.id].readable:
        Record.save(key, record.statement, record.model_bytes(), record.landmarks_bytes())
    return key.path


def arguments(**flags):
    """Flags for a tiny run. None drops one."""
    merged = TINY | {name.replace("__", ".").replace("_", "-"): value for name, value in flags.items()}
    return [str(part) for name, value in merged.items() if value is not None for part in (f"--{name}", value)]


def configure(method="iw-nerf-lite", extra=(), **flags):
    from iwnerf_ns.plugin.config import IwTrainerConfig
    from iwnerf_ns.plugin.methods import preset

    parsed = tyro.conf.SuppressFixed[tyro.conf.FlagConversionOff[IwTrainerConfig]]
    return tyro.cli(parsed, default=preset(method), args=[*arguments(**flags), *extra])


def ns_train(method="iw-nerf-lite", extra=(), **flags):
    """nerfstudio's own `ns-train` main, in this process. Returns the run folder."""
    from nerfstudio.scripts.train import main

    from iwnerf_ns.plugin.config import IwTrainerConfig

    # With --load-config, the configuration that runs is another object.
    with mock.patch.object(IwTrainerConfig, "setup", autospec=True, side_effect=IwTrainerConfig.setup) as setup:
        main(configure(method, extra, **flags))
    return setup.call_args.args[0].get_base_dir()


@contextlib.contextmanager
def refusal(capsys, *words):
    """Expects exit status 2 and one line on stderr that holds these words."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as stopped:
        yield
    output = capsys.readouterr()
    assert stopped.value.code == 2
    assert len(output.err.strip().splitlines()) == 1, output.err
    assert all(word in output.err for word in words), output.err
    assert "PROVEN" not in output.out


def python(code, *args, **options):
    return subprocess.run([sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True, **options)


if __name__ == "__main__":
    from nerfstudio.scripts.train import entrypoint

    with fixed_secret("demo"):
        entrypoint()
