"""Optical flow between a scene's render and a picture that nearly lines up with it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture.pictures import to_pixels

Plane = NDArray[np.float32]
Mask = NDArray[np.bool_]
SCALES = ((2.5, 10.0), (1.2, 8.0), (0.7, 7.0))
"""From coarse to fine: how much the pictures are blurred, and over how many pixels the flow is smooth."""
STIFFNESS = 0.05
"""Holds the flow at 0 where the gradients are weaker than this share of their mean."""


def _blur(values: NDArray, sigma: float) -> NDArray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def luma_of(colors: NDArray) -> Plane:
    """In 8-bit levels, of RGB from 0 to 1."""
    return 255 * cv2.cvtColor(colors.astype(np.float32, copy=False), cv2.COLOR_RGB2GRAY)


def detail(luma: Plane, blur: float = 0.7) -> Plane:
    """`luma` without its local mean and contrast, which grading changes."""
    band = _blur(luma, blur) - _blur(luma, 3.3 + blur)
    return band / np.sqrt(_blur(band * band, 6) + 16)


def agreement(ours: Plane, theirs: Plane, where: Mask) -> float:
    """The correlation of two pictures' detail."""
    first, second = ours[where], theirs[where]
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))


def follow_corners(ours: Plane, theirs: Plane, where: Mask) -> tuple[NDArray, NDArray]:
    """Our corners as (x, y) indices, and where they are in their picture. Only those that can be followed back."""
    source, target = (to_pixels(0.5 + plane / 6) for plane in (ours, theirs))
    corners = cv2.goodFeaturesToTrack(source, 700, 0.01, max(3, where.sum() ** 0.5 / 40), mask=where.astype(np.uint8))
    if corners is None:
        return np.zeros((0, 2), int), np.zeros((0, 2), np.float32)
    there, found, _ = cv2.calcOpticalFlowPyrLK(source, target, corners, None, winSize=(15, 15), maxLevel=2)
    back, returned, _ = cv2.calcOpticalFlowPyrLK(target, source, there, None, winSize=(15, 15), maxLevel=2)
    good = (found & returned)[:, 0].astype(bool) & (np.linalg.norm(back - corners, axis=-1)[:, 0] < 0.4)
    return corners[good, 0].astype(int), there[good, 0]


def displaced(values: NDArray, flow: NDArray) -> NDArray:
    """`values` read at each pixel's own place plus `flow` (height, width, 2)."""
    rows, columns = np.indices(flow.shape[:2], np.float32, sparse=True)
    x, y = (np.add(start, flow[..., axis], dtype=np.float32) for axis, start in enumerate((columns, rows)))
    return cv2.remap(values, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def smooth_flow(ours: Plane, theirs: Plane, where: Mask) -> NDArray[np.float32]:
    """How far each of our pixels is moved in their picture, by Lucas and Kanade's method in Gaussian windows."""
    flow = np.zeros((*ours.shape, 2), np.float32)
    for blur, window in SCALES:
        source = _blur(ours, blur)
        down, across = (slope * where for slope in np.gradient(source))
        xx, xy, yy = (_blur(product, window) for product in (across * across, across * down, down * down))
        stiffness = STIFFNESS * float((xx + yy)[where].mean()) + 1e-9
        xx, yy = xx + stiffness, yy + stiffness
        determinant = xx * yy - xy * xy
        for _ in range(2):
            difference = source - _blur(displaced(theirs, flow), blur)
            x, y = _blur(across * difference, window), _blur(down * difference, window)
            step = np.dstack([(yy * x - xy * y) / determinant, (xx * y - xy * x) / determinant])
            flow += _blur(step.clip(-2 * blur, 2 * blur), window / 3)
    return flow
