"""Choosing the grid on which a cloud is voxelised: its own, the user's, or one that suits its point spacing."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats
from tmnf.errors import CloudError
from tmnf.geometry.exact_grid import is_integer, with_pitch
from tmnf.geometry.morton import MAX_DEPTH
from tmnf.geometry.nearest import build_tree
from tmnf.geometry.points import distinct_rows, patches, scattered_sample
from tmnf.geometry.transform import MAX_OFFSET, Scale, Transform

MAX_POINTS = 100_000_000
MAX_COORDINATE = 1e100
"""Squared distances then stay far inside the range of binary64."""

_SPACING_SAMPLES = 20_000
_SPACING_PATCHES = (64, 1 << 15)
_NEEDLE_RATIO = 30
_SURFACE_GROWTH = 1.8
"""Four times as many neighbours reach twice as far on a surface, and 1.6 times as far in a volume."""
_NEAR_GRID = 0.1
"""Points this near to a grid's nodes, in steps, are taken to lie on it and to have been rounded when stored."""


class Spacing(NamedTuple):
    size: float
    """This is the pitch of a cloud that lies on a cubic grid. For any other, it is a size that leaves few holes."""
    is_a_surface: bool


def check_point_count(count: int) -> None:
    if count > MAX_POINTS:
        raise CloudError(f"the cloud has {count:,} points; the limit is {MAX_POINTS:,}")


def axis_units(points: Floats) -> Floats:
    """Return the length of each axis's unit, relative to the longest axis's.

    These are 1, unless the cloud is over 30 times as long on one axis as on both others. Longitude and latitude
    beside heights in metres look like that, so the two short axes are then taken to have a larger unit.
    """
    extents = np.ptp(points, axis=0)
    _, middle, longest = np.sort(extents)
    if not 0 < _NEEDLE_RATIO * middle < longest:
        return np.ones(3)
    return np.where(extents == longest, 1, min(longest / middle, 1e30))


def choose_grid(points: Floats, voxel_size: float | None = None, bit_depth: int | None = None) -> Transform:
    """Return the grid for lossy coding. Integers stay on their own grid, unless the arguments ask for another."""
    extents = np.ptp(points, axis=0)
    top = (1 << bit_depth) - 1 if bit_depth else math.inf
    if voxel_size in (None, 1) and extents.max() <= top and is_integer(points):
        grid = with_pitch(points, None)
        return in_place(replace(grid, pitch=(math.gcd(*grid.pitch),) * 3), points, bit_depth)
    if voxel_size and (span := extents.max() / voxel_size) >= min(top + 0.5, MAX_OFFSET):
        most = min(top, MAX_OFFSET)
        raise CloudError(
            f"the cloud spans {span:,.0f} voxels, more than {int(most).bit_length()} bits hold; "
            f"give a --voxel-size of at least {extents.max() / most * 1.01:.3g}"
        )
    units = np.ones(3) if voxel_size else axis_units(points)
    if not voxel_size and extents.max() < 1 / MAX_COORDINATE:
        voxel_size = 1.0
    if voxel_size or bit_depth:
        return grid_of_size(points, (voxel_size or extents.max() / top) / units)
    spacing = point_spacing(points * units if units.max() > 1 else points)
    sizes = spacing.size / units
    if units.max() > 1 and not spacing.is_a_surface:
        # The cloud may truly be a noisy line, so no axis gets a coarser step than it would have with equal units.
        sizes = np.minimum(sizes, point_spacing(points).size)
    return grid_of_size(points, sizes)


def in_place(grid: Transform, points: Floats, bit_depth: int | None = None) -> Transform:
    """Drop the offset of integers near the origin, so that their octree is that of the common test conditions."""
    top = (1 << bit_depth) - 1 if bit_depth else min((1 << MAX_DEPTH) - 1, 4 * float(np.ptp(points, axis=0).max()))
    is_plain = grid.scale is None and grid.pitch == (1, 1, 1)
    return Transform() if is_plain and min(grid.offset) >= 0 and points.max() <= top else grid


def grid_of_size(points: Floats, sizes: Floats) -> Transform:
    """Return a grid with these steps, on which each point has a node within half a step inside the cloud's box."""
    low = points.min(axis=0) + 0.0
    slack = (points.max(axis=0) - low) % sizes
    steps = (scattered_sample(points, 256) - low) / sizes
    on_grid = np.abs(steps - np.rint(steps)).max(axis=0) < _NEAR_GRID
    keeps_corner = (slack <= sizes / 2) | (on_grid & (slack > (1 - _NEAR_GRID) * sizes)) | (slack > (1 - 1e-9) * sizes)
    origin = np.where(keeps_corner, low, low + slack / 2)
    return Transform(scale=Scale(tuple(sizes.tolist()), tuple(origin.tolist())))


def nodes_inside(grid: Transform, points: Floats) -> tuple[Floats, Floats]:
    """Return the lowest and the highest voxel on each axis whose node lies in the cloud's box."""
    low, high = grid.in_voxels(np.stack([points.min(axis=0), points.max(axis=0)]))
    sample = grid.in_voxels(points[:: len(points) // 256 + 1])
    on_grid = np.abs(sample - np.rint(sample)).max(axis=0) < _NEAR_GRID
    tolerance = np.where(on_grid, _NEAR_GRID, 1e-9)
    return np.ceil(low - tolerance), np.floor(high + tolerance)


def peak_of(grid: Transform, points: Floats, bit_depth: int | None = None) -> int:
    """Return the PSNR's peak: 2^bits - 1, for the bits that the coordinates need on the grid."""
    top = grid.in_voxels(points.max(axis=0)) * (1 if grid.scale else grid.pitch)
    return (1 << (bit_depth or max(round(top.max()).bit_length(), 1))) - 1


def point_spacing(points: Floats) -> Spacing:
    low = points.min(axis=0)
    extent = float((points.max(axis=0) - low).max())
    cloud = patches(points, *_SPACING_PATCHES)
    cloud = cloud[distinct_rows(cloud)]
    sample = scattered_sample(cloud, _SPACING_SAMPLES)
    distances = np.asarray(build_tree(cloud).query(sample, k=np.minimum([2, 5, 17], len(cloud)).tolist())[0])
    nearest, fourth, sixteenth = np.median(distances, axis=0)
    is_a_surface = sixteenth > _SURFACE_GROWTH * fourth
    finest = extent / 2**50
    if nearest > finest and np.mean(np.abs(distances[:, 0] - nearest) < nearest / 100) > 0.5:
        # Stored coordinates are rounded; the extent is a whole number of steps and gives the pitch more exactly.
        pitch = extent / max(1, round(extent / nearest))
        steps = (sample - low) / pitch
        if np.abs(steps - np.rint(steps)).max() < _NEAR_GRID:
            return Spacing(float(f"{pitch:.12g}"), is_a_surface)
    # A small cloud would otherwise merge into a few voxels.
    return Spacing(float(f"{max(min(fourth, extent / 63), finest):.3g}"), is_a_surface)
