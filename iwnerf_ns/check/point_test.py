"""The colour test of a registered 3D file, point by point."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.check.colors import is_settled, reported_labels
from iwnerf_ns.check.evidence import ColorFinding, Evidence, Tested
from iwnerf_ns.check.master_reader import MasterReader
from iwnerf_ns.check.suspect_points import SuspectPoints
from iwnerf_ns.color.points import PointReading
from iwnerf_ns.evidence.colors import ColorEvidence, ColorTest
from iwnerf_ns.evidence.verdict import NAMED_LOG10_P
from iwnerf_ns.geometry.similarity import Similarity
from iwnerf_ns.locate.registration import covered_views
from iwnerf_ns.points.cloud import Cloud
from iwnerf_ns.report.findings import Match, Place, RadianceResult

STAGES = (120_000, 1_200_000)
"""Points tested at first, and in all if those leave any doubt."""
MIN_POINTS = 100


class Compared(NamedTuple):
    """Some of the suspect's points, beside the master. Each is (n, 3)."""

    places: NDArray
    """Of the master's surface, in its frame."""
    suspect: NDArray
    master: NDArray


def stages(cloud: Cloud) -> Iterator[Cloud]:
    """Random parts of it, which together are as large as each of `STAGES`."""
    order = np.random.default_rng(0).choice(len(cloud), min(len(cloud), STAGES[-1]), replace=False)
    return (cloud[np.sort(part)] for part in np.split(order, STAGES[:-1]) if len(part))


def point_evidence(
    suspect: SuspectPoints, reader: MasterReader, similarity: Similarity, parts: Iterable[Compared]
) -> list[Evidence]:
    """Empty if there are too few points. A further part is compared only as a stage needs it."""
    mark, so_far = reader.record.color_mark, []
    best: dict[str, tuple[ColorEvidence, PointReading]] = {}
    for part in parts:
        so_far.append(part)
        places, theirs, ours = map(np.concatenate, zip(*so_far, strict=True))
        if len(places) < MIN_POINTS:
            continue
        reading = PointReading.of(reader.scene.to_cube(places), theirs, ours, mark.lattices)
        test = ColorTest([reading.trace])
        for label in reader.labels:
            found = test.each_set(mark.pattern(label))[0]
            if label not in best or found.log10_p <= best[label][0].log10_p:
                best[label] = found, reading
        if is_settled([found.log10_p for found, _ in best.values()]):
            break
    if not best:
        return []
    evidence: list[Evidence] = [
        Tested(suspect.file, f"colours of {len(places):,} of its {len(suspect.cloud):,} points")
    ]
    for rank, label in enumerate(reported_labels({label: found.log10_p for label, (found, _) in best.items()})):
        found, reading = best[label]
        is_found, place = found.log10_p < NAMED_LOG10_P, Place(suspect.file, "colours")
        strength = reader.point_strength(reading, label) if is_found else None
        result = RadianceResult(found.z, found.log10_p, reader.basis, [], found.parts.tolist(), strength)
        matches = _illustration(suspect, reader, similarity, label) if is_found and rank == 0 else []
        evidence.append(ColorFinding(reader.record.key, reader.record, label, result, [place], matches))
    return evidence


def _illustration(suspect: SuspectPoints, reader: MasterReader, similarity: Similarity, label: str) -> list[Match]:
    """The suspect and the owner's scene from one camera."""
    matches = []
    for covered in covered_views(reader.landmarks(), suspect.tree, similarity, 1):
        theirs, ours = suspect.shot_from(covered, similarity, covered.view), reader.scene.shoot(covered.view)
        matches.append(
            Match(suspect.file, Place(suspect.file, "colours"), None, theirs.pixels, reader.owners_view(ours, label))
        )
    return matches
