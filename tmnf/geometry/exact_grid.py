"""Finding the grid that a cloud's coordinates lie on, for lossless coding."""

import math
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats
from tmnf.geometry import morton
from tmnf.geometry.transform import MAX_OFFSET, Scale, Transform

_GLANCE = 256
"""A test that most clouds fail is tried on this many values before the rest."""
_MOST_DECIMALS = 15
_LEAST_ULPS = 4
"""Every float lies on the grid of its own last bit. A step must be this many times larger to tell anything."""
_OFF_GRID_BITS = 20
_LEAST_REPEATS = 8


class ExactGrid(NamedTuple):
    transform: Transform
    on_grid: bool
    """If this is False, some axis lies on no grid, and its remainders hold what the voxels leave out."""


class _Axis(NamedTuple):
    size: float
    origin: float = 0.0
    decimals: int = 0

    @property
    def step(self) -> float:
        return float(self.size / 10**self.decimals)


def is_integer(points: Floats) -> bool:
    """Tell whether all coordinates are whole numbers that a stream can hold as they are."""
    whole = all(np.array_equal(axis, np.rint(axis)) for rows in (points[:_GLANCE], points) for axis in rows.T)
    return whole and bool(max(-points.min(), points.max()) <= MAX_OFFSET)


def exact_grid(points: Floats, declared: Scale | None = None) -> ExactGrid:
    """Return the coarsest grid that holds the points. `declared` is the one that their file names, if any."""
    if is_integer(points):
        return ExactGrid(with_pitch(points, None), True)
    if declared and np.array_equal(declared.to_points(np.rint(declared.in_steps(points)).astype(np.int64)), points):
        return ExactGrid(with_pitch(points, declared), True)
    with np.errstate(over="ignore"):
        binary32 = np.array_equal(points.astype(np.float32), points)
    ulps = [max(math.ulp(np.abs(values).max()) * 2 ** (29 * binary32), 1e-200) for values in points.T]
    found = [_axis(values, ulp, binary32) for values, ulp in zip(points.T, ulps, strict=True)]
    extents = np.ptp(points, axis=0)
    # An axis without a grid gets cells about as wide as the others', since the context models expect cubes.
    steps = [axis.step for axis, extent in zip(found, extents, strict=True) if axis and extent]
    size = 2.0 ** math.floor(math.log2(max(min(steps, default=extents.max() / 2**_OFF_GRID_BITS), 1e-200)))
    axes = [axis or _Axis(max(size, _LEAST_ULPS * ulp)) for axis, ulp in zip(found, ulps, strict=True)]
    sizes, origins, decimals = zip(*axes, strict=True)
    return ExactGrid(with_pitch(points, Scale(sizes, origins, decimals, binary32)), all(found))


def with_pitch(points: Floats, scale: Scale | None) -> Transform:
    """Return the grid whose pitch on each axis is the greatest common divisor of the integers' differences."""
    grid = Transform(scale=scale)
    low, high = grid.to_voxels(np.stack([points.min(axis=0), points.max(axis=0)])).astype(np.int64)
    pitch = np.gcd.reduce(grid.to_voxels(points[:: len(points) // _GLANCE + 1]) - low)
    if (pitch[high > low] != 1).any():
        pitch = np.gcd.reduce(grid.to_voxels(points) - low)
    # A flat axis takes the pitch of the others, so that the grid stays cubic.
    pitch[pitch == 0] = max(np.gcd.reduce(pitch), 1)
    return Transform(tuple(low.tolist()), tuple(pitch.tolist()), scale=scale)


def _axis(values: Floats, ulp: float, binary32: bool) -> _Axis | None:
    ordered = np.sort(values)
    ordered = ordered[morton.run_starts(ordered)]
    decimal = _decimal(ordered, ulp, binary32)
    if not decimal:
        return _uniform(ordered, ulp)
    # A grid of thirds that was printed with six decimals is still that grid. Each distinct value then has a remainder.
    uniform = _uniform(ordered, decimal.step) if 1 < len(ordered) < len(values) / _LEAST_REPEATS else None
    is_rounded = (
        uniform
        and np.gcd.reduce(np.rint(np.diff(ordered) / decimal.step).astype(np.int64)) * decimal.step < uniform.step / 2
    )
    return uniform if is_rounded else decimal


def _decimal(values: Floats, ulp: float, binary32: bool) -> _Axis | None:
    """Find the fewest decimals with which the values were written."""

    def fits(some: Floats, power: float) -> bool:
        rounded = np.rint(some * power) / power
        return np.array_equal(rounded.astype(np.float32) if binary32 else rounded, some)

    for decimals in range(_MOST_DECIMALS + 1):
        power = float(10**decimals)
        if _LEAST_ULPS * ulp * power > 1:
            break
        if fits(values[:_GLANCE], power) and fits(values, power):
            return _Axis(1.0, decimals=decimals)
    return None


def _uniform(ordered: Floats, ulp: float) -> _Axis | None:
    """Find a step of which all gaps between the sorted, distinct values are multiples, but for rounding."""
    if len(ordered) == 1:
        return _Axis(1.0, origin=float(ordered[0]))
    gaps = np.diff(ordered)
    gaps = gaps[gaps > _LEAST_ULPS * ulp]
    if not len(gaps):
        return None
    step = gaps[gaps < 1.5 * gaps.min()].mean()
    step = (ordered[-1] - ordered[0]) / np.rint(gaps / step).sum()
    steps = (ordered - ordered[0]) / step
    if np.abs(steps - np.rint(steps)).max() > 0.1:
        return None
    # Stored coordinates are rounded. The number with the fewest digits that fits is likely the step that made them.
    slack = _LEAST_ULPS * ulp / steps[-1]
    shortest = next(short for digits in range(1, 18) if abs((short := float(f"{step:.{digits}g}")) - step) <= slack)
    from_zero = np.array_equal(np.rint(ordered / shortest) * shortest, ordered)
    return _Axis(shortest, origin=0.0 if from_zero else float(ordered[0]))
