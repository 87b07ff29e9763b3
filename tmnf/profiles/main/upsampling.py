"""Leaves of 16 and 32 voxels a side, which two fields fill in turn (specification, clause 8.7).

Such a slice is one with leaves of 8 on a coarser grid. That grid's voxels are then the leaves of a second field.
"""

from dataclasses import replace

from tmnf.bitstream.syntax import SliceHeader
from tmnf.networks.network import LARGEST_FIELD

FIRST_THRESHOLD = -2
"""The first field has this low threshold, since the second would widen any hole."""


def upsampling_log2(leaf_size_log2: int) -> int:
    """Return the leaf_size_log2 of the second field, or 0 where there is none."""
    return max(leaf_size_log2 - LARGEST_FIELD, 0)


def before_upsampling(header: SliceHeader) -> SliceHeader:
    """Return the header as it applies to the octree, the motion and the first field."""
    steps = upsampling_log2(header.leaf_size_log2)
    return replace(header, depth=header.depth - steps, leaf_size_log2=header.leaf_size_log2 - steps)
