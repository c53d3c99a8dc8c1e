"""The attack suites, on an object and on three real captures."""

from pathlib import Path

from bench import SCENES, Bench

HERE = Path(__file__).parent


def suites(bench: Bench, names: tuple[str, ...] = SCENES, plans: tuple[str, ...] = ("pictures", "models")) -> None:
    for scene in names:
        bench.release(scene)
        for plan in plans:
            out = bench.work / f"suite-{bench.method}-{scene}-{plan}"
            flags = ["--key", bench.key(scene), "--config", HERE / f"suite-{plan}.yml", "--output-dir", out]
            bench.run("ns-iw-attack", "suite", bench.train(scene), *flags)
            print(scene, (out / "report.md").read_text(), sep="\n", flush=True)


def limits(bench: Bench, names: tuple[str, ...] = (*SCENES, "mic")) -> None:
    """mic is small and thin."""
    suites(bench, names, ("limits",))
