"""All that needs a GPU, in one offline command: benchmarks/run.py gpu. Each result is written as it comes.

With `--tiny`, the same code runs on a CPU in a minute or two, and its figures mean nothing.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

import iwnerf_ns
from iwnerf_ns.field import backend
from iwnerf_ns.field.checkpoint import Checkpoint, require_checkpoint
from iwnerf_ns.plugin.fit import score

from bench import Bench
from speed import GPU, seconds, trainer_for
from step_cost import step_cost

HERE = Path(__file__).parent
SCENES = ("chair", "bear")


@dataclass(frozen=True)
class Size:
    nerfacto_steps: int = 7000
    ladder: tuple[int, ...] = (500, 1000, 2000, 4000, 8000)
    """Lengths at which ours is trained, each on its own schedule."""
    timed_steps: int = 100
    scored_pixels: int = 4_000_000
    flags: tuple[object, ...] = ()
    """For whole `ns-train` commands."""


TINY = Size(2, (2,), 1, 2000, ("--max-num-iterations", 2, "--watermark-steps", 2, "--radiance-strength", 0))


def size_of(bench: Bench) -> Size:
    return TINY if bench.tiny else Size()


def quality(trainer: Any, bench: Bench) -> float:
    """Held-out PSNR by the same code and on the same pixels for either method."""
    from iwnerf_ns.plugin.data.dataset import PhotoDataset

    outputs = trainer.pipeline.datamanager.dataparser.get_dataparser_outputs("test")
    return score(trainer.pipeline.eval().model, PhotoDataset(outputs), size_of(bench).scored_pixels).psnr


def pace(trainer: Any, bench: Bench) -> dict[str, float]:
    """A step's time, and rendering as `ns-render` and the viewer do it."""
    pipeline = trainer.pipeline.train()
    step = seconds(lambda: trainer.train_iteration(trainer.step), size_of(bench).timed_steps)
    camera = pipeline.eval().datamanager.eval_dataset.cameras[:1].to(pipeline.device)
    render = torch.no_grad()(lambda: pipeline.model.get_outputs_for_camera(camera)["rgb"])
    render()
    held = torch.cuda.memory_allocated()
    if GPU:
        torch.cuda.reset_peak_memory_stats()
    rays_per_s = int(camera.width * camera.height) / seconds(render, 3)
    # Tensors only: tinycudann's own scratch memory is not seen.
    extra_gb = (torch.cuda.max_memory_allocated() - held) / 1e9
    return {"step_ms": 1000 * step, "render_rays_per_s": rays_per_s, "render_extra_gb": extra_gb}


def nerfacto(bench: Bench, scene: str, steps: int) -> Any:
    from iwnerf_ns.attacks.nerfacto import nerfacto_config, train_nerfacto

    folder = Path(tempfile.mkdtemp(dir=bench.work))
    return train_nerfacto(nerfacto_config(bench.scenes / scene, folder, steps, small=bench.tiny))


def nerfacto_quality(bench: Bench, scene: str) -> None:
    """Runs in a process of its own."""
    steps = size_of(bench).nerfacto_steps
    bench.once(f"gpu-nerfacto-quality-{scene}", lambda: {"psnr": quality(nerfacto(bench, scene, steps), bench)})


def nerfacto_qualities(bench: Bench) -> dict[str, float]:
    """nerfacto is bound by the host, so the scenes train at once. Its pace is measured later, alone."""
    code = (
        "import json, sys, pathlib; sys.path.insert(0, sys.argv[1]); import bench, gpu;"
        "paths, tiny, scene = map(pathlib.Path, sys.argv[2:5]), json.loads(sys.argv[5]), sys.argv[6];"
        "gpu.nerfacto_quality(bench.Bench(*paths, 'iw-nerf', tiny=tiny), scene)"
    )
    command = ("python", "-c", code, HERE, bench.scenes, bench.logo, bench.work, json.dumps(bench.tiny))
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(bench.run, *command), SCENES))
    return {scene: bench.once(f"gpu-nerfacto-quality-{scene}", None)["psnr"] for scene in SCENES}


def nerfacto_pace(bench: Bench, scene: str) -> dict[str, Any]:
    from nerfstudio.utils.external import TCNN_EXISTS

    measured = pace(nerfacto(bench, scene, size_of(bench).timed_steps), bench)
    training_s = measured["step_ms"] * size_of(bench).nerfacto_steps / 1000
    return measured | {"training_s": training_s, "back_end": "tcnn" if GPU and TCNN_EXISTS else "torch"}


def ladder(bench: Bench, scene: str, trainers: dict[str, Any]) -> dict[str, float]:
    """PSNR by steps. The last trainer is kept, to be timed once the GPU is free."""
    scores = {}
    for steps in size_of(bench).ladder:
        trainers[scene] = trainer_for(bench, bench.scenes / scene, tempfile.mkdtemp(dir=bench.work), steps)
        scores[str(steps)] = quality(trainers[scene], bench)
    return scores


def our_pace(bench: Bench, scene: str, trainer: Any) -> dict[str, Any]:
    steps = size_of(bench).ladder[0]
    trainer = trainer or trainer_for(bench, bench.scenes / scene, tempfile.mkdtemp(dir=bench.work), steps)
    return pace(trainer, bench) | {
        "back_end": backend.choose("fast", torch.device(trainer.device)).name,
        "cuda_graph": bool(getattr(trainer._run_step, "graph", None)),
        "step": step_cost(trainer),
    }


def comparison(bench: Bench, wanted: float, scores: dict[str, float], stock: dict, ours: dict) -> dict[str, Any]:
    """Ours over nerfacto's. If no length matches nerfacto, the time is the longest's, and a lower bound."""
    matching = [int(steps) for steps, psnr in scores.items() if psnr >= wanted]
    steps = min(matching, default=size_of(bench).ladder[-1])
    return {
        "matched": bool(matching),
        "steps": steps,
        "time_ratio": steps * ours["step_ms"] / 1000 / stock["training_s"],
        "render_ratio": ours["render_rays_per_s"] / stock["render_rays_per_s"],
    }


def whole_run(bench: Bench, name: str, *flags: object, **variables: object) -> dict[str, Any]:
    """`ns-train` on chair, with the logo's full fit."""
    place = ("--output-dir", bench.work / "runs", "--timestamp", name, "--vis", "none")
    marks = ("--watermark", bench.logo, "--key", bench.key("chair", name))
    code = (
        "import sys, torch; from nerfstudio.scripts.train import entrypoint; note = sys.argv.pop(1); entrypoint();"
        "open(note, 'w').write(str(torch.cuda.max_memory_reserved() / 1e9))"
    )
    note, data = bench.work / "gpu-memory", ("--data", bench.scenes / "chair")
    options = (*data, *place, *marks, *flags, *size_of(bench).flags)
    timing = bench.run("python", "-c", code, note, bench.method, *options, **variables)
    fit = Checkpoint.read(require_checkpoint(bench.model("chair", name))).training.fit
    return timing | {"psnr": fit.psnr, "gpu_peak_gb": float(note.read_text())}


def cold_run(bench: Bench, steps: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as empty:
        caches = {name: Path(empty, name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")}
        return whole_run(bench, "cold", "--max-num-iterations", steps, **caches)


def release_and_prove(bench: Bench) -> dict[str, Any]:
    start, key, release = time.perf_counter(), bench.key("chair", "default"), bench.work / "gpu-release"
    iwnerf_ns.release(bench.model("chair", "default"), release, key)
    report = iwnerf_ns.extract(release, key, radiance=True)
    colors = report.radiance.log10_p if report.radiance else None
    found = {"proven": report.proven, "lossless": report.weights.lossless, "colors_log10_p": colors}
    return found | {"seconds": time.perf_counter() - start}


def further_copy(bench: Bench) -> dict[str, Any]:
    """The whole command. A tiny run has no colour mark, so there it only repeats the release."""
    flags = ("--key", bench.key("chair", "default"), "--label", "" if bench.tiny else "Client B")
    return bench.run("ns-iw-release", bench.work / "gpu-release", *flags, "--output-dir", bench.work / "gpu-copy")


def gpu_tests(bench: Bench) -> dict[str, Any]:
    from xml.etree import ElementTree

    results = bench.work / "gpu-tests.xml"
    tests = (HERE.parent / "tests" / "test_gpu_path.py", "-k", "on_a_gpu", "--junitxml", results)
    timing = bench.run("python", "-m", "pytest", "-p", "no:cacheprovider", *tests, accept=(0, 1))
    counts = ElementTree.parse(results).find("testsuite").attrib
    return timing | {name: int(counts[name]) for name in ("tests", "failures", "errors", "skipped")}


def everything(bench: Bench) -> None:
    """A row that fails is named, and the rest still run."""
    if not (GPU or bench.tiny):
        raise SystemExit("there is no GPU here; add --tiny to run the same code on a CPU")
    bench, failed = replace(bench, method="iw-nerf"), []
    bench.work.mkdir(parents=True, exist_ok=True)

    def row(name: str, measure: Any, *arguments: Any) -> Any:
        try:
            return bench.once(f"gpu-{name}", partial(measure, bench, *arguments))
        except Exception as error:
            failed.append(name)
            print(f"gpu-{name} FAILED: {error!r}", file=sys.stderr, flush=True)
            return None

    # What is not timed shares the GPU.
    trainers: dict[str, Any] = {}
    with ThreadPoolExecutor() as pool:
        pool.submit(row, "tests", gpu_tests)
        wanted = pool.submit(row, "nerfacto-psnr", nerfacto_qualities)
        scores = {scene: row(f"ladder-{scene}", ladder, scene, trainers) for scene in SCENES}
    compared = {}
    for scene in SCENES:
        ours = row(f"ours-{scene}", our_pace, scene, trainers.pop(scene, None))
        stock = row(f"nerfacto-{scene}", nerfacto_pace, scene)
        if wanted.result() and scores[scene] and stock and ours:
            compared[scene] = row(f"ratios-{scene}", comparison, wanted.result()[scene], scores[scene], stock, ours)
    row("default-run", whole_run, "default")
    row("proof", release_and_prove)
    row("further-copy", further_copy)
    if compared.get("chair"):
        row("cold-run", cold_run, compared["chair"]["steps"])
    if failed:
        raise SystemExit(f"these rows failed: {', '.join(failed)}")


def step_costs(bench: Bench) -> None:
    """The `iw-nerf` preset's step, plain and compiled, on any device."""

    def measure(scene: str, implementation: str) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as scratch:
            large = replace(bench, method="iw-nerf")
            return step_cost(trainer_for(large, bench.scenes / scene, scratch, 1, implementation=implementation))

    for scene in ("mic", "fox"):
        for implementation in ("torch", "compiled"):
            bench.once(f"step-cost-{scene}-{implementation}", partial(measure, scene, implementation))
