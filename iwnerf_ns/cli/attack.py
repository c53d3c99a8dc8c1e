"""ns-iw-attack"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import tyro

from iwnerf_ns.cli import command
from iwnerf_ns.text import say


def _attack_command(kind: type) -> Callable[..., None]:
    def run(model: Path, /, output_dir: Path, attack: Any) -> None:
        """SUMMARY

        Args:
            model: A run or release folder, its config.yml or a checkpoint; or a splat, a point cloud or a mesh.
            output_dir: A new folder for the attacked copy.
        """
        from iwnerf_ns.attacks.stolen import open_stolen
        from iwnerf_ns.files import new_folder

        with new_folder(output_dir) as folder:
            written = attack.run(open_stolen(model), folder).write(folder).relative_to(folder)
        say(f"Wrote {output_dir / written}")

    run.__annotations__["attack"] = Annotated[kind, tyro.conf.arg(name="")]
    run.__doc__ = (run.__doc__ or "").replace("SUMMARY", kind.__doc__ or "")
    return run


def suite(model: Path, /, output_dir: Path, key: Path | None = None, config: Path | None = None) -> None:
    """Run many attacks and judge each with the key. Run it again to carry on after an interruption.

    Args:
        model: A run folder; a release or a 3D file works too, but has no photos to score against.
        output_dir: Where the table, report.json and the plots go.
        key: The model's key. By default it is looked up in the keyring.
        config: A YAML suite. By default, a quick one.
    """
    from iwnerf_ns.attacks.plan import QUICK, QUICK_3D, Plan
    from iwnerf_ns.attacks.stolen import Asset, open_stolen
    from iwnerf_ns.attacks.suite import key_of, run_suite

    stolen = open_stolen(model)
    plan = Plan.read(config or (QUICK_3D if isinstance(stolen, Asset) else QUICK))
    report = run_suite(stolen, key_of(stolen, model, key), plan, output_dir)
    say(*report.table().splitlines(), f"Report and plots: {output_dir}")


def main(arguments: list[str] | None = None) -> None:
    with command():
        from iwnerf_ns.attacks import ATTACKS

        commands = {name: _attack_command(kind) for name, kind in ATTACKS.items()} | {"suite": suite}
        description = "Attack a model as a thief would, to see what the proof survives."
        tyro.extras.subcommand_cli_from_dict(commands, args=arguments, description=description)
