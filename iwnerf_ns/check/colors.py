"""The colour test of one record: its best sightings are located, read, and tested against each of its labels."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture.pictures import resize, size_within, to_pixels
from iwnerf_ns.check.evidence import ColorFinding, Evidence, Tested, Tries
from iwnerf_ns.check.readers import Reader
from iwnerf_ns.evidence.colors import ColorEvidence
from iwnerf_ns.evidence.verdict import DECISIVE_LOG10_P, NAMED_LOG10_P, SUGGESTIVE_LOG10_P, is_proven
from iwnerf_ns.locate.overlay import Overlay
from iwnerf_ns.locate.search import Index
from iwnerf_ns.locate.sightings import Sighting, locate
from iwnerf_ns.report.findings import Match, Place, RadianceResult

STAGES = (3, 12)
"""Views tested at first, and in all if those leave any doubt."""
SETS = STAGES[-1] + len(STAGES)
"""Each view alone, and each stage's together."""
RIVAL_SHARE = 0.25
"""Of a located sighting's matches."""
SHOWN_VIEWS = 3
SHOWN_AREA = 560 * 420
MARGIN = 4


@dataclass(frozen=True)
class Candidate:
    file: str
    sighting: Sighting


@dataclass(frozen=True)
class TestedView:
    candidate: Candidate
    overlay: Overlay
    reading: Any

    @property
    def name(self) -> str:
        return f"{self.candidate.file} {self.candidate.sighting.picture.caption}".strip()

    @property
    def place(self) -> Place:
        picture = self.candidate.sighting.picture
        outline = [(x, y) for x, y in (self.overlay.outline / picture.size).clip(0, 1).round(4).tolist()]
        return Place(self.candidate.file, "colours", picture.seconds, outline)


def possible_sets(candidates: int) -> int:
    """How many sets of views may be tested, given this many candidates."""
    alone = min(candidates, STAGES[-1])
    pooled = sum(candidates > stage_before for stage_before in (1, *STAGES[:-1]))
    return alone + pooled


def tries(reader: Reader, sets: int) -> Tries:
    return Tries(reader.record.key, sets * len(reader.labels))


def read_views(reader: Reader, index: Index, candidates: Iterable[Candidate]) -> Iterator[TestedView]:
    """Those that can be located, in order. No pattern takes part."""
    located: list[tuple[Sighting, NDArray]] = []
    for candidate in candidates:
        sighting = candidate.sighting
        if any(_adds_nothing(sighting, *earlier) for earlier in located):
            continue
        if overlay := locate(sighting, reader.scene, reader.pixel, index):
            located.append((sighting, overlay.outline))
            yield TestedView(candidate, overlay, reader.read(overlay))


def _adds_nothing(sighting: Sighting, located: Sighting, outline: NDArray) -> bool:
    """A symmetric thing lines up mirrored too, and only one way holds the pattern, so a close rival is tested too."""
    is_rival = sighting.mirrored != located.mirrored and sighting.score > RIVAL_SHARE * located.score
    return sighting.picture is located.picture and sighting.is_within(outline) and not is_rival


def color_evidence(reader: Reader, located: Iterator[TestedView]) -> list[Evidence]:
    """Empty if nothing was located. Views are read only as a stage needs them."""
    views: list[TestedView] = []
    sets: dict[str, list[ColorEvidence]] = {label: [] for label in reader.labels}
    for count in STAGES:
        if not (further := list(itertools.islice(located, count - len(views)))):
            break
        views += further
        test = reader.test([view.reading for view in views], len({view.candidate.file for view in views}))
        sets = {label: earlier + test(label) for label, earlier in sets.items()}
        if is_settled([_best(found).log10_p for found in sets.values()]):
            break
    if not views:
        return []
    reported = reported_labels({label: _best(found).log10_p for label, found in sets.items()})
    findings = [_finding(reader, views, label, sets[label], illustrated=label == reported[0]) for label in reported]
    captions: dict[str, list[str]] = {}
    for view in views:
        captions.setdefault(view.candidate.file, []).append(view.candidate.sighting.picture.caption)
    return [*findings, *(Tested(file, f"colours {', '.join(each)}".strip(", ")) for file, each in captions.items())]


def proves(evidence: list[Evidence]) -> bool:
    """With room for any number of tries and keys."""
    return any(isinstance(each, ColorFinding) and is_proven(each.result.log10_p, 10**8) for each in evidence)


def reported_labels(log10_ps: dict[str, float]) -> list[str]:
    """The strongest, and then any others that might be named."""
    strongest, *others = sorted(log10_ps, key=log10_ps.__getitem__)
    return [strongest, *(label for label in others if log10_ps[label] < NAMED_LOG10_P)]


def _best(sets: list[ColorEvidence]) -> ColorEvidence:
    """Where none shows anything, the one with the most views."""
    return min(sets, key=lambda each: (each.log10_p if each.log10_p < SUGGESTIVE_LOG10_P else 0, -len(each.views)))


def is_settled(log10_ps: list[float]) -> bool:
    """One pattern is far past proof, and no other is on its way to being named."""
    allowed = [log10_p + math.log10(len(log10_ps) * SETS) for log10_p in log10_ps]
    in_doubt = any(2 * NAMED_LOG10_P < log10_p < SUGGESTIVE_LOG10_P for log10_p in allowed)
    return min(allowed) < DECISIVE_LOG10_P and not in_doubt


def _finding(
    reader: Reader, views: list[TestedView], label: str, sets: list[ColorEvidence], illustrated: bool
) -> ColorFinding:
    best = _best(sets)
    alone = {each.views[0]: each.log10_p for each in sets if len(each.views) == 1}
    # A view is said to hold the pattern only on its own evidence, unless it took them all to show it.
    holding = [view for view in alone if alone[view] < NAMED_LOG10_P] or list(best.views)
    clearest = [views[view] for view in sorted(holding, key=alone.__getitem__)]
    is_found = best.log10_p < NAMED_LOG10_P
    strength = reader.strength([view.reading for view in clearest[:SHOWN_VIEWS]], label) if is_found else None
    names = [views[view].name for view in best.views]
    result = RadianceResult(best.z, best.log10_p, reader.basis, names, best.parts.tolist(), strength)
    matches = [_match(reader, view, label) for view in clearest[:SHOWN_VIEWS]] if is_found and illustrated else []
    return ColorFinding(reader.record.key, reader.record, label, result, [view.place for view in clearest], matches)


def _match(reader: Reader, view: TestedView, label: str) -> Match:
    picture, overlay = view.candidate.sighting.picture, view.overlay
    whole = resize(picture.pixels, size_within(*picture.size, SHOWN_AREA))
    rows, columns = np.nonzero(overlay.matched)
    region = np.s_[
        max(rows.min() - MARGIN, 0) : rows.max() + MARGIN, max(columns.min() - MARGIN, 0) : columns.max() + MARGIN
    ]
    suspect = to_pixels(np.where(overlay.inside[..., None], overlay.colors, 0.8))
    return Match(view.name, view.place, whole, suspect[region], reader.owners_view(overlay.shot, label)[region])
