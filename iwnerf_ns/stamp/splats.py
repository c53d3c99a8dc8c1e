"""A splat as a master. Adding the pattern to each Gaussian's base colour is the whole stamp."""

import hashlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.color import sizing
from iwnerf_ns.color.pattern import Lattices, Pattern
from iwnerf_ns.color.points import PointReading
from iwnerf_ns.errors import InputError
from iwnerf_ns.evidence.colors import ColorEvidence, ColorTest
from iwnerf_ns.evidence.verdict import DECISIVE_LOG10_P, is_proven
from iwnerf_ns.geometry.camera import View, spread_out
from iwnerf_ns.geometry.shots import Shot, measure
from iwnerf_ns.locate.features import SPLAT_LANDMARKS
from iwnerf_ns.locate.landmarks import Landmarks
from iwnerf_ns.marks.copies import Copy
from iwnerf_ns.marks.key import now
from iwnerf_ns.marks.record import Record, SplatMaster, Statement
from iwnerf_ns.points.cloud import Gaussians
from iwnerf_ns.points.formats.files import SplatFile
from iwnerf_ns.points.scene import SplatScene
from iwnerf_ns.points.viewpoints import Viewpoints

LANDMARK_VIEWS, CALIBRATION_VIEWS = 96, 6
THROWAWAY_SEED = bytes(32)
"""What is calibrated goes into the hash that patterns come from, so no real one may take part."""
CELL_OVER_GAUSSIAN = 2.0
AMPLITUDE = 0.0042
"""By which the renders change, as a root mean square: 47.5 dB."""
MAX_GAIN = 0.02
READ_BACK_POINTS = 120_000


def describe_master(file: SplatFile, gaussians: Gaussians, name: str) -> tuple[Statement, bytes, bytes]:
    """A record's statement, master and landmarks. `name` is the file name that its copies get."""
    no_surface = InputError(f"{file.source} shows no solid surface, so it cannot hold the colour mark")
    if not len(finite := gaussians.finite()):
        raise no_surface
    scene = SplatScene(finite)
    if not (viewpoints := Viewpoints(scene)).orbit:
        raise no_surface
    views = spread_out(viewpoints.orbit[: LANDMARK_VIEWS // 2], CALIBRATION_VIEWS)
    if not (measured := measure(scene, views)):
        raise no_surface
    pixel, coverage = measured
    smallest = CELL_OVER_GAUSSIAN * float(np.median(finite.scales.max(1))) / (4 * scene.extent.radius)
    lattices = sizing.plan_lattices(pixel, coverage * views[0].width * views[0].height, smallest)
    gain, amplitude = _calibrate(scene, [scene.shoot(view) for view in views], lattices)
    if not _can_hold(scene, Pattern(THROWAWAY_SEED, lattices), gain):
        raise InputError(f"{file.source} has too few Gaussians to hold the colour mark")
    found = _landmarks(scene, viewpoints.best(LANDMARK_VIEWS))
    landmarks, sha256 = found.to_bytes(), hashlib.sha256(file.data).hexdigest()
    statement = Statement(
        stored=now(),
        checkpoint_sha256=sha256,
        landmarks_sha256=hashlib.sha256(landmarks).hexdigest(),
        lineage=sha256,
        weights_z=None,
        lattices=lattices,
        pixel=pixel,
        amplitude=amplitude,
        splat=SplatMaster(file.format, name, len(gaussians), scene.extent, gain),
    )
    return statement, file.data, landmarks


def _can_hold(scene: SplatScene, pattern: Pattern, gain: float) -> bool:
    """Tried before a key is made, and with room for the format's rounding."""
    some = scene.gaussians.sample(READ_BACK_POINTS // 10)
    points = scene.to_cube(some.places)
    reading = PointReading.of(points, some.colors + gain * pattern.offsets(points), some.colors, pattern.lattices)
    return ColorTest([reading.trace]).each_set(pattern)[0].log10_p < DECISIVE_LOG10_P


def _landmarks(scene: SplatScene, views: list[View]) -> Landmarks:
    """From every Gaussian, which takes most of a first release. Renders of a part match too few screenshots."""
    # An outline's features depend on what is behind it, and viewers differ in that.
    backdrops = itertools.cycle((1.0, 0.0))
    # Two at a time, so that one is blended while the other is sorted.
    with ThreadPoolExecutor(2) as pool:
        return Landmarks.in_shots(map(Shot.over, pool.map(scene.shoot, views), backdrops), SPLAT_LANDMARKS)


def _calibrate(scene: SplatScene, shots: list[Shot], lattices: Lattices) -> tuple[float, float]:
    """The gain at which renders change by `AMPLITUDE`, and how much of that follows the pattern on the surface.

    A pixel blends many Gaussians, and so shows less of a pattern than any one of them holds.
    """
    pattern, wanted = Pattern(THROWAWAY_SEED, lattices), AMPLITUDE
    marked = scene.recolored(scene.gaussians.colors + wanted * pattern.offsets(scene.to_cube(scene.gaussians.places)))
    change = np.concatenate([(marked.shoot(shot.view).colors - shot.colors)[shot.opaque] for shot in shots])
    if not change.any():
        return wanted, wanted
    on_surface = pattern.offsets(scene.to_cube(np.concatenate([shot.points()[shot.opaque] for shot in shots])))
    gain = min(wanted**2 / float(np.sqrt(np.square(change).mean())), MAX_GAIN)
    following = float((change * on_surface).sum() / np.square(on_surface).sum())
    return gain, max(following, 0.0) * gain / wanted


def make_copy(record: Record, label: str, file: SplatFile, gaussians: Gaussians) -> tuple[SplatFile, Copy]:
    """The copy and its entry, from the record's master as `file`, and decoded. Neither has been saved."""
    statement, pattern = record.statement, record.color_mark.pattern(label)
    assert isinstance(statement, Statement) and statement.splat
    points = statement.splat.extent.to_cube(gaussians.places)
    copy = file.recolored(gaussians.colors + statement.splat.gain * pattern.offsets(points))
    evidence, gain = _read_back(copy, gaussians, points, pattern)
    sha256, amplitude = hashlib.sha256(copy.data).hexdigest(), statement.amplitude * gain / statement.splat.gain
    return copy, Copy(label, now(), None, sha256, sha256, evidence.z, evidence.log10_p, amplitude)


def _read_back(copy: SplatFile, master: Gaussians, points: NDArray, pattern: Pattern) -> tuple[ColorEvidence, float]:
    """From the copy's own bytes, so that the format's rounding counts. `points` are in the unit cube."""
    finite = np.flatnonzero(np.isfinite(master.colors.sum(1) + master.places.sum(1)))
    some = finite[:: 1 + len(finite) // READ_BACK_POINTS]
    reading = PointReading.of(points[some], copy.gaussians().colors[some], master.colors[some], pattern.lattices)
    evidence = ColorTest([reading.trace]).each_set(pattern)[0]
    if not is_proven(evidence.log10_p):
        raise InputError(f"the colour mark does not verify in a copy of {copy.source}; save it as a PLY first")
    return evidence, reading.amplitude(pattern)
