"""The verdict in words for a non-specialist. The console and the HTML report say the same."""

import math

from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.report.findings import Report

WEAK = 0.3


def odds(log10_p: float) -> str:
    return f"less than 1 in 10^{math.floor(-log10_p)}" if log10_p <= -3 else f"up to {10**log10_p:.2g}"


def strength(value: float | None) -> str:
    return "" if value is None else f", {max(value, 0):.0%} as strong as in the released model"


def rests_on_record(report: Report) -> bool:
    by_weights = report.weights is not None and is_proven(report.weights.log10_p, report.keys_tried)
    return report.proven and not by_weights and report.radiance is not None and report.radiance.basis == "record"


def headline(report: Report) -> str:
    if report.proven and report.key:
        name = f'"{report.key.label}" ({report.key.id})' if report.key.label else report.key.id
        return f"PROVEN: these files contain material derived from the key {name}."
    if report.weights is None and report.radiance is None:
        return "NOT PROVEN: no test could be run, so this says nothing about whether the files are marked."
    keys = "this key" if report.keys_tried == 1 else f"any of the {report.keys_tried} keys"
    return f"NOT PROVEN: the tests did not find enough of the marks of {keys}."


def explanation(report: Report) -> list[str]:
    lines = []
    if report.weights or report.radiance:
        lines.append(
            f"The chance that unrelated files would match this well is {odds(report.log10_p)}; "
            "proof needs 1 in 2^64 (about 10^19) or less."
        )
    if weights := report.weights:
        moved = f", after putting {weights.realigned} moved neurons back" if weights.realigned and report.proven else ""
        lines.append(f"Weights: chance {odds(weights.log10_p)}{strength(weights.strength)}{moved}.")
    if radiance := report.radiance:
        views = f"{len(radiance.views)} view{'s' * (len(radiance.views) != 1)}"
        lines.append(f"Colours, in {views}: chance {odds(radiance.log10_p)}{strength(radiance.strength)}.")
    if rests_on_record(report) and report.key:
        lines.append(
            "This result takes its geometry from the owner's record. It holds only if the fingerprint "
            f"{report.key.fingerprint} was published before the claimant saw these files."
        )
    elif report.proven:
        lines.append("This result is unconditional: it uses the secret and these files, and nothing else.")
    strengths = [test.strength for test in (report.weights, report.radiance) if test and test.strength is not None]
    if report.proven and strengths and max(strengths) < WEAK:
        lines.append("The mark is weak. A heavily processed copy looks like this, and so does a mark that was planted.")
    return lines + report.notes
