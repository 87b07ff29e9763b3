"""A coarse record of a cloud's shape, to tell whether a decoded cloud has lost it."""

from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.geometry.points import scattered_sample
from tmnf.geometry.voxelise import axis_units

_LANDMARKS = 128
_DECODED_SAMPLE = 8192
_TOLERANCE = 1 / 4


class Shape(NamedTuple):
    landmarks: Floats
    """These are some of the cloud's points."""
    units: Floats
    """These are its `axis_units`, by which coordinates are multiplied before a distance is taken."""

    @classmethod
    def of(cls, points: Floats, has_units: bool) -> Shape:
        """`has_units` is False for integers, whose axes have one unit."""
        return cls(scattered_sample(points, _LANDMARKS), axis_units(points) if has_units else np.ones(3))

    @property
    def radius(self) -> float:
        """This is the RMS distance of the points from their centre."""
        return float(np.sqrt((self.landmarks * self.units).var(axis=0).sum()))

    @property
    def tolerance(self) -> float:
        """The shape is lost if the RMS error exceeds this, which is a quarter of the radius."""
        return _TOLERANCE * self.radius

    def safe_error(self, steps: Floats) -> float:
        """Return an RMS error, in voxels with these sides, that stays well within the tolerance."""
        return self.tolerance / 2 / float((steps * self.units).max())

    def is_lost_in(self, decoded: Array) -> bool:
        """Part of the decoded cloud is tried first. It can only overstate the error, and usually settles it."""
        return all(
            self._error(part) > self.tolerance for part in (decoded[:: len(decoded) // _DECODED_SAMPLE + 1], decoded)
        )

    def _error(self, decoded: Array) -> float:
        scaled = np.asfortranarray(decoded * self.units)
        nearest = [np.square(scaled - landmark).sum(axis=1).min() for landmark in self.landmarks * self.units]
        return float(np.sqrt(np.mean(nearest)))
