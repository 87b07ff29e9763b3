"""From a part of a frame to the sources of its slices, with the units that keep what the voxels leave out."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tmnf.arrays import Array, Ints, Keys
from tmnf.bitstream import syntax
from tmnf.bitstream.entropy import RangeEncoder
from tmnf.encoder.plan import Part
from tmnf.geometry import morton
from tmnf.geometry.partition import Piece, partition
from tmnf.geometry.transform import Transform
from tmnf.profiles.shared.remainders import remainders_unit
from tmnf.profiles.shared.slices import ScanOrder, SliceSource

_SLICE_POINTS = 4 << 20
_UNCUT_POINTS = 10 << 20
_KEPT_POINTS = 1 << 17
"""A slice of up to this many points keeps them for the mode decision."""
_LODS_BELOW_THE_SPACING = 3
_LEAST_LOW_BITS = 4
_BEYOND_ANY_LEAF = 1024
_NO_ROWS = np.empty(0, np.int32)


class Members(NamedTuple):
    """A slice's members are the source points that it stands for."""

    part: Part
    rows: Ints
    """These are kept only where the part has attributes."""
    merged_count: int
    """This many points are left once those that the slice cannot tell apart have been merged."""
    are_the_points: bool = False
    """The rows are the slice's decoded points, one for one and in their order."""


def default_slice_points(part: Part) -> int:
    """Cuts cost bits and time, so a part is left whole if it can be coded in about 2 GB."""
    return _UNCUT_POINTS if len(part.points) <= _UNCUT_POINTS and not part.attributes else _SLICE_POINTS


def slices_of(part: Part, most: int, halo: int, period: int) -> Iterator[tuple[SliceSource, Members]]:
    """Yield each slice with its members."""
    voxels = part.grid.to_voxels(part.points)
    if part.inside:
        np.clip(voxels, *(ends.astype(voxels.dtype) for ends in part.inside), out=voxels)
    for piece in partition(voxels, most, 0 if part.must_be_exact else halo, period):
        grid = part.grid.moved(piece.corner)
        if part.must_be_exact or piece.excess_bits:
            source, members = _exact_slice(part, piece, grid, splits_noise=True)
            yield replace(source, scan_order=functools.partial(_scan_order, part, piece, grid, source)), members
            continue
        source = SliceSource(morton.nodes_of(piece.voxels), grid, tolerance=part.tolerance)
        if (source.box[0] < piece.box[0]).any() or (source.box[1] > piece.box[1]).any():
            # Only the cuts crop. What passes the source's box is moved back by the bounds, and leaves no hole.
            low, high = piece.box.clip(0, source.box[1] + _BEYOND_ANY_LEAF)
            source = replace(source, crop=syntax.Crop(crop_low=tuple(low.tolist()), crop_high=tuple(high.tolist())))
        elif grid.scale and len(piece.rows) <= _KEPT_POINTS:
            source = replace(source, points=part.points[piece.rows])
        in_box = piece.in_box if source.crop else slice(None)
        rows = piece.rows[in_box] if part.attributes else _NO_ROWS
        source = replace(source, scan_order=functools.partial(_scan_order, part, piece, grid, source))
        yield source, Members(part, rows, len(source.without_halo().voxels))


def _scan_order(part: Part, piece: Piece, grid: Transform, source: SliceSource) -> ScanOrder:
    kept = piece.in_box
    shift = piece.excess_bits
    points, origin = (grid.in_voxels(each) / 2**shift for each in (part.points[piece.rows[kept]], np.zeros(3)))
    whole = _exact_slice(part, piece, grid, splits_noise=False)[0] if "low_bits" in source.exact_units else None
    return ScanOrder(points, piece.voxels[kept] >> shift, origin, whole)


def _exact_slice(part: Part, piece: Piece, grid: Transform, splits_noise: bool) -> tuple[SliceSource, Members]:
    """Return a slice whose voxels are exact. Its points have the same order whether or not it splits the noise off."""
    rows, voxels = piece.rows, piece.voxels
    if not part.must_be_exact:
        rows, voxels = rows[piece.in_box], voxels[piece.in_box]
    shift = piece.excess_bits
    keys = np.sort(morton.to_keys(voxels >> shift if shift else voxels))
    if splits_noise and (part.is_lossless or shift):
        shift = min(shift + _noise_bits(keys), syntax.MAX_LOW_BITS)
    has_remainders = part.is_lossless and grid.scale is not None
    units: dict[str, Any] = {}
    if shift or has_remainders or part.attributes:
        # The points of one voxel differ, so they are put in an order that does not depend on the source's.
        keys = morton.to_keys(voxels >> piece.excess_bits)
        values: Array = part.points[rows] if part.is_lossless else voxels
        columns = [column[rows].view(f"u{column.itemsize}") for column in part.attributes.values()]
        order = _sorted_rows(keys, values, columns, part.keeps_duplicates)
        rows = rows[order] if len(order) == len(rows) else rows
        keys, voxels, values = keys[order] >> 3 * (shift - piece.excess_bits), voxels[order], values[order]
        if shift:
            units["low_bits"] = _low_bits_unit(voxels & (1 << shift) - 1, shift)
        if grid.scale and has_remainders:
            units["remainders"] = remainders_unit(grid.to_points(voxels), values, grid.scale.binary32)
    elif not part.keeps_duplicates:
        keys = morton.ancestors(keys, 0)
    starts = np.flatnonzero(morton.run_starts(keys))
    # Blending cannot improve on a point's own attributes, unless rounding has moved it nearer to another point.
    are_the_points = len(keys) == len(rows) and (part.keeps_duplicates or part.is_lossless or not grid.scale)
    if len(starts) < len(keys):
        coder = RangeEncoder()
        coder.integers(np.diff(starts, append=len(keys)) - 1)
        units["duplicates"] = syntax.Duplicates(duplicate_data=coder.finish())
    members = Members(part, rows if part.attributes else _NO_ROWS, len(keys), are_the_points)
    return SliceSource(keys[starts], grid, must_be_exact=True, exact_units=units), members


def _noise_bits(keys: Keys) -> int:
    """Return how many low bits lie so far below the points' spacing that an octree would only spend time on them."""
    gaps = keys[1:] ^ keys[:-1]
    gaps = gaps[gaps > 0]
    spacing_log2 = int(np.partition(gaps, len(gaps) // 2)[len(gaps) // 2]).bit_length() // 3 if len(gaps) else 0
    bits = spacing_log2 - _LODS_BELOW_THE_SPACING
    return bits if bits >= _LEAST_LOW_BITS else 0


def _sorted_rows(keys: Keys, values: Array, columns: list[Array], keep_duplicates: bool) -> Ints:
    order = np.argsort(keys)
    starts = morton.run_starts(keys[order])
    shared = np.flatnonzero(~starts | np.append(~starts[1:], False))
    rows = order[shared]
    order[shared] = rows = rows[np.lexsort((*(column[rows] for column in columns), *values[rows].T[::-1], keys[rows]))]
    repeats = shared[1:][(values[rows[1:]] == values[rows[:-1]]).all(axis=1)]
    return order if keep_duplicates else np.delete(order, repeats)


def _low_bits_unit(low: Ints, count: int) -> syntax.LowBits:
    coder = RangeEncoder()
    for axis in low.T:
        coder.integers(axis)
    return syntax.LowBits(low_bit_count=count, low_bit_data=coder.finish())
