"""Time and memory on inputs ten times the usual size."""

import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image

from iwnerf_ns.marks.key import Key

from bench import Bench
from false_proofs import secrets
from speed import seconds, trainer_for


def _enlarged(chair: Path, folder: Path, copies: int, zoom: float) -> Path:
    folder.mkdir()
    for split in ("train", "test"):
        meta = json.loads((chair / f"transforms_{split}.json").read_text())
        for index, frame in enumerate(meta["frames"]):
            path = (chair / frame["file_path"]).with_suffix(".png").resolve()
            if zoom != 1:
                with Image.open(path) as image:
                    path = folder / f"{split}{index}.png"
                    image.resize((round(image.width * zoom),) * 2, Image.Resampling.NEAREST).save(
                        path, compress_level=1
                    )
            frame["file_path"] = str(path)
        (folder / f"transforms_{split}.json").write_text(json.dumps(meta | {"frames": meta["frames"] * copies}))
    return folder


def ten_times(bench: Bench) -> None:
    release, key = bench.release("chair"), Key.load(bench.key("chair"))

    def dataset(name: str, copies: int, zoom: float) -> dict:
        trainer = trainer_for(bench, _enlarged(bench.scenes / "chair", out / name, copies, zoom), scratch, 10)
        manager = trainer.config.pipeline.datamanager
        loading = min(seconds(lambda: manager.setup(device=trainer.device).train_rays) for _ in range(3))
        return {"loading_s": loading, "step_ms": 1000 * seconds(lambda: trainer.train_iteration(9), 64)}

    def keyring() -> dict:
        for number, secret in enumerate([*secrets(999, "keyring"), key.secret]):
            Key(replace(key.data, secret=secret.value)).save(out / "keys" / f"{number}.iwkey")
        return bench.run(
            "ns-iw-extract", release, "--output-dir", out / "report", "--weights-only", IWNERF_KEYRING=out / "keys"
        )

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        for name, size in {"usual": (1, 1), "photos": (10, 1), "pixels": (1, 10**0.5)}.items():
            bench.once(f"scale-{name}", partial(dataset, name, *size))
        bench.once("scale-keys", keyring)
