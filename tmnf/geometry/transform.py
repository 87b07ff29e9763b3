"""Between voxels and the user's own coordinates (specification, clauses 8.7 and 8.11)."""

from dataclasses import dataclass, replace

import numpy as np

from tmnf.arrays import Array, Floats, Ints, Keys
from tmnf.geometry import morton

STRETCH_UNIT = 64
MAX_OFFSET = 2**53 - 2**28
"""With this offset, the coordinates of a stretched 21-bit grid are still exact in binary64."""
_ROWS_AT_ONCE = 1 << 18


def stretched(voxels: Ints, stretch: int) -> Ints:
    """Return the places of coded voxels on the source's grid, which is 1 + stretch / 64 times as fine."""
    if not stretch:
        return voxels
    factor = STRETCH_UNIT + stretch
    places = np.multiply(voxels, factor, dtype=np.int32 if (int(voxels.max()) + 1) * factor < 1 << 31 else np.int64)
    places += STRETCH_UNIT // 2
    places >>= STRETCH_UNIT.bit_length() - 1
    return np.asarray(places)


def shrunk(voxels: Ints, stretch: int) -> Ints:
    """Return the coded voxels whose `stretched` places are nearest to the source's."""
    return (2 * STRETCH_UNIT * voxels + STRETCH_UNIT + stretch) // (2 * (STRETCH_UNIT + stretch))


def shrunk_keys(voxels: Keys, stretch: int) -> Keys:
    return morton.nodes_of(shrunk(morton.to_points(voxels), stretch)) if stretch else voxels


@dataclass(frozen=True)
class Scale:
    """A scale turns an integer n into n x size / 10^decimals + origin, axis by axis."""

    size: tuple[float, ...]
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    decimals: tuple[int, ...] = (0, 0, 0)
    """A decimal fraction is the quotient of two exact numbers, and seldom their product with a rounded step."""
    binary32: bool = False
    """The result is rounded to single precision."""

    @property
    def steps(self) -> Floats:
        return np.asarray(self.size / self._powers)

    @property
    def _powers(self) -> Floats:
        return np.array([float(10**decimals) for decimals in self.decimals])

    def to_points(self, integers: Ints) -> Floats:
        points: Floats = integers * np.array(self.size)
        if any(self.decimals):
            points /= self._powers
        points += self.origin
        with np.errstate(over="ignore"):
            return points.astype(np.float32).astype(np.float64) if self.binary32 else points

    def in_steps(self, points: Array) -> Floats:
        """Invert `to_points`, without rounding."""
        steps: Floats = (points - np.array(self.origin)) / self.steps
        return steps


@dataclass(frozen=True)
class Transform:
    """A transform is a grid: a voxel stands for the integers voxel x pitch + offset, which may then be scaled."""

    offset: tuple[int, ...] = (0, 0, 0)
    pitch: tuple[int, ...] = (1, 1, 1)
    stagger: tuple[int, ...] = (0, 0)
    """This is added to x and y where a voxel's z is odd. Half a pitch gives the body-centred cubic lattice."""
    scale: Scale | None = None

    @property
    def steps(self) -> Floats:
        """These are the sides of a voxel, in the cloud's own units."""
        return np.asarray(np.array(self.pitch, float) * (self.scale.steps if self.scale else 1))

    def moved(self, corner: Ints) -> Transform:
        """Return the same grid, numbered from this voxel."""
        offset = (
            start + int(voxel) * pitch for start, voxel, pitch in zip(self.offset, corner, self.pitch, strict=True)
        )
        return replace(self, offset=tuple(offset))

    def to_integers(self, voxels: Ints) -> Ints:
        if replace(self, scale=None) == Transform():
            return voxels
        integers = voxels * np.array(self.pitch, np.int64) + np.array(self.offset, np.int64)
        if any(self.stagger):
            integers[:, :2] += (voxels[:, 2:] & 1) * np.array(self.stagger, np.int64)
        return integers

    def to_points(self, voxels: Ints) -> Array:
        integers = self.to_integers(voxels)
        return self.scale.to_points(integers) if self.scale else integers

    def in_voxels(self, points: Array) -> Floats:
        """Invert `to_points`, without rounding and without the stagger."""
        voxels: Floats = ((self.scale.in_steps(points) if self.scale else points) - np.array(self.offset)) / self.pitch
        return voxels

    def to_voxels(self, points: Floats) -> Ints:
        """Return the voxel nearest to each point. Each axis is contiguous, and int32 serves where it can."""
        ends = self._nearest(np.stack([points.min(axis=0), points.max(axis=0)]))
        voxels = np.empty(points.shape, np.int32 if np.abs(ends).max() < 1 << 30 else np.int64, order="F")
        for first in range(0, len(points), _ROWS_AT_ONCE):
            voxels[first : first + _ROWS_AT_ONCE] = self._nearest(points[first : first + _ROWS_AT_ONCE])
        return voxels

    def _nearest(self, points: Floats) -> Array:
        if self == Transform():
            return points
        # Rounding halves to even would give a halved grid cells of three points and of one in turn.
        steps = self.scale.in_steps(points) if self.scale else points
        whole = np.floor(steps)
        integers = (whole + (steps - whole >= 0.5)).astype(np.int64) - np.array(self.offset)
        pitch = np.array(self.pitch)
        if not any(self.stagger):
            return np.asarray((integers + pitch // 2) // pitch)
        period = pitch * (1, 1, 2)
        shift = np.array([*self.stagger, pitch[2]])
        even, odd = ((integers - start + period // 2) // period for start in (0, shift))
        even_error, odd_error = (
            np.square((node * period + start - integers) * (self.steps / pitch)).sum(axis=1, keepdims=True)
            for node, start in ((even, 0), (odd, shift))
        )
        voxels: Array = np.where(even_error <= odd_error, even * (1, 1, 2), odd * (1, 1, 2) + (0, 0, 1))
        return voxels
