"""Motion (clause 8.8) and the reference (clause 8.9)."""

import numpy as np

from independent_decoder.conventions import CHILD_OFFSETS, Integers, LoD, children, clip, distinct, require, zeros
from independent_decoder.entropy import RangeDecoder
from independent_decoder.syntax import Motion, Slice


def moved_to_grid(slice_: Slice, reference_slice: Slice, coded_voxels: Integers) -> Integers:
    """The previous voxels of a predicted slice, from the coded voxels of its reference slice (clause 8.8)."""
    header = slice_.header
    move = [
        ((theirs - ours) * 64) // (pitch * (64 + header.stretch))
        for theirs, ours, pitch in zip(reference_slice.header.offset, header.offset, slice_.pitches, strict=True)
    ]
    moved = coded_voxels + np.array(move, np.int64)
    previous_voxels: Integers = moved[((moved >= 0) & (moved < 2**header.depth)).all(axis=1)]
    require(len(previous_voxels), "8.8", "no previous voxel remains")
    return previous_voxels


def displacements(motion: Motion, previous_voxels: Integers) -> Integers:
    """The Displacement of each previous voxel's cell (clause 8.8)."""
    cells, cell_numbers = distinct(previous_voxels >> 3)
    displacement = zeros(len(cells), 3)
    decoder = RangeDecoder("motion_data", motion.motion_data)
    for lattice in motion.lattices:
        s = lattice.spacing_log2 - 3
        corners, corner_numbers = distinct(((cells >> s)[:, None, :] + CHILD_OFFSETS).reshape(-1, 3))
        moves = decoder.decode_bits(np.full(len(corners), lattice.moving_share << 16)) == 1
        indices = np.full(3 * int(moves.sum()), lattice.vector_scale)
        vector = zeros(len(corners), 3)
        vector[moves] = decoder.decode_gaussians(indices, motion.vector_limit, 0).reshape(-1, 3)

        f = (2 * (cells & (2**s - 1)) + 1)[:, None, :]
        weight = np.where(CHILD_OFFSETS == 1, f, 2 ** (s + 1) - f).prod(axis=2)
        total = np.einsum("nk,nka->na", weight, vector[corner_numbers.reshape(-1, 8)]) << lattice.vector_step_log2
        displacement += (total + 2 ** (3 * s + 2)) >> (3 * s + 3)
    return displacement[cell_numbers]


class Reference:
    """The places of clause 8.9, and the features that they give."""

    def __init__(self, motion: Motion, previous_voxels: Integers, depth: int) -> None:
        moved = 8 * previous_voxels + 4 + displacements(motion, previous_voxels)
        self._places = clip(0, 2 ** (depth + 3) - 1, moved)
        self._heights: dict[int, tuple[LoD, Integers]] = {}

    def _features(self, h: int) -> tuple[LoD, Integers]:
        p, numbers = distinct(self._places >> (h + 3))
        n = np.bincount(numbers)
        m = zeros(len(p), 3)
        np.add.at(m, numbers, self._places - ((2 * p[numbers] + 1) << (h + 2)))
        density = clip(0, 127, (32 * n) >> (2 * h))
        moments = clip(-127, 127, (16 * m) >> (3 * h))
        return LoD(p), np.column_stack([density, moments])

    def at(self, triples: Integers, h: int) -> Integers:
        """The four channels of REFERENCE at each triple, for the height h."""
        if h not in self._heights:
            self._heights[h] = self._features(h)
        lod, features = self._heights[h]
        return lod.gather(features, triples)

    def parts(self, nodes: Integers, h: int) -> Integers:
        """REFERENCE_PARTS at each node of the height h."""
        return self.at(children(nodes), h - 1).reshape(-1, 32)
