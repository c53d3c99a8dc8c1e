"""Laying a picture over the scene's own render, pixel for pixel. This is where the rendering is spent."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture.pictures import Pixels, resize, size_within
from iwnerf_ns.geometry.camera import View, looking
from iwnerf_ns.geometry.shots import PROBE_SIDE, Shot, Viewable, pixel_widths
from iwnerf_ns.locate import flow
from iwnerf_ns.locate.flow import Mask
from iwnerf_ns.locate.poses import Projection, adjust
from iwnerf_ns.locate.search import Matches

COARSE_AREAS = (112 * 112, *[160 * 160] * 7)
STILL_GROWING, STILL_MOVING = 1.15, 0.02
"""After the second, small renders go on while the tracks spread by the first, or the camera moves by the second."""
GROWTH, FINAL_MARGIN = 0.5, 0.15
"""How far a render reaches beyond the points that are known so far, as a share of their extent."""
MAX_SIDE = 640
"""Of the final render. A larger view is halved, and beyond that only its middle is used."""
MIN_SIDE = 24
ENOUGH_PIXELS = 14_000
"""On a surface of fewer, the final render's own aliasing hides much of the pattern."""
MAX_GRID_RATIO, MAX_LENS_PIXELS = 1.3, 0.5
"""Taking the picture's own pixels may change the final render's sides by the first, and move a point by the second."""
MAX_SLOPE = 1.5
MIN_TRACKS = 10
MIN_AGREEMENT = 0.4
"""The correlation of fine detail between picture and render below which a camera is rejected."""
MIN_COARSE_AGREEMENT = 0.2
"""The same in the small renders, where it spares a chance match the large one."""
CLEAR, MIN_CLEAR_SHARE = 0.02, 0.02
"""A backdrop is read from pixels less opaque than the first, if they are this share of the picture."""
BACKDROP_REACH = 0.06
"""Of the render's side. Further from the scene's outline, the picture may show a page, a bezel or bars."""


@dataclass(frozen=True)
class Overlay:
    shot: Shot
    """The scene, from the picture's place."""
    colors: NDArray[np.float32]
    """The picture, resampled onto the shot's pixels."""
    inside: Mask
    """Where it has any."""
    matched: Mask
    """Where it was seen to show the scene's surfaces."""
    outline: NDArray[np.float32]
    """Of `matched`, in the picture's own pixels, (n, 2)."""


def overlay(
    scene: Viewable, pixel: float, picture: Pixels, camera: Projection, points: NDArray, exact: bool = False
) -> Overlay | None:
    """None if the picture turns out not to show the scene from there.

    Args:
        scene: The one to render.
        pixel: How wide the overlay's pixels should be, in the unit cube.
        picture: The suspect's.
        camera: A guess at its camera.
        points: World points (n, 3) that it is believed to show.
        exact: Whether the guess is right to a pixel or so.
    """
    for number, area in enumerate(() if exact else COARSE_AREAS):
        if (view := _facing(camera, points, picture, area, GROWTH)) is None:
            return None
        shot = _on_its_backdrop(scene.shoot(view), picture, camera)
        if (tracked := _track(shot, picture, camera)) is None or not _roughly_agrees(shot, picture, *tracked):
            return None
        is_settled = number > 0 and not _has_changed(view, points, *tracked)
        camera, points = tracked[0], tracked[1].points
        if is_settled:
            break
    coarse = _facing(camera, points, picture, COARSE_AREAS[0], FINAL_MARGIN)
    if coarse is None or (view := _final_view(scene, pixel, coarse, camera)) is None:
        return None
    view = _on_pictures_grid(view, picture, camera, points) or view
    shot = _on_its_backdrop(scene.shoot(view), picture, camera)
    if (tracked := _track(shot, picture, camera)) is None:
        return None
    return _follow_every_pixel(shot, picture, *tracked)


def _has_changed(view: View, points: NDArray, camera: Projection, tracks: Matches) -> bool:
    """Whether tracking in `view`, which was aimed at `points`, has found more of the scene or another camera."""
    before, after = (np.linalg.norm(view.project(each).std(0)) for each in (points, tracks.points))
    moved, distance = (np.linalg.norm(each - camera.place) for each in (view.matrix[:, 3], tracks.points.mean(0)))
    return bool(after > STILL_GROWING * before or moved > STILL_MOVING * distance)


def _facing(camera: Projection, points: NDArray, picture: Pixels, area: float, growth: float) -> View | None:
    """A plain view of about `area` pixels from the camera's place, of the picture's part around `points`."""
    directions = (points - camera.place) / np.linalg.norm(points - camera.place, axis=1, keepdims=True)
    unit = View((), 1, 1, 0, 0, 1, 1).posed(looking(camera.place, directions.mean(0), camera.pose[:, 1]))
    slopes = unit.project(points)
    margin = np.ptp(slopes, axis=0).max() * growth
    low, high = (slopes.min(0) - margin).clip(-MAX_SLOPE), (slopes.max(0) + margin).clip(None, MAX_SLOPE)
    grid = np.stack(np.meshgrid(*np.linspace(low, high, 64).T), -1).reshape(-1, 2)
    shown = grid[_within(camera.pixels(camera.place + unit.directions(grid)), picture)]
    if len(shown) < 16 or not (extent := np.ptp(shown, axis=0)).all():
        return None
    focal = float(np.sqrt(area / extent.prod()))
    (cx, cy), (width, height) = (-focal * shown.min(0)).tolist(), np.ceil(focal * extent).astype(int).tolist()
    return View(unit.pose, focal, focal, cx, cy, width, height) if min(width, height) >= MIN_SIDE else None


def _final_view(scene: Viewable, pixel: float, coarse: View, camera: Projection) -> View | None:
    """`coarse` with pixels `pixel` wide. A small thing gets finer ones, as far as the picture has them."""
    if not len(widths := pixel_widths(scene, coarse)):
        return None
    surface_pixels = coarse.width * coarse.height * len(widths) / PROBE_SIDE**2
    to_enough_pixels = np.sqrt(ENOUGH_PIXELS / surface_pixels)
    to_pictures_pixels = camera.focal.min() / coarse.fx
    to_usual_pixels = np.median(widths) / pixel
    zoom = float(np.clip(max(to_usual_pixels, min(to_enough_pixels, to_pictures_pixels)), 0.7, 100))
    width, height = round(zoom * coarse.width), round(zoom * coarse.height)
    fitting = size_within(width, height, max(MAX_SIDE**2 / 2, width * height / 4))
    return coarse.resized(*fitting).central(MAX_SIDE)


def _on_pictures_grid(view: View, picture: Pixels, camera: Projection, points: NDArray) -> View | None:
    """The same part of the scene on the picture's own pixels, if those are about as wide and have no lens.

    A render is aliased, and on a thin or small thing that hides the pattern unless ours is aliased in the same way.
    """
    pinhole = camera.pinhole(points)
    if np.linalg.norm(pinhole.project(points) - camera.pixels(points), axis=1).max() > MAX_LENS_PIXELS:
        return None
    corners = np.array([[0, 0], [view.width, 0], [0, view.height], [view.width, view.height]])
    places = pinhole.project(camera.place + view.directions(corners))
    ratios = np.ptp(places, axis=0) / (view.width, view.height)
    if ratios.min() < 1 / MAX_GRID_RATIO or ratios.max() > MAX_GRID_RATIO:
        return None
    low, high = (np.round(each).clip(0, picture.shape[1::-1]).astype(int) for each in (places.min(0), places.max(0)))
    return pinhole.cropped(*low.tolist(), *(high - low).tolist()) if min(high - low) >= MIN_SIDE else None


def _within(places: NDArray, picture: Pixels) -> Mask:
    x, y = places[..., 0], places[..., 1]
    return (x > 0) & (y > 0) & (x < picture.shape[1]) & (y < picture.shape[0])


def _on_its_backdrop(shot: Shot, picture: Pixels, camera: Projection) -> Shot:
    """In front of the colour that the picture has just outside the scene's outline. Viewers differ in that."""
    is_clear = shot.opacity < CLEAR
    from_outline = cv2.distanceTransform(is_clear.astype(np.uint8), cv2.DIST_L2, 3)
    places = camera.pixels(shot.points()[is_clear & (from_outline < BACKDROP_REACH * max(is_clear.shape))])
    columns, rows = places[_within(places, picture)].astype(int).T
    if len(rows) < MIN_CLEAR_SHARE * shot.opacity.size:
        return shot
    return shot.over(np.median(picture[rows, columns], 0) / 255)


def _density(places: NDArray, inside: Mask) -> float:
    """How many of the picture's pixels one of ours spans."""
    (x_down, x_across), (y_down, y_across) = np.gradient(places[..., 0]), np.gradient(places[..., 1])
    squared_areas = (x_down**2 + y_down**2) * (x_across**2 + y_across**2)
    return float(np.clip(np.median(squared_areas[inside]) ** 0.25, 1e-2, 1e3))


def _resample(picture: Pixels, places: NDArray, density: float, luma: bool = False) -> NDArray[np.float32]:
    """The picture's RGB, or its luma, at `places` (height, width, 2). One that is much finer is shrunk first."""
    size, (x, y) = np.array(picture.shape[1::-1]), np.moveaxis(places, -1, 0)
    margin = 4 * density + 4
    low = np.floor([x.min() - margin, y.min() - margin]).clip(0, size - 1).astype(int)
    high = np.ceil([x.max() + margin, y.max() + margin]).clip(low + 1, size).astype(int)
    part = picture[low[1] : high[1], low[0] : high[0]]
    if density > 1.3:
        part = resize(part, tuple(np.ceil((high - low) / density * 1.2).astype(int)))
    zoom = part.shape[1::-1] / (high - low)
    in_part = (((places[..., axis] - low[axis]) * zoom[axis] - 0.5).clip(-9, 30_000) for axis in (0, 1))
    x, y = (each.astype(np.float32) for each in in_part)
    colors = part / np.float32(255)
    source = flow.luma_of(colors) if luma else colors
    return cv2.remap(source, x, y, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)


def _details(shot: Shot, picture: Pixels, places: NDArray, density: float) -> tuple[flow.Plane, flow.Plane]:
    """Ours and theirs, equally sharp."""
    missing_blur = 0.4 * max(0.0, density**-2 - 1) ** 0.5
    ours = flow.luma_of(shot.colors)
    ours = cv2.GaussianBlur(ours, (0, 0), missing_blur) if missing_blur > 0.3 else ours
    return flow.detail(ours), flow.detail(_resample(picture, places, density, luma=True))


def _track(shot: Shot, picture: Pixels, camera: Projection) -> tuple[Projection, Matches] | None:
    """Follow the render's corners into the picture, and move the camera to where they went."""
    points = shot.points()
    places = camera.pixels(points)
    if not (inside := _within(places, picture)).any():
        return None
    density = _density(places, inside)
    corners, moved = flow.follow_corners(*_details(shot, picture, places, density), shot.opaque & inside)
    if len(corners) < MIN_TRACKS:
        return None
    found = cv2.remap(places.astype(np.float32), moved[None], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    matches = Matches(found[0].astype(np.float64), points[corners[:, 1], corners[:, 0]])
    camera = adjust(camera, matches, 0.3 * density)
    errors = camera.errors(matches) / density
    kept = errors < np.clip(4 * np.percentile(errors, 40), 1, 4)
    return (camera, matches[kept]) if kept.sum() >= MIN_TRACKS else None


def _around(tracks: Matches, shot: Shot) -> Mask:
    """The surfaces in and near the tracked corners' hull."""
    corners = cv2.convexHull(shot.view.project(tracks.points).clip(-1e4, 1e4).astype(np.int32))
    hull = cv2.dilate(cv2.fillConvexPoly(np.zeros(shot.opacity.shape, np.uint8), corners, 1), np.ones((13, 13)))
    return (hull > 0) & shot.opaque


def _roughly_agrees(shot: Shot, picture: Pixels, camera: Projection, tracks: Matches) -> bool:
    places = camera.pixels(shot.points())
    inside = _within(places, picture)
    if not (matched := _around(tracks, shot) & inside).any():
        return False
    return flow.agreement(*_details(shot, picture, places, _density(places, inside)), matched) > MIN_COARSE_AGREEMENT


def _follow_every_pixel(shot: Shot, picture: Pixels, camera: Projection, tracks: Matches) -> Overlay | None:
    places = camera.pixels(shot.points())
    inside = _within(places, picture)
    matched = _around(tracks, shot) & inside
    if matched.sum() < MIN_SIDE**2:
        return None
    density = _density(places, inside)
    ours, theirs = _details(shot, picture, places, density)
    shift = flow.smooth_flow(ours, theirs, shot.opaque & inside)
    if flow.agreement(ours, flow.displaced(theirs, shift), matched) < MIN_AGREEMENT:
        return None
    for coordinate in np.moveaxis(places, -1, 0):
        down, across = np.gradient(coordinate)
        coordinate += shift[..., 0] * across + shift[..., 1] * down
    outline = cv2.convexHull(places[matched].astype(np.float32))
    outline = cv2.approxPolyDP(outline, 0.005 * cv2.arcLength(outline, True), True)[:, 0]
    return Overlay(shot, _resample(picture, places, density), _within(places, picture), matched, outline)
