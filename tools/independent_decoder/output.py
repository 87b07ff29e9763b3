"""Voxels (clause 8.6), and the digest and the output (clause 8.7)."""

import hashlib
import math
import struct
from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from independent_decoder.conventions import Integers, children, require, zeros
from independent_decoder.levels import check_limit
from independent_decoder.syntax import Header


@cache
def positions(n: int) -> Integers:
    """The positions V in a leaf, in Morton order."""
    return children(positions(n - 1)) if n else zeros(1, 3)


def kept_voxels(header: Header, threshold: float, leaves: Integers, logits: Iterable[Integers]) -> Integers:
    """The voxels of clause 8.6, in Morton order, from each leaf's logits in Morton order."""
    n = header.leaf_size_log2
    bar = math.floor(256 * threshold)
    voxels = []
    count = 0
    for leaf, leaf_logits in zip(leaves, logits, strict=True):
        kept = leaf_logits > bar
        if header.nonempty_leaves_flag:
            kept[leaf_logits.argmax()] = True
        voxels.append(2**n * leaf + positions(n)[kept])
        count += len(voxels[-1])
        check_limit(header, "points", count)
    require(count, "8.6", "no voxel is kept")
    return np.concatenate(voxels)


def points(header: Header, voxels: Integers, reconstruction_hash: int) -> NDArray[np.float64]:
    """The points of clause 8.7, from voxels in Morton order, once their digest is checked (clause 4.9)."""
    stretched = (voxels * (64 + header.stretch) + 32) >> 6
    digest = hashlib.sha256(struct.pack("<3q4d", *header.offset, *header.origin, header.voxel_size))
    digest.update(stretched.astype("<i4").tobytes())
    matches = int.from_bytes(digest.digest()[:4], "big") == reconstruction_hash
    require(matches, "4.9", "reconstruction_hash does not match the frame's digest")

    # The range of offset keeps these below 2^53, so the conversion is exact.
    shifted: NDArray[np.float64] = (stretched + np.array(header.offset, np.int64)).astype(np.float64)
    if header.scale_flag:
        shifted *= header.voxel_size
        shifted += np.array(header.origin)
    return shifted
