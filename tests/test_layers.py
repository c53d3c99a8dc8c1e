import ast
from graphlib import TopologicalSorter
from pathlib import Path

import iwnerf_ns

LAYERS = [
    "cli",
    "experiments",
    "demo",
    "attacks",
    "plugin",
    "stamp",
    "check",
    "format1",
    "report",
    "evidence",
    "marks",
    "field",
    "locate",
    "color",
    "points",
    "geometry",
    "intake",
    "capture",
    "files",
    "errors",
    "text",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names if node.module != "iwnerf_ns")
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down():
    root = Path(iwnerf_ns.__file__).parent
    for path in root.glob("*/**/*.py"):
        own = LAYERS.index(path.relative_to(root).parts[0])
        for module in imports(path):
            if module.startswith("iwnerf_ns."):
                assert LAYERS.index(module.split(".")[1]) >= own, f"{path} imports {module}"


def test_no_imports_form_a_cycle_even_inside_functions():
    root = Path(iwnerf_ns.__file__).parent
    names = {path: ".".join(path.relative_to(root.parent).with_suffix("").parts) for path in root.rglob("*.py")}
    graph = {name.removesuffix(".__init__"): set(imports(path)) for path, name in names.items()}
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)
