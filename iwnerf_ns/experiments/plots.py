"""One column of an experiment's table, beside the published one."""

import re
from typing import Any

from matplotlib.figure import Figure

from iwnerf_ns.experiments.measures import Rows

LAST_NUMBER = re.compile(r"(.*?)(?:\w+=)?(\d+(?:\.\d+)?)\D*$")


def _name(row: dict[str, Any]) -> str:
    return " ".join(filter(None, [row["run"], row.get("step")])).replace("$", r"\$")


def bars(rows: Rows, column: str) -> Figure:
    figure = Figure((9, 1.5 + 0.3 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xlabel=column)
    for name, label, offset in ((column, "measured", -0.2), (f"published {column}", "published", 0.2)):
        places = [place + offset for place in range(len(rows))]
        axes.barh(places, [row.get(name) or 0 for row in rows], 0.4, label=label)
    axes.set_yticks(range(len(rows)), list(map(_name, rows)), fontsize=8)
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def curves(rows: Rows, column: str, against: str) -> Figure:
    """Rows whose names differ only in their last number make one curve. A row with no number is a level line."""
    figure = Figure((8, 5), layout="constrained")
    axes = figure.add_subplot(xlabel=against, ylabel=column)
    for name, source, style in ((column, "measured", "o-"), (f"published {column}", "published", "s--")):
        points: dict[str, list[tuple[float, float]]] = {}
        for row in (row for row in rows if row.get(name) is not None):
            if parts := LAST_NUMBER.match(_name(row)):
                points.setdefault(parts[1].strip(), []).append((float(parts[2]), row[name]))
            else:
                axes.axhline(row[name], color="grey", linestyle=":", label=f"{_name(row)} {source}")
        for curve, pairs in points.items():
            axes.plot(*zip(*sorted(pairs), strict=True), style, label=f"{curve} {source}".strip())
    figure.legend(loc="outside lower center", ncols=2, fontsize=8)
    return figure
