"""What a profile is given to code as one slice, and the units that put its voxels back in their place."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tmnf.arrays import Floats, Ints, Keys
from tmnf.bitstream import syntax
from tmnf.bitstream.levels import Demand
from tmnf.bitstream.stream import CodedSlice
from tmnf.geometry import morton
from tmnf.geometry.transform import Scale, Transform, shrunk
from tmnf.profiles.shared.centroids import placed
from tmnf.profiles.shared.output import cropped, slice_output


class ScanOrder(NamedTuple):
    """These are a slice's points in the order of their file, in units of its voxels."""

    points: Floats
    voxels: Ints
    origin: Floats
    """This is where the cloud's own coordinates are 0."""
    source: SliceSource | None = None
    """If the slice sends low bits beside its octree, this is the same slice with them in its voxels."""


@dataclass(frozen=True, eq=False)
class SliceSource:
    voxels: Keys
    """These include the halo, if the slice has one."""
    transform: Transform = field(default_factory=Transform)
    crop: syntax.Crop | None = None
    """This drops the halo again."""
    must_be_exact: bool = False
    tolerance: float = math.inf
    """An RMS error of up to this many voxels leaves the cloud its shape."""
    exact_units: Mapping[str, Any] = field(default_factory=dict)
    """These units restore what the voxels leave out of the points: duplicates, low bits and remainders."""
    points: Floats | None = None
    """A small slice keeps the points that were voxelised, so that its distortion can be measured against them."""
    scan_order: Callable[[], ScanOrder] | None = None

    @cached_property
    def box(self) -> Ints:
        """The rows hold the lowest and the highest coordinates."""
        ends = [(int((self.voxels & mask).min()), int((self.voxels & mask).max())) for mask in morton.AXIS_MASKS]
        return morton.to_points(np.sum(ends, axis=0))

    def without_halo(self) -> SliceSource:
        """Only a field needs the halo."""
        if not self.crop:
            return self
        return replace(self, voxels=morton.to_keys(cropped(morton.to_points(self.voxels), self.crop)), crop=None)

    def header(self, leaf_size_log2: int, stretch: int = 0, nonempty_leaves: bool = False) -> syntax.SliceHeader:
        has_offset = any(self.transform.offset)
        return syntax.SliceHeader(
            depth=max(int(shrunk(self.box, stretch).max()).bit_length(), leaf_size_log2, 1),
            leaf_size_log2=leaf_size_log2,
            offset_flag=has_offset,
            stretch_flag=stretch > 0,
            nonempty_leaves_flag=nonempty_leaves,
            stretch=stretch or None,
            offset=self.transform.offset if has_offset else None,
        )


class EncodedSlice(NamedTuple):
    coded: CodedSlice
    voxels: Keys
    """These are what the profile's decoder will give."""
    digest: bytes
    demand: Demand
    is_scan: bool = False
    """The source was an irregular dense surface, which no lossless stream codes cheaply."""


def transform_units(transform: Transform) -> dict[str, Any]:
    """Return the units, by their names in `CodedSlice`, that hold a transform's pitch, stagger and scale."""
    return {
        "pitch": syntax.Pitch(pitch=transform.pitch) if transform.pitch != (1, 1, 1) else None,
        "stagger": syntax.Stagger(stagger=transform.stagger) if any(transform.stagger) else None,
        "scaling": _scaling_unit(transform.scale) if transform.scale else None,
    }


def _scaling_unit(scale: Scale) -> syntax.Scaling:
    anisotropic = len(set(scale.size)) > 1
    return syntax.Scaling(
        origin_flag=any(scale.origin),
        anisotropic_flag=anisotropic,
        decimal_flag=any(scale.decimals),
        binary32_flag=scale.binary32,
        origin=scale.origin if any(scale.origin) else None,
        voxel_size=scale.size[0],
        other_voxel_sizes=scale.size[1:] if anisotropic else None,
        decimals=scale.decimals if any(scale.decimals) else None,
    )


def finish_slice(source: SliceSource, coded: CodedSlice, voxels: Keys, demand: Demand) -> EncodedSlice:
    """Add the units that lead from the profile's voxels to points inside the source's box."""
    coded = replace(coded, **transform_units(source.transform), **source.exact_units)
    if coded.header.stretch or not np.array_equal(voxels, source.voxels) or source.crop:
        decoded = placed(voxels, coded.header.stretch or 0, coded.centroids)
        inside = cropped(decoded, source.crop)
        crop = source.crop if len(inside) else None
        coded = replace(coded, crop=crop, bounds=_bounds_unit(inside if crop else decoded, source.box))
    return with_output(coded, voxels, demand)


def with_output(coded: CodedSlice, voxels: Keys, demand: Demand) -> EncodedSlice:
    """Run the decoder's output process, which gives the slice's digest and the number of its points."""
    output = slice_output(coded, voxels)
    return EncodedSlice(coded, voxels, output.digest, demand._replace(points=max(len(voxels), len(output.points))))


def _bounds_unit(decoded: Ints, box: Ints) -> syntax.Bounds | None:
    low = tuple(max(int(start - axis.min()), 0) for axis, start in zip(decoded.T, box[0], strict=True))
    high = tuple(max(int(axis.max() - end), 0) for axis, end in zip(decoded.T, box[1], strict=True))
    return syntax.Bounds(low_inset=low, high_inset=high) if any(low + high) else None
