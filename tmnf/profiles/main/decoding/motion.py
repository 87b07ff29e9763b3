"""From a motion unit and the previous frame to the reference (specification, clause 8.8)."""

import numpy as np

from tmnf.arrays import Ints, Keys
from tmnf.bitstream.entropy import RangeDecoder, bit_models
from tmnf.bitstream.syntax import Motion, MotionLattice, SliceHeader
from tmnf.bitstream.tables import TOTAL
from tmnf.geometry import morton
from tmnf.geometry.transform import STRETCH_UNIT
from tmnf.networks.reference import Reference, reference_of
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.motion import CELL_LOG2, Lattice, of_each_voxel
from tmnf.profiles.main.upsampling import upsampling_log2


def moving_frequencies(described: MotionLattice, corner_count: int) -> Ints:
    """Return the frequency of a 1 for each corner's flag, which says that the corner has a vector."""
    return np.full(corner_count, described.moving_share * (TOTAL >> 8))


def previous_voxels(reference: DecodedSlice, header: SliceHeader, pitch: tuple[int, ...]) -> Keys:
    """Return the reference slice's voxels on the coded grid of the slice with this header, as far as they fit.

    Where that slice is upsampled, they are on the grid of its first field.
    """
    steps = upsampling_log2(header.leaf_size_log2)
    earlier = reference.coded.header
    if earlier.offset == header.offset and earlier.depth <= header.depth:
        return morton.ancestors(reference.voxels, steps) if steps else reference.voxels
    period = STRETCH_UNIT + (header.stretch or 0)
    offsets = zip(earlier.offset or (0, 0, 0), header.offset or (0, 0, 0), pitch, strict=True)
    shift = [(there - here) * STRETCH_UNIT // (step * period) for there, here, step in offsets]
    voxels = morton.to_points(reference.voxels) + np.array(shift, np.int64)
    return morton.nodes_of(voxels[((voxels >= 0) & (voxels < 1 << header.depth)).all(axis=1)] >> steps)


def decode_reference(unit: Motion, previous: Keys, depth: int, leaf_size_log2: int) -> Reference:
    """Decode the motion field, move the `previous` voxels by it, and return their features."""
    coder = RangeDecoder(unit.motion_data, "motion_data")
    cells = morton.ancestors(previous, CELL_LOG2)
    displacements = np.zeros((len(cells), 3), np.int32)
    for described in unit.lattices:
        lattice = Lattice.of(cells, described.spacing_log2)
        moving = coder.bits(bit_models(moving_frequencies(described, len(lattice.corners)))) > 0
        vectors = np.zeros((len(moving), 3), np.int32)
        vectors[moving] = coder.gaussians(np.full((moving.sum(), 3), described.vector_scale), unit.vector_limit)
        displacements += lattice.interpolate(vectors << described.vector_step_log2)
    return reference_of(morton.to_points(previous), of_each_voxel(previous, displacements), depth, leaf_size_log2)
