"""Grids for max_error, on which no point moves further than the bound, or few enough do to be corrected."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from msgspec import structs

from tmnf.arrays import Floats, Ints
from tmnf.encoder.plan import Part
from tmnf.geometry.exact_grid import exact_grid
from tmnf.geometry.morton import MAX_DEPTH
from tmnf.geometry.transform import MAX_OFFSET, Scale, Transform
from tmnf.geometry.voxelise import in_place
from tmnf.profiles.main.settings import MainSettings

_FINE_STEPS = 1024
"""A cloud that need not stay on a grid of its own is first put on one with this many steps to the bound."""
_BCC_COVERING = math.sqrt(5) / 2
"""No point is further than this from a body-centred cubic lattice whose layers are 1 apart."""


class Scheme(NamedTuple):
    """A scheme is one way to meet the bound. Only the cubic lattice does so without corrections."""

    lattice: Literal["cubic", "bcc"]
    on_own_grid: bool
    leaf_size_log2: int = 0
    bound_in_voxels: float = 0
    """A field's voxels are so large that the bound is this many of them."""
    lagrangian: float = 1

    @property
    def needs_corrections(self) -> bool:
        return self.lattice == "bcc" or self.leaf_size_log2 > 0

    def settings(self, base: MainSettings) -> MainSettings:
        return structs.replace(
            base,
            leaf_size_log2=self.leaf_size_log2,
            lagrangian=self.lagrangian,
            stretch=0,
            latents=False,
            mode_decision=False,
            quantise_sparse=False,
        )


def schemes() -> Iterator[Scheme]:
    for on_own_grid in (True, False):
        yield Scheme("cubic", on_own_grid)
        yield Scheme("bcc", on_own_grid)
        yield Scheme("cubic", on_own_grid, 1, 1.2, 2)
        yield Scheme("cubic", on_own_grid, 2, 2, 20)
        yield Scheme("cubic", on_own_grid, 3, 4, 80)


def bounded_part(points: Floats, bound: float, scheme: Scheme, declared: Scale | None) -> Part | None:
    """Return the points on the scheme's grid, or None if it has none for them.

    `declared` is the grid that their file names. They stay on it, since that file would round them to it again.
    """
    rounding = 4 * math.ulp(max(-points.min(), points.max()))
    if scheme.on_own_grid:
        base, on_grid = exact_grid(points, declared)
        if not on_grid:
            return None
        ends = np.stack([np.zeros(3), np.rint(base.in_voxels(points.max(axis=0)))])
        if base.scale:
            bound -= math.sqrt(3) * (np.abs(base.to_points(base.to_voxels(points)) - points).max() + rounding)
    else:
        step = max(bound / _FINE_STEPS, rounding, 1e-200)
        base = Transform(scale=Scale((step,) * 3, tuple((points.min(axis=0) + 0.0).tolist())))
        ends = np.stack([np.zeros(3), np.floor(base.in_voxels(points.max(axis=0)))])
        bound -= math.sqrt(3) * (step + rounding)
    if bound <= 0 or (declared and not scheme.on_own_grid) or ends.max() > MAX_OFFSET:
        return None
    factors = _factors(scheme, bound / base.steps)
    if not factors.all():
        return None
    spans = ends[1].astype(np.int64)
    if scheme.needs_corrections and (spans // factors).max() >> MAX_DEPTH - 1:
        return None
    # The lattice is centred in the box, so that its outermost nodes reach the points on every face.
    pitch = tuple((factors * base.pitch).tolist())
    stagger = (pitch[0] // 2, pitch[1] // 2) if scheme.lattice == "bcc" else (0, 0)
    grid = replace(base.moved(spans % factors // 2), pitch=pitch, stagger=stagger)
    grid = in_place(grid, points)
    inside = None if grid == Transform() else (np.zeros(3), (spans // factors).astype(float))
    return Part(points, grid, inside, must_be_exact=not scheme.leaf_size_log2)


def surely_bounded(points: Floats, bound: float, declared: Scale | None) -> Part:
    """Return the points on the coarsest cubic grid that meets the bound, or else as they are."""
    parts = [bounded_part(points, bound, Scheme("cubic", on_own_grid), declared) for on_own_grid in (True, False)]
    # Integers stay integers, so that their corrections do not change the type of a frame's points.
    if parts[0] and not parts[0].grid.scale:
        return parts[0]
    lossless = Part(points, exact_grid(points, declared).transform, must_be_exact=True, is_lossless=True)
    return max(filter(None, parts), key=lambda part: part.grid.steps.prod(), default=lossless)


def _factors(scheme: Scheme, bounds: Floats) -> Ints:
    """Return how many steps of the base grid make a voxel on each axis. `bounds` has the bound in those steps."""
    bounds = np.minimum(bounds, 2**40)
    if scheme.leaf_size_log2:
        return np.asarray(np.rint(bounds / scheme.bound_in_voxels), np.int64)
    if scheme.lattice == "bcc":
        layers: Ints = (bounds / _BCC_COVERING).astype(np.int64) * (2, 2, 1)
        return layers
    # A voxel of 2r + 1 steps moves a point by at most r. What is left of the bound widens some axes by one more.
    reach = (bounds / math.sqrt(3)).astype(np.int64)
    for axis in np.argsort(reach, kind="stable"):
        wider = reach + (np.arange(3) == axis)
        reach = wider if np.square(wider / bounds).sum() <= 1 else reach
    factors: Ints = 2 * reach + 1
    return factors
