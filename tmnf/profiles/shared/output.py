"""From a slice's voxels to its points and its digest (specification, clauses 8.7 and 8.10 to 8.13)."""

import hashlib
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Bools, Ints, Keys
from tmnf.bitstream import syntax
from tmnf.bitstream.entropy import RangeDecoder
from tmnf.bitstream.levels import HIGHEST_LEVEL, Demand, hold_to_level
from tmnf.bitstream.stream import CodedSlice
from tmnf.errors import Violation
from tmnf.geometry import morton
from tmnf.geometry.transform import Scale, Transform
from tmnf.profiles.shared.centroids import placed
from tmnf.profiles.shared.remainders import apply_remainders

_LARGEST_INTEGER = 1 << 53


class SliceOutput(NamedTuple):
    points: Array
    """They are integers unless the slice has a scaling."""
    digest: bytes
    nodes: Keys
    """These are the coded voxels that the points come from, on which their attributes are coded."""


def slice_output(coded: CodedSlice, coded_voxels: Keys, level: int = HIGHEST_LEVEL) -> SliceOutput:
    voxels, nodes = _output_voxels(coded, coded_voxels)
    transform = transform_of(coded)
    repeated = voxels
    if coded.duplicates:
        counts = _counts(coded.duplicates, len(voxels), level)
        repeated, nodes = voxels.repeat(counts, axis=0), nodes.repeat(counts)
    points = _points(coded, repeated, transform) if len(voxels) else transform.to_points(voxels)
    scale = transform.scale or Scale((1.0,) * 3)
    digest = hashlib.sha256(struct.pack("<3q4d", *transform.offset, *scale.origin, scale.size[0]))
    digest.update(voxels.astype("<i4", order="C", copy=False).data)
    if not _follows_from_the_voxels(coded):
        digest.update(points.astype("<f8", order="C", copy=False).data)
    return SliceOutput(points, digest.digest(), nodes)


def frame_digest(digests: Sequence[bytes]) -> bytes:
    """Return a frame's digest, given those of its slices. Its first four bytes are the reconstruction_hash."""
    return digests[0] if len(digests) == 1 else hashlib.sha256(b"".join(digests)).digest()


def transform_of(coded: CodedSlice) -> Transform:
    scale = None
    if unit := coded.scaling:
        sizes = (unit.voxel_size, *(unit.other_voxel_sizes or (unit.voxel_size,) * 2))
        scale = Scale(sizes, unit.origin or (0.0,) * 3, unit.decimals or (0,) * 3, bool(unit.binary32_flag))
    return Transform(
        offset=coded.header.offset or (0,) * 3,
        pitch=coded.pitch.pitch if coded.pitch else (1,) * 3,
        stagger=coded.stagger.stagger if coded.stagger else (0,) * 2,
        scale=scale,
    )


def cropped(voxels: Ints, crop: syntax.Crop | None) -> Ints:
    return voxels[_in_the_crop(voxels, crop)] if crop else voxels


def _in_the_crop(voxels: Ints, crop: syntax.Crop) -> Bools:
    return np.asarray(((voxels >= crop.crop_low) & (voxels <= crop.crop_high)).all(axis=1))


def _output_voxels(coded: CodedSlice, nodes: Keys) -> tuple[Ints, Keys]:
    """Return the output voxels, and the coded voxel of each."""
    voxels = placed(nodes, coded.header.stretch or 0, coded.centroids)

    def only(kept: Bools) -> tuple[Ints, Keys]:
        # Taken as one item, each row is copied in long runs.
        rows = voxels.view(f"V{3 * voxels.itemsize}").ravel()[kept]
        return rows.view(voxels.dtype).reshape(-1, 3), nodes[kept]

    if coded.crop:
        voxels, nodes = only(_in_the_crop(voxels, coded.crop))
        if not len(voxels):
            raise Violation("crop_low", "8.10", "the crop keeps no voxel")
    if coded.bounds:
        voxels, nodes = only(_move_within_bounds(voxels, coded.bounds))
    if coded.removal:
        voxels, nodes = only(_not_removed(len(voxels), coded.removal))
    return voxels, nodes


def _follows_from_the_voxels(coded: CodedSlice) -> bool:
    """Tell whether the voxels, the offset, the origin and one voxel size give the points."""
    scaling = coded.scaling
    plain = not scaling or not (scaling.anisotropic_flag or scaling.decimal_flag or scaling.binary32_flag)
    return plain and not (coded.duplicates or coded.low_bits or coded.pitch or coded.stagger or coded.remainders)


def _move_within_bounds(voxels: Ints, bounds: syntax.Bounds) -> Bools:
    """Move the outermost voxels inwards, in place, and mark all but those that then repeat an earlier one."""
    on_a_face = [np.empty(0, np.intp)]
    for axis, low_inset, high_inset in zip(voxels.T, bounds.low_inset, bounds.high_inset, strict=True):
        values = axis.copy() if low_inset or high_inset else axis  # contiguous values are searched much faster
        if low_inset:
            on_a_face.append(rows := np.flatnonzero(values <= (low := values.min() + low_inset)))
            axis[rows] = values[rows] = low
        if high_inset:
            if (high := values.max() - high_inset) < 0:
                raise Violation("high_inset", "8.10", "it moves a voxel below 0")
            on_a_face.append(rows := np.flatnonzero(values >= high))
            axis[rows] = high
    rows = morton.distinct(np.concatenate(on_a_face))
    rows = rows[np.lexsort(voxels[rows].T)]
    kept = np.ones(len(voxels), bool)
    kept[rows[1:][(voxels[rows[1:]] == voxels[rows[:-1]]).all(axis=1)]] = False
    return kept


def _not_removed(count: int, unit: syntax.Removal) -> Bools:
    if unit.removal_count > count:
        raise Violation("removal_count", "8.10", f"the slice has only {count:,} voxels")
    gaps = RangeDecoder(unit.removal_data, "removal_data").integers(unit.removal_count)
    rows = np.cumsum(np.minimum(gaps, count).astype(np.int64) + 1) - 1
    if rows.max(initial=0) >= count:
        raise Violation("removal_data", "8.10", "it names a voxel beyond the last")
    kept = np.ones(count, bool)
    kept[rows] = False
    return kept


def _counts(unit: syntax.Duplicates, voxel_count: int, level: int) -> Ints:
    extra = RangeDecoder(unit.duplicate_data, "duplicate_data").integers(voxel_count)
    counts: Ints = np.minimum(extra, 1 << 32).astype(np.int64) + 1
    hold_to_level(level, "duplicate_data", Demand(points=int(counts.sum())))
    return counts


def _points(coded: CodedSlice, voxels: Ints, transform: Transform) -> Array:
    if coded.low_bits:
        coder = RangeDecoder(coded.low_bits.low_bit_data, "low_bit_data")
        low = np.stack([coder.integers(len(voxels)) for _ in range(3)], axis=1)
        if int(low.max()) >> coded.low_bits.low_bit_count:
            raise Violation("low_bit_data", "8.11", "a value has more bits than low_bit_count")
        voxels = voxels.astype(np.int64) << coded.low_bits.low_bit_count | low.astype(np.int64)
    if coded.low_bits or coded.pitch or coded.stagger:
        axes = zip(voxels.T, transform.pitch, transform.offset, (*transform.stagger, 0), strict=True)
        if any(int(axis.max()) * pitch + offset + shift > _LARGEST_INTEGER for axis, pitch, offset, shift in axes):
            element = "stagger" if coded.stagger else "pitch" if coded.pitch else "low_bit_count"
            raise Violation(element, "8.11", "a coordinate exceeds 2^53")
    points = transform.to_points(voxels)
    if transform.scale and transform.scale.binary32 and not np.isfinite(points).all():
        raise Violation("binary32_flag", "8.12", "a coordinate is not finite")
    if coded.remainders and transform.scale:
        points = apply_remainders(coded.remainders, points, transform.scale.binary32)
    return points
