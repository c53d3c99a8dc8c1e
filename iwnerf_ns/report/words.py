"""The verdict in words for a non-specialist. The console and the HTML report say the same."""

import math

from iwnerf_ns.evidence.verdict import is_proven
from iwnerf_ns.report.findings import Examined, Licensee, Place, Report

WEAK = 0.3
LISTED = 5


def odds(log10_p: float) -> str:
    return f"less than 1 in 10^{math.floor(-log10_p)}" if log10_p <= -3 else "no better than chance"


def strength(value: float | None) -> str:
    return "" if value is None else f", {max(value, 0):.0%} as strong as in the released model"


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def clock(seconds: float) -> str:
    tenths = round(10 * seconds)
    return f"{tenths // 600}:{tenths % 600 / 10:04.1f}"


def rests_on_record(report: Report) -> bool:
    by_weights = report.weights is not None and is_proven(report.weights.log10_p, report.keys_tried)
    return report.proven and not by_weights and report.radiance is not None and report.radiance.basis == "record"


def headline(report: Report) -> str:
    if report.proven and report.key:
        scene = f'the scene "{report.key.scene}"' if report.key.scene else "the scene"
        return f"PROVEN: these files contain material derived from {scene}, marked with the key {report.key.id}."
    tested = count(sum(file.tested for file in report.examined), "file")
    keys = "this key" if report.keys_tried == 1 else f"any of the {report.keys_tried} keys"
    if report.outcome == "not-found":
        return f"NOT FOUND: the marks of {keys} were not found in the {tested} that could be tested."
    if not any(file.tested for file in report.examined):
        return "NOT TESTED: no test could be run, so this says nothing about whether the files are marked."
    return f"NOT TESTED in full: no mark was found in {tested}, but some of the check could not be run."


def copy_name(licensee: Licensee) -> str:
    return f'the copy made for "{licensee.label}"' if licensee.label else "the copy that has no label"


def licensee_lines(report: Report) -> list[str]:
    """Never who leaked it: whoever has a licensee's pictures can plant that licensee's pattern."""
    if report.proven and not report.licensees:
        return ["No licensee is named: no copy's own pattern was found clearly enough."]
    lines = []
    for licensee in report.licensees:
        if licensee.by == "pattern":
            chance = f"the chance of that by accident is {odds(licensee.log10_p)}{strength(licensee.strength)}"
            lines.append(f"They carry the pattern of {copy_name(licensee)}: {chance}.")
        elif licensee.by == "grid":
            lines.append(f"They hold the grid of {copy_name(licensee)}, bit for bit.")
        else:
            lines.append(f"This key marked only {copy_name(licensee)}.")
    return lines


def place_name(place: Place) -> str:
    return place.path + ("" if place.seconds is None else f" at {clock(place.seconds)}")


def place_lines(report: Report) -> list[str]:
    places = list(dict.fromkeys(f"the {place.mark} of {place_name(place)}" for place in report.found))
    more = f", and {len(places) - LISTED} more" * (len(places) > LISTED)
    return [f"Found in {'; '.join(places[:LISTED])}{more}."] if places else []


def measurement_lines(report: Report) -> list[str]:
    lines = []
    if report.proven:
        lines.append(
            f"The chance that unrelated files would match this well is {odds(report.log10_p)}; "
            "proof needs 1 in 2^64 (about 10^19) or less."
        )
    elif report.log10_p <= -3:
        lines.append(f"The best match has a chance of {odds(report.log10_p)}. Proof needs 1 in 10^19 or less.")
    if weights := report.weights:
        moved = f", after putting {weights.realigned} moved neurons back" if weights.realigned and report.proven else ""
        lines.append(f"Weights: {odds(weights.log10_p)}{strength(weights.strength if report.proven else None)}{moved}.")
    if radiance := report.radiance:
        where = f"in {count(len(radiance.views), 'view')}" if radiance.views else "point by point"
        lines.append(f"Colours, {where}: {odds(radiance.log10_p)}.")
    return lines


def caveats(report: Report) -> list[str]:
    lines = []
    if rests_on_record(report) and report.key:
        lines.append(
            "This result takes its geometry from the owner's record. It holds only if the fingerprint "
            f"{report.key.fingerprint} was published before the claimant saw these files."
        )
    elif report.proven:
        lines.append(
            "This result is unconditional: nothing that the claimant supplies could have been tuned to give it."
        )
    strengths = [test.strength for test in (report.weights, report.radiance) if test and test.strength is not None]
    if report.proven and strengths and max(strengths) < WEAK:
        lines.append(
            "The mark is weak. A heavily processed or pooled copy looks like this, and so does a mark that was planted."
        )
    return lines + report.notes


def untested_lines(report: Report) -> list[str]:
    """One line for each reason why files, or a part of one, were not tested."""
    by_note: dict[str, list[Examined]] = {}
    for file in report.examined:
        if not file.tested and file.note:
            by_note.setdefault(file.note, []).append(file)
    lines = []
    for note, files in by_note.items():
        others = f" and {count(len(files) - 1, 'other file')}" * (len(files) > 1)
        lines.append(f"Not tested: {files[0].path}{others}: {note}.")
    more = [f"The report lists {count(len(lines) - 2 * LISTED, 'more reason')}."] * (len(lines) > 2 * LISTED)
    partly = [f"{file.path}: {file.note}." for file in report.examined if file.tested and "; " in file.note]
    return lines[: 2 * LISTED] + more + [line for line in partly if " not " in line][:LISTED]


def explanation(report: Report) -> list[str]:
    return [
        *licensee_lines(report),
        *place_lines(report),
        *measurement_lines(report),
        *caveats(report),
        *untested_lines(report),
    ]
