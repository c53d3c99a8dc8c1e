"""A record whose master is a splat, opened for a check."""

from functools import cached_property

from iwnerf_ns.check.master_reader import MasterReader
from iwnerf_ns.color.points import PointReading
from iwnerf_ns.marks.record import SplatMaster
from iwnerf_ns.points.formats.files import SplatFile
from iwnerf_ns.points.pairing import Pairing
from iwnerf_ns.points.scene import SplatScene


class SplatReader(MasterReader):
    header = None

    @property
    def master(self) -> SplatMaster:
        assert self.record.splat
        return self.record.splat

    @cached_property
    def scene(self) -> SplatScene:
        file = SplatFile(self.master.format, self.record.model_bytes(), str(self.record.path))
        # A screenshot is mostly finer than the render that it is compared with, and splats differ with size.
        return SplatScene(file.gaussians().finite(), self.master.extent, supersampling=2)

    def point_strength(self, reading: PointReading, label: str) -> float | None:
        """A copy's entry has its amplitude in pictures, which is less than that in its Gaussians."""
        strength = super().point_strength(reading, label)
        return None if strength is None else strength * self._amplitude / self.master.gain

    @cached_property
    def pairing(self) -> Pairing:
        return Pairing(self.scene.gaussians, self.master.extent)
