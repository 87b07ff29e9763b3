"""Planning a frame: its far-apart parts, the grid of each, and the yardstick by which its error is told."""

import math
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.cloud.cloud import Cloud
from tmnf.encoder.sources import Sources
from tmnf.errors import CloudError
from tmnf.geometry.exact_grid import exact_grid, is_integer
from tmnf.geometry.parts import FEW_POINTS, bulk_of, far_apart
from tmnf.geometry.points import scattered_sample
from tmnf.geometry.shape import Shape
from tmnf.geometry.transform import MAX_OFFSET, Scale, Transform
from tmnf.geometry.voxelise import choose_grid, grid_of_size, in_place, nodes_inside, peak_of
from tmnf.profiles.shared.settings import Settings

_SIMILAR_SIZES = 1.25
"""A frame keeps the previous frame's grid if its own voxel size is within this factor."""


class Part(NamedTuple):
    points: Floats
    grid: Transform
    inside: tuple[Floats, Floats] | None = None
    """Voxels are held within these, so that their nodes lie in the source's box."""
    must_be_exact: bool = False
    """The voxels are coded without loss, whatever the rate point."""
    is_lossless: bool = False
    """The points themselves come back, and not only their voxels."""
    keeps_duplicates: bool = False
    attributes: Mapping[str, Array] = MappingProxyType({})
    tolerance: float = math.inf
    """This is the `tolerance` of its slices."""


class Yardstick(NamedTuple):
    """A yardstick describes a frame's bulk, which is its largest part."""

    voxel_sizes: tuple[float, ...] | None
    """This is None where the coordinates are coded as they are."""
    peak: int
    shape: Shape
    far_points: int


class Plan(NamedTuple):
    parts: list[Part]
    """The bulk comes first."""
    yardstick: Yardstick


def requested_grid(sources: Sources, settings: Settings) -> Transform | None:
    """Return the one grid that voxel_size or bit_depth gives all frames of a sequence, if it is not their own."""
    if settings.frames == 1 or not (settings.voxel_size or settings.bit_depth):
        return None
    samples = []
    for index in range(settings.frames):
        bulk = bulk_of(sources[index].points)
        samples += [scattered_sample(bulk, FEW_POINTS), bulk.min(axis=0), bulk.max(axis=0)]
    grid = choose_grid(np.vstack(samples), settings.voxel_size, settings.bit_depth)
    return grid if grid.scale else None


def plan_frame(cloud: Cloud, settings: Settings, requested: Transform | None, previous: Transform | None) -> Plan:
    """`previous` is the grid of the previous frame's bulk. A frame can be predicted only if it keeps that grid."""
    rows = far_apart(cloud.points)
    points, *far = (np.asfortranarray(cloud.points[each]) for each in rows)
    is_asked = bool(settings.voxel_size or settings.bit_depth)
    own = choose_grid(points, settings.voxel_size, settings.bit_depth) if is_asked and not requested else None
    if requested:
        bulk = Part(points, requested)
    elif own and own.scale:
        bulk = _voxelised(points, own)
    elif settings.is_lossless or _is_few(points):
        bulk = _lossless(points, cloud, settings.bit_depth)
    else:
        bulk = _voxelised(points, own or choose_grid(points))
    scale = None if bulk.is_lossless else bulk.grid.scale
    shape = Shape.of(points, has_units=bulk.grid.scale is not None)
    yardstick = Yardstick(
        voxel_sizes=scale.size if scale else None,
        peak=peak_of(bulk.grid, points, settings.bit_depth),
        shape=shape,
        far_points=sum(map(len, far)),
    )
    parts = [_continuing(bulk, previous) if previous and not requested else bulk]
    parts += [_far_part(each, scale, is_asked, cloud, settings) for each in far]
    shapes = [shape, *(Shape.of(each, has_units=False) for each in far)]
    parts = [
        part._replace(tolerance=each.safe_error(part.grid.steps)) for part, each in zip(parts, shapes, strict=True)
    ]
    parts = [part._replace(attributes=columns_at(cloud, each)) for part, each in zip(parts, rows, strict=True)]
    if settings.is_lossless:
        parts = [part._replace(must_be_exact=True, keeps_duplicates=not settings.geometry_only) for part in parts]
    return Plan(parts, yardstick)


def check_bit_depth(cloud: Cloud, settings: Settings) -> None:
    """Refuse to rescale integers in lossless coding, unless a voxel size asks for it."""
    if settings.is_lossless and settings.bit_depth and not settings.voxel_size and is_integer(cloud.points):
        span = int(np.ptp(cloud.points, axis=0).max())
        if span >> settings.bit_depth:
            raise CloudError(
                f"its coordinates span {span}, which needs {span.bit_length()} bits, and bit_depth is "
                f"{settings.bit_depth}; raise it or leave it out, or give a --voxel-size to round them"
            )


def columns_at(cloud: Cloud, rows: Array | slice) -> dict[str, Array]:
    return {name: values[rows] for name, values in cloud.attributes.items()}


def declared_scale(cloud: Cloud) -> Scale | None:
    return Scale(*cloud.scaling) if cloud.scaling else None


def _is_few(points: Floats) -> bool:
    return all(len(scattered_sample(some, FEW_POINTS)) < FEW_POINTS for some in (points[: 4 * FEW_POINTS], points))


def _lossless(points: Floats, cloud: Cloud, bit_depth: int | None = None) -> Part:
    grid = in_place(exact_grid(points, declared_scale(cloud)).transform, points, bit_depth)
    return Part(points, grid, must_be_exact=True, is_lossless=True)


def _voxelised(points: Floats, grid: Transform) -> Part:
    return Part(points, grid, nodes_inside(grid, points) if grid.scale else None)


def _far_part(points: Floats, bulk: Scale | None, is_asked: bool, cloud: Cloud, settings: Settings) -> Part:
    """Stray points are kept as they are. A larger part gets a grid of its own, which is no coarser than the bulk's."""
    sizes = np.array(bulk.size if bulk else (1.0,) * 3)
    if (np.ptp(points, axis=0) / sizes).max() >= MAX_OFFSET:
        return _lossless(points, cloud)
    if bulk and is_asked:
        return _voxelised(points, grid_of_size(points, sizes))._replace(must_be_exact=_is_few(points))
    if settings.is_lossless or _is_few(points):
        return _lossless(points, cloud)
    own = choose_grid(points)
    return _voxelised(points, grid_of_size(points, sizes) if own.scale and (own.steps > sizes).any() else own)


def _continuing(part: Part, previous: Transform) -> Part:
    """Return the part on the previous frame's grid, if that serves it as well as its own."""
    own = part.grid
    if own.scale == previous.scale and own.pitch == previous.pitch:
        in_step = not any((a - b) % pitch for a, b, pitch in zip(own.offset, previous.offset, own.pitch, strict=True))
        near = max(abs(a - b) for a, b in zip(own.offset, previous.offset, strict=True)) < 1 << 30
        return part._replace(grid=previous) if in_step and near else part
    if part.is_lossless or not own.scale or not previous.scale or replace(previous, scale=None) != Transform():
        return part
    sample = scattered_sample(part.points, FEW_POINTS)
    own_error, error = (
        np.square((steps := grid.in_voxels(sample)) - np.rint(steps)).mean() for grid in (own, previous)
    )
    low, high = inside = nodes_inside(previous, part.points)
    is_similar = np.abs(np.log(own.steps / previous.steps)).max() <= np.log(_SIMILAR_SIZES)
    # A cloud that lies on a grid of its own has almost no rounding error there, and must stay on it.
    suits = is_similar and error <= 2 * own_error + 1e-6 and (low <= high).all() and np.abs(inside).max() < 1 << 30
    return part._replace(grid=previous, inside=inside) if suits else part
