"""Every figure in docs/benchmarks.md: python benchmarks/run.py --scenes DIR --logo FILE --work DIR [SECTION ...]"""

from pkgutil import resolve_name
from typing import Annotated

import tyro

from bench import Bench

SECTIONS = {
    "scenes": "quality:scenes",
    "captures": "captures:captures",
    "earlier-captures": "captures:earlier_captures",
    "cost": "quality:cost_of_marks",
    "media": "quality:hidden_scene",
    "paper": "quality:paper_carrier",
    "nerfacto": "curves:against_nerfacto",
    "baseline": "earlier:against_baseline",
    "gpu": "gpu:everything",
    "step-cost": "gpu:step_costs",
    "commands": "commands:commands",
    "scale": "scale:ten_times",
    "attacks": "attacks:suites",
    "limits": "attacks:limits",
    "wrong-keys": "false_proofs:wrong_keys",
    "wrong-patterns": "false_proofs:wrong_patterns",
    "licensees": "copies:licensees",
    "collusions": "copies:other_collusions",
    "new-views": "leaks:new_views",
    "haystacks": "leaks:haystacks",
    "long-videos": "leaks:long_videos",
    "exports": "exports:exports",
    "splats": "splats:real_splats",
    "web-viewer": "splats:web_viewer",
    "large-splats": "splats:large_splats",
    "across-kinds": "splats:across_kinds",
    "wrong-points": "false_proofs:wrong_points",
}
"""Each is imported only to run, so that `gpu` needs none of the mesh libraries."""
NEED_MORE = ("gpu", "earlier-captures", "baseline", "web-viewer")


def main(bench: Annotated[Bench, tyro.conf.arg(name="")], sections: tyro.conf.Positional[tuple[str, ...]] = ()) -> None:
    """Run these sections, or all that need no GPU, baseline or npm package. Results are kept in WORK/results."""
    for name in sections or [name for name in SECTIONS if name not in NEED_MORE]:
        resolve_name(SECTIONS[name])(bench)


if __name__ == "__main__":
    tyro.cli(main)
