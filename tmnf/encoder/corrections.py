"""Meeting max_error after a scheme that nearly does: stray decoded points go, and uncovered source points are added."""

from dataclasses import replace

import numpy as np

from tmnf.arrays import Bools, Floats
from tmnf.bitstream.entropy import RangeEncoder
from tmnf.bitstream.syntax import Removal
from tmnf.geometry.nearest import nearest_squared
from tmnf.profiles.shared.output import slice_output
from tmnf.profiles.shared.slices import EncodedSlice, with_output


def remove_strays(
    slices: list[EncodedSlice], source: Floats, bound: float, threads: int
) -> tuple[list[EncodedSlice], Bools]:
    """Return the slices without the points that break the bound, and mark the source points that are then too far."""
    points = [slice_output(each.coded, each.voxels).points for each in slices]
    decoded = np.concatenate(points, dtype=np.float64)
    strays = nearest_squared(decoded, source, threads) > bound**2
    strays |= ((decoded < source.min(axis=0)) | (decoded > source.max(axis=0))).any(axis=1)
    ends = np.cumsum([len(each) for each in points])
    corrected = [_without(each, own) for each, own in zip(slices, np.split(strays, ends[:-1]), strict=True)]
    return corrected, np.ones(len(source), bool) if strays.all() else nearest_squared(
        source, decoded[~strays], threads
    ) > bound**2


def _without(encoded: EncodedSlice, strays: Bools) -> EncodedSlice:
    rows = np.flatnonzero(strays)
    if not len(rows):
        return encoded
    coder = RangeEncoder()
    coder.integers(np.diff(rows, prepend=-1) - 1)
    removal = Removal(removal_count=len(rows), removal_data=coder.finish())
    return with_output(replace(encoded.coded, removal=removal), encoded.voxels, encoded.demand)._replace(
        is_scan=encoded.is_scan
    )
