"""A suspect's coloured points, and their renders."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from scipy.spatial import KDTree

from iwnerf_ns.geometry.camera import View
from iwnerf_ns.geometry.shots import Shot
from iwnerf_ns.geometry.similarity import Similarity
from iwnerf_ns.locate.registration import Covered, Render
from iwnerf_ns.points.cloud import Cloud, Gaussians
from iwnerf_ns.points.scene import SplatScene
from iwnerf_ns.points.viewpoints import Viewpoints

DRAWN_POINTS = 1_000_000
"""Of a cloud. More would share pixels. A splat is drawn whole."""
INDEXED_POINTS = 300_000
SEARCHED_VIEWS = 64
CLEARANCE = 0.7
"""Whatever else the file holds, in front of this share of the scene's nearest depth, is not drawn."""


class SuspectPoints:
    """Its own renders are made once, whichever records they are searched for."""

    def __init__(self, cloud: Cloud, file: str) -> None:
        self.cloud, self.file = cloud, file
        self.is_splat = isinstance(cloud, Gaussians)
        self._renders: dict[View, Render] = {}

    @cached_property
    def indexed(self) -> Cloud:
        return self.cloud.sample(INDEXED_POINTS)

    @cached_property
    def tree(self) -> KDTree:
        """Of `indexed`."""
        return KDTree(self.indexed.places, balanced_tree=False)

    @cached_property
    def _scene(self) -> SplatScene:
        return SplatScene((self.cloud if self.is_splat else self.cloud.sample(DRAWN_POINTS)).as_gaussians())

    @cached_property
    def _own_views(self) -> list[View]:
        return Viewpoints(self._scene).best(SEARCHED_VIEWS)

    def _shoot(self, view: View, near: float = 0.0) -> Shot:
        shot = self._scene.shoot(view, near)
        if self.is_splat:
            return shot
        # The gaps between a cloud's points are no part of its colours.
        opacity = (4 * shot.opacity).clip(0, 1)
        own = shot.over(0).colors / shot.opacity.clip(1e-3)[..., None]
        return replace(shot, colors=1 + (own - 1) * opacity[..., None], opacity=opacity)

    def renders(self) -> Iterator[Render]:
        """From views of its own."""
        for view in self._own_views:
            if view not in self._renders:
                self._renders[view] = Render.of(self._shoot(view))
            yield self._renders[view]

    def shot_from(self, covered: Covered, guess: Similarity, view: View) -> Shot:
        """`view` is one of the scene's, in the scene's frame."""
        return self._shoot(guess.inverse().view(view), CLEARANCE * covered.nearest / guess.scale)
