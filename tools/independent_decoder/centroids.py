"""The places of the coded voxels on the source's grid (step 1 of clause 8.10)."""

import numpy as np

from independent_decoder.conventions import Integers, LoD, clip, window, zeros
from independent_decoder.syntax import Slice


def placed(slice_: Slice, coded_voxels: Integers) -> Integers:
    """The place of each coded voxel."""
    stretch = slice_.header.stretch
    move = zeros(len(coded_voxels), 3)
    if slice_.centroids is not None:
        lod = LoD(coded_voxels)
        weights = np.array(slice_.centroids).reshape(3, 3)
        for d in window(3)[window(3).any(axis=1)]:
            move[lod.find((coded_voxels + d) % 2**21) >= 0] += d * weights[:, np.abs(d).sum() - 1]
    reach = (128 * stretch) // (64 + stretch)
    return np.asarray(np.maximum((256 * coded_voxels + clip(-reach, reach, move)) * (64 + stretch) + 8192, 0) >> 14)
