"""From voxels back to the user's own coordinates (specification, clause 8.7)."""

from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Ints, Keys
from tmnf.bitstream.syntax import Header
from tmnf.geometry import morton

STRETCH_UNIT = 64


def stretched(voxels: Ints, stretch: int) -> Ints:
    """Coded voxels on the source's grid, which is 1 + stretch / 64 times as fine."""
    return (voxels * np.int64(STRETCH_UNIT + stretch) + STRETCH_UNIT // 2) // STRETCH_UNIT if stretch else voxels


def shrunk(voxels: Ints, stretch: int) -> Ints:
    """The coded voxels whose `stretched` places are nearest to the source's."""
    return (2 * STRETCH_UNIT * voxels + STRETCH_UNIT + stretch) // (2 * (STRETCH_UNIT + stretch))


def shrunk_level(voxels: Keys, stretch: int) -> Keys:
    return morton.nodes_of(shrunk(morton.to_points(voxels), stretch)) if stretch else voxels


@dataclass(frozen=True)
class Transform:
    """point = origin + (voxel + offset) x voxel_size. Integer clouds have no origin and no voxel size."""

    offset: tuple[int, ...] | None = None
    origin: tuple[float, ...] | None = None
    voxel_size: float | None = None

    @classmethod
    def of(cls, header: Header) -> "Transform":
        return cls(header.offset, header.origin, header.voxel_size)

    def to_points(self, voxels: Ints) -> Array:
        points = voxels if self.offset is None else voxels + np.array(self.offset, np.int64)
        return points if self.voxel_size is None else points * self.voxel_size + np.array(self.origin)

    def to_voxel_units(self, points: Array) -> Array:
        """The inverse of `to_points`, without rounding."""
        scaled = points if self.voxel_size is None else (points - np.array(self.origin)) / self.voxel_size
        return scaled if self.offset is None else scaled - np.array(self.offset, np.int64)
