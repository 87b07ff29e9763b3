"""The voxels that the field keeps (clause 8.6), and the output voxels (clause 8.10)."""

import math
from collections.abc import Iterable
from functools import cache
from itertools import accumulate

import numpy as np

from independent_decoder.centroids import placed
from independent_decoder.conventions import Integers, children, require, zeros
from independent_decoder.entropy import RangeDecoder
from independent_decoder.levels import check_limit
from independent_decoder.syntax import Bounds, Removal, Slice


@cache
def positions(n: int) -> Integers:
    """The positions V in a leaf, in Morton order."""
    return children(positions(n - 1)) if n else zeros(1, 3)


def kept_voxels(level: int, nonempty: int, threshold: float, leaves: Integers, logits: Iterable[Integers]) -> Integers:
    """The voxels of clause 8.6, in Morton order, from each leaf's logits in Morton order."""
    bar = math.floor(256 * threshold)
    voxels = []
    count = 0
    for leaf, leaf_logits in zip(leaves, logits, strict=True):
        n = len(leaf_logits).bit_length() // 3
        kept = leaf_logits > bar
        if nonempty:
            kept[leaf_logits.argmax()] = True
        voxels.append(2**n * leaf + positions(n)[kept])
        count += len(voxels[-1])
        check_limit(level, "points", count)
    require(count, "8.6", "no voxel is kept")
    return np.concatenate(voxels)


def output_voxels(slice_: Slice, coded_voxels: Integers) -> tuple[Integers, Integers]:
    """The output voxels of clause 8.10, and the coded voxel that each comes from, which clause 13.3 needs."""
    voxels = placed(slice_, coded_voxels)
    listed = np.arange(len(voxels), dtype=np.int64)
    if slice_.crop is not None:
        listed = listed[((voxels >= slice_.crop.crop_low) & (voxels <= slice_.crop.crop_high)).all(axis=1)]
        require(len(listed), "8.10", "no voxel remains within the crop")
    if slice_.bounds is not None:
        voxels[listed] = _within_bounds(slice_.bounds, voxels[listed])
        _, first = np.unique(voxels[listed], axis=0, return_index=True)
        listed = listed[np.sort(first)]
    if slice_.removal is not None:
        listed = _after_removal(slice_.removal, listed)
    return voxels[listed], coded_voxels[listed]


def _within_bounds(bounds: Bounds, voxels: Integers) -> Integers:
    """Step 3 of clause 8.10, before equal voxels are dropped."""
    low = voxels.min(axis=0) + bounds.low_inset
    raised = np.maximum(voxels, low)
    high = raised.max(axis=0) - bounds.high_inset
    require((high >= 0).all(), "8.10", "High is negative")
    lowered: Integers = np.minimum(raised, high)
    return lowered


def _after_removal(removal: Removal, listed: Integers) -> Integers:
    """Step 4 of clause 8.10."""
    # The places all differ, so this follows from the next check. It comes first to bound the work.
    require(removal.removal_count <= len(listed), "8.10", "removal_count exceeds the number of voxels")
    g = RangeDecoder("removal_data", removal.removal_data).decode_integers(removal.removal_count)
    places = [i + total for i, total in enumerate(accumulate(g))]
    require(all(place < len(listed) for place in places), "8.10", "a voxel to be removed does not exist")
    return np.delete(listed, np.array(places, np.int64))
