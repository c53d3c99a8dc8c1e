"""The colour test of a suspect model. Its header is the thief's to edit, so nothing depends on that alone."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from iwnerf_ns.check.case import Case, keyring_gap
from iwnerf_ns.check.colors import SETS, STAGES, Candidate, color_evidence, proves, read_views, tries
from iwnerf_ns.check.evidence import ColorFinding, Evidence, Tested, Tries, Untested
from iwnerf_ns.check.readers import open_record
from iwnerf_ns.errors import InputError
from iwnerf_ns.evidence.verdict import DECISIVE_LOG10_P
from iwnerf_ns.field.checkpoint import Checkpoint, Header
from iwnerf_ns.field.salvage import is_too_costly
from iwnerf_ns.field.scene import Scene
from iwnerf_ns.field.viewpoints import views_of_surfaces
from iwnerf_ns.format1 import radiance
from iwnerf_ns.format1.reader import blind_strength, own_traces
from iwnerf_ns.geometry.camera import View, spread_out
from iwnerf_ns.geometry.shots import Viewable
from iwnerf_ns.locate.flow import agreement
from iwnerf_ns.locate.search import Index
from iwnerf_ns.locate.sightings import Picture, Sighting, sightings
from iwnerf_ns.marks.key import Key
from iwnerf_ns.marks.record import Record
from iwnerf_ns.report.findings import Place, RadianceResult

SIDE = 400
ROUTES = 3
"""The record's cameras, the model's own, and views of where its surfaces are."""
SAME_FRAME = 0.6
"""The correlation between small renders of two scenes above which they are taken to lie in one frame."""


def _build(saved: Checkpoint) -> Scene | None:
    try:
        return None if is_too_costly(saved) else saved.scene()
    except InputError:
        return None


def _line_up(first: Viewable, second: Viewable, views: list[View]) -> bool:
    small = [view.resized(40, 40) for view in spread_out(views, 2)]
    ours, theirs = (
        np.concatenate([np.ravel(np.gradient(scene.shoot(view).colors.mean(-1))) for view in small])
        for scene in (first, second)
    )
    return agreement(ours, theirs, np.ones(ours.shape, bool)) > SAME_FRAME


class SuspectModel:
    """Renders from its own cameras are made once, whichever records they are searched for."""

    def __init__(self, saved: Checkpoint, file: str) -> None:
        self.saved, self.file = saved, file
        self.scene = _build(saved)
        self.own_views = saved.header.views if self.scene else []
        self._pictures: dict[View, Picture] = {}

    def in_frame_of(self, header: Header, master: Viewable) -> Scene | None:
        """Its weights under the record's header or under its own, whichever shows what the master does."""
        own = self.saved.stored_header
        same = own and (own.space, own.architecture) == (header.space, header.architecture)
        scenes = [None if same else _build(replace(self.saved, stored_header=header)), self.scene]
        return next((scene for scene in scenes if scene and _line_up(scene, master, header.views)), None)

    def from_known_cameras(self, scene: Scene, views: list[View]) -> Iterator[Candidate]:
        for number, view in enumerate(spread_out(views, STAGES[-1]), 1):
            view = _within_side(view)
            picture = Picture(scene.shoot(view).pixels, None, f"render {number}")
            yield Candidate(self.file, Sighting(picture, None, view=view))

    def from_own_cameras(self, index: Index) -> Iterator[Candidate]:
        yield from self._searched(spread_out(self.own_views, STAGES[-1]) if self.own_views else [], index)

    def from_its_surfaces(self, index: Index) -> Iterator[Candidate]:
        yield from self._searched(self._surface_views, index)

    @cached_property
    def _surface_views(self) -> list[View]:
        return views_of_surfaces(self.scene, STAGES[-1] // 2) if self.scene else []

    def _searched(self, views: list[View], index: Index) -> Iterator[Candidate]:
        for view in views:
            assert self.scene
            if view not in self._pictures:
                caption = f"render {len(self._pictures) + 1}"
                self._pictures[view] = Picture(self.scene.shoot(_within_side(view)).pixels, None, caption)
            yield from (Candidate(self.file, each) for each in sightings(self._pictures[view], index)[:1])


def _within_side(view: View) -> View:
    """A large view is halved, since the pattern's cells span several pixels, and then cropped."""
    if min(view.width, view.height) >= 2 * SIDE:
        view = view.resized(view.width // 2, view.height // 2)
    return view.central(SIDE)


def render_evidence(saved: Checkpoint, file: str, keys: list[Key], case: Case) -> Iterator[Evidence]:
    suspect = SuspectModel(saved, file)
    evidence = _blind_evidence(suspect, [key for key in keys if key.data.colors == "trained"], case)
    # A format 1 model that proves on its own geometry needs no record.
    keys = [key for key in keys if not proves([each for each in evidence if getattr(each, "key", None) is key])]
    evidence += [keyring_gap(*problem) for problem in case.problems(keys)]
    for record in case.color_records(keys):
        case.progress(f"rendering {file}")
        try:
            evidence += _record_evidence(suspect, record, case)
        except InputError as error:
            evidence.append(keyring_gap(error))
    yield from evidence
    if not any(isinstance(each, Tested) for each in evidence):
        if suspect.scene is None:
            yield Untested(file, "iw-nerf cannot render it, so its colours were not tested; check images of it", True)
        elif case.color_records(keys):
            yield Untested(file, "its renders show none of the scenes, so its colours were not tested")


def _record_evidence(suspect: SuspectModel, record: Record, case: Case) -> list[Evidence]:
    reader = open_record(record, case.labels)
    landmarks = reader.landmarks()
    index = Index(landmarks)
    evidence: list[Evidence] = [tries(reader, ROUTES * SETS)]
    if (header := reader.header) and (scene := suspect.in_frame_of(header, reader.scene)):
        candidates = suspect.from_known_cameras(scene, header.views)
        if found := color_evidence(reader, read_views(reader, index, candidates)):
            return evidence + found
    for route in (suspect.from_own_cameras, suspect.from_its_surfaces):
        evidence += color_evidence(reader, read_views(reader, index, route(index)))
        if proves(evidence):
            break
    return evidence


def _blind_evidence(suspect: SuspectModel, keys: list[Key], case: Case) -> list[Evidence]:
    """Format 1's test on the model's own geometry, which takes nothing from the claimant but the secret."""
    if not (keys and suspect.scene and suspect.own_views):
        return []
    findings: list[ColorFinding] = []
    for count, traces in own_traces(suspect.scene, suspect.own_views):
        views = [f"{suspect.file} render {number + 1}" for number in range(count)]
        for key in keys:
            found, record = radiance.correlate(traces, key.secret), case.first_record(key)
            strength = blind_strength(record, found, count)
            result = RadianceResult(found.z, found.log10_p, "unconditional", views, found.parts.tolist(), strength)
            findings.append(ColorFinding(key, record, key.data.label, result, [Place(suspect.file, "colours")]))
        if min(finding.result.log10_p for finding in findings) < DECISIVE_LOG10_P:
            break
    tested = [Tested(suspect.file, "colours, on its own geometry")] if findings else []
    return [*findings, *tested, *(Tries(key, len(STAGES)) for key in keys)]
