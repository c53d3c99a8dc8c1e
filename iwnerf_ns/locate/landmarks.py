"""A scene's landmarks: SIFT features of its own renders, with their places in the world."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from iwnerf_ns.capture.pictures import size_within
from iwnerf_ns.geometry.camera import View, spread_out
from iwnerf_ns.geometry.shots import Shot, Viewable
from iwnerf_ns.locate.features import LANDMARKS, Effort, Features

VIEWS = 32
SURFACE_PIXELS = (200 * 200, 512 * 512)
"""The least and the most of a render that shows a surface. Between them, it has half of its photo's width."""
LANDMARK = np.dtype([("view", "<u2"), ("point", "<f4", 3), ("descriptor", "u1", 128)])


class _Stored(msgspec.Struct):
    views: list[View]
    table: bytes


@dataclass(frozen=True)
class Landmarks:
    views: list[View]
    table: NDArray
    """Of `LANDMARK`. Its `view` is an index into `views`."""

    @classmethod
    def of(cls, scene: Viewable, cameras: list[View], coverage: float) -> "Landmarks":
        """`coverage` is the share of these cameras' pixels that show a surface."""
        views = []
        for view in spread_out(cameras, VIEWS):
            surface = float(np.clip(coverage * view.width * view.height / 4, *SURFACE_PIXELS))
            views.append(view.resized(*size_within(view.width, view.height, surface / coverage)))
        return cls.in_shots(map(scene.shoot, views))

    @classmethod
    def in_shots(cls, shots: Iterable[Shot], effort: Effort = LANDMARKS) -> "Landmarks":
        """Each one's features are taken while the next is rendered."""
        views, tables = [], []
        with ThreadPoolExecutor(1) as pool:
            for number, shot in enumerate(shots):
                views.append(shot.view)
                tables.append(pool.submit(_table, number, shot, effort))
        return cls(views, np.concatenate([table.result() for table in tables]))

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(_Stored(self.views, self.table.tobytes()))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Landmarks":
        stored = msgspec.msgpack.decode(data, type=_Stored)
        return cls(stored.views, np.frombuffer(stored.table, LANDMARK))


def _table(view: int, shot: Shot, effort: Effort) -> NDArray:
    features = Features.of(shot.pixels, effort, shot.opaque)
    columns, rows = features.places.astype(int).T
    table = np.zeros(len(features.places), LANDMARK)
    table["view"], table["point"], table["descriptor"] = view, shot.points()[rows, columns], features.descriptors
    return table
