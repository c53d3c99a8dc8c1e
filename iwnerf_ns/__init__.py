"""Watermarked NeRFs for nerfstudio: `release` a trained scene, and `extract` the proof from a suspect copy."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from iwnerf_ns.check.ownership import extract
    from iwnerf_ns.errors import InputError
    from iwnerf_ns.report.findings import Report
    from iwnerf_ns.stamp.receipt import Receipt
    from iwnerf_ns.stamp.release import release

__all__ = ["InputError", "Receipt", "Report", "extract", "release"]
_HOMES = {
    "InputError": "errors",
    "Receipt": "stamp.receipt",
    "Report": "report.findings",
    "extract": "check.ownership",
    "release": "stamp.release",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that a check does not wait for nerfstudio."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
