"""Views of a model whose cameras cannot be trusted, chosen from where its surfaces are."""

import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.field.architecture import Space
from iwnerf_ns.field.scene import Volume
from iwnerf_ns.geometry.camera import View, cube_faces, looking, spread_out

SIDE = 400
PROBE_FOCAL = 16
AROUND = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]) / 3**0.5
MAX_PLACES = 8


def _places(space: Space) -> NDArray:
    """Where a camera could have stood. The field itself depends on these, so they cannot be edited for free."""
    if space.framing:
        stations = np.array([station.position for station in space.framing.stations])
        return np.vstack([space.framing.centre, stations[:: 1 + len(stations) // MAX_PLACES]])
    if space.kind == "bounded":
        return np.add(space.corner, space.size / 2) + 1.3 * space.size * AROUND
    return np.zeros((1, 3)) if space.kind == "forward" else np.vstack([np.zeros(3), AROUND])


def _best_view(scene: Volume, place: NDArray) -> tuple[float, View] | None:
    """Towards the most detail on solid surfaces, and how much that is."""
    directions, details = [], []
    for face in cube_faces(np.column_stack([np.eye(3), place]), PROBE_FOCAL):
        shot = scene.shoot(face)
        slopes = np.gradient(shot.colors.mean(-1))
        directions.append(face.directions(face.pixel_grid()).reshape(-1, 3))
        details.append((np.hypot(*slopes) * shot.opaque).ravel())
    every, detail = np.concatenate(directions), np.concatenate(details)
    if not detail.any():
        return None
    aim = every[::5][((every[::5] @ every.T > 0.9) @ detail).argmax()]
    near_aim = detail * (every @ aim > 0.8)
    aim = near_aim @ every / np.linalg.norm(near_aim @ every)
    spread = np.sqrt(np.average(1 - (every @ aim) ** 2, weights=near_aim))
    focal = float(SIDE / 2 / np.clip(1.7 * spread, 0.1, 0.6))
    view = View((), focal, focal, SIDE / 2, SIDE / 2, SIDE, SIDE).posed(looking(place, aim, np.eye(3)[2]))
    return float(near_aim.sum()), view


def views_of_surfaces(scene: Volume, count: int) -> list[View]:
    """Up to `count` views that differ most, among those with at least half of the best one's detail."""
    found = [best for place in _places(scene.warp.space) if (best := _best_view(scene, place))]
    most = max((detail for detail, _ in found), default=0)
    return spread_out([view for detail, view in found if detail > most / 2], count) if found else []
