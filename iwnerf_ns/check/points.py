"""A suspect that is a point cloud, a mesh or a splat. It is registered to each scene, and then tested.

Guesses at its frame are tried in turn, and the first that bears out is used. No pattern has a say in which that is.
"""

import itertools
from collections.abc import Iterable, Iterator

from iwnerf_ns.check import point_test
from iwnerf_ns.check.case import Case, keyring_gap
from iwnerf_ns.check.colors import SETS, STAGES, Candidate, color_evidence, proves, read_views, tries
from iwnerf_ns.check.evidence import Evidence, Tested, Untested
from iwnerf_ns.check.master_reader import NerfReader
from iwnerf_ns.check.point_test import Compared, point_evidence
from iwnerf_ns.check.readers import Reader, open_record
from iwnerf_ns.check.splat_reader import SplatReader
from iwnerf_ns.check.suspect_points import SuspectPoints
from iwnerf_ns.errors import InputError
from iwnerf_ns.geometry.similarity import Similarity
from iwnerf_ns.locate import registration
from iwnerf_ns.locate.landmarks import Landmarks
from iwnerf_ns.locate.search import Index
from iwnerf_ns.locate.sightings import Picture, Sighting
from iwnerf_ns.locate.sightlines import MAX_GUESSES, Sightlines, best_alignment
from iwnerf_ns.points.cloud import Cloud

PROBE_POINTS = 2500
TRIAL_VIEWS = 2
"""A guess is dropped if this many of its best views cannot be lined up with the scene."""
NOT_REGISTERED = "it could not be lined up with any of the scenes"


def points_evidence(cloud: Cloud, file: str, case: Case) -> Iterator[Evidence]:
    if not len(finite := cloud.finite()):
        raise InputError("none of its points is finite")
    suspect = SuspectPoints(finite, file)
    evidence: list[Evidence] = [keyring_gap(*problem) for problem in case.problems(case.keys)]
    for record in case.color_records(case.keys):
        case.progress(f"registering {file}")
        try:
            reader = open_record(record, case.labels)
            evidence += [tries(reader, len(point_test.STAGES) + SETS), *_record_evidence(suspect, reader)]
        except InputError as error:
            evidence.append(keyring_gap(error))
    yield from evidence
    if not any(isinstance(each, Tested) for each in evidence):
        yield Untested(file, NOT_REGISTERED if case.color_records(case.keys) else "no key has a record with colours")
    elif len(finite) < len(cloud):
        yield Untested(file, f"{len(cloud) - len(finite):,} more are not finite")


def _record_evidence(suspect: SuspectPoints, reader: Reader) -> list[Evidence]:
    if isinstance(reader, SplatReader) and (evidence := paired_evidence(suspect, reader)):
        return evidence
    landmarks = reader.landmarks()
    index = Index(landmarks)

    def guesses() -> Iterator[Similarity]:
        return itertools.chain([Similarity()], registration.guesses(suspect.renders(), index))

    traced = _traced_evidence(suspect, reader, guesses(), landmarks) if isinstance(reader, NerfReader) else []
    # A trained splat's base colours need not be those of any surface; only its renders are.
    if isinstance(reader, NerfReader) and (proves(traced) or not suspect.is_splat):
        return traced
    for guess in itertools.islice(guesses(), MAX_GUESSES):
        if isinstance(reader, SplatReader) and (paired := paired_evidence(suspect, reader, [guess])):
            return paired
        if rendered := _rendered_evidence(suspect, reader, guess, landmarks, index):
            return traced + rendered
    return traced


def paired_evidence(
    suspect: SuspectPoints, reader: SplatReader, guesses: Iterable[Similarity] | None = None
) -> list[Evidence]:
    """Each point against the splat's Gaussian that it is. By default, their own shapes give the guesses."""
    pairing, master = reader.pairing, reader.scene.gaussians

    def compared(part: Cloud, similarity: Similarity) -> Compared:
        theirs, ours = pairing.pairs(similarity(part.places))
        return Compared(master.places[ours], part.colors[theirs], master.colors[ours])

    for guess in guesses or pairing.guesses(suspect.cloud):
        if similarity := pairing.refined(suspect.cloud, guess):
            plain = Cloud(suspect.cloud.places, suspect.cloud.colors)
            parts = (compared(part, similarity) for part in point_test.stages(plain))
            return point_evidence(suspect, reader, similarity, parts)
    return []


def _traced_evidence(
    suspect: SuspectPoints, reader: NerfReader, guesses: Iterable[Similarity], landmarks: Landmarks
) -> list[Evidence]:
    """Each point against what the NeRF shows along a ray through it."""
    points = suspect.indexed
    near = ((guess, points[registration.near_landmarks(landmarks, points.places, guess)]) for guess in guesses)
    probes = ((guess, probe.sample(PROBE_POINTS)) for guess, probe in near if len(probe) >= point_test.MIN_POINTS)
    if not (aligned := best_alignment(reader.scene, reader.header.views, probes)):
        return []

    def compared(part: Cloud) -> Compared:
        lines, colors, surfaces = Sightlines.of(
            reader.scene, reader.header.views, part.moved(aligned.similarity), aligned.rays
        )
        return Compared(surfaces, lines.cloud.colors, colors)

    return point_evidence(suspect, reader, aligned.similarity, map(compared, point_test.stages(suspect.cloud)))


def _rendered_evidence(
    suspect: SuspectPoints, reader: Reader, guess: Similarity, landmarks: Landmarks, index: Index
) -> list[Evidence]:
    """Its renders from the scene's own views, tested as any pictures are."""

    def candidates() -> Iterator[Candidate]:
        for number, covered in enumerate(registration.covered_views(landmarks, suspect.tree, guess, STAGES[-1]), 1):
            view = covered.framed(reader.scene, reader.pixel)
            picture = Picture(suspect.shot_from(covered, guess, view).pixels, None, f"render {number}")
            yield Candidate(suspect.file, Sighting(picture, None, view=view, is_exact=False))

    every = candidates()
    if not (first := next(read_views(reader, index, itertools.islice(every, TRIAL_VIEWS)), None)):
        return []
    return color_evidence(reader, itertools.chain([first], read_views(reader, index, every)))
