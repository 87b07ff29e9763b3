"""From logits to voxels (specification, clause 8.6)."""

import math
import threading
from collections.abc import Callable, Iterable

import numpy as np

from tmnf.arrays import Array, Bools, Ints, Keys
from tmnf.bitstream.levels import Demand, hold_to_level
from tmnf.errors import Violation
from tmnf.geometry import morton
from tmnf.networks.network import FIELD_LOGIT_UNIT
from tmnf.parallel import Workers


def kept_voxels(logits: Array, threshold: float, nonempty_leaves: bool) -> Bools:
    """Mark the voxels above the threshold and, if asked, the first of each leaf's most probable ones."""
    kept: Bools = logits > math.floor(threshold * FIELD_LOGIT_UNIT)
    if nonempty_leaves:
        kept[np.arange(len(logits)), logits.argmax(axis=1)] = True
    return kept


def collect_voxels(
    threshold: float,
    nonempty: bool,
    level: int,
    leaves: Keys,
    logits: Callable[[Ints], Array],
    pieces: Iterable[Ints],
    workers: Workers,
) -> Keys:
    """Return the voxels that the threshold keeps. The logits are made piece by piece, and never all at once."""
    total = 0
    lock = threading.Lock()

    def voxels_of(rows: Ints) -> Keys:
        nonlocal total
        flags = kept_voxels(logits(rows), threshold, nonempty)
        with lock:
            total += int(np.count_nonzero(flags))
            hold_to_level(level, "threshold", Demand(points=total))
        return morton.descendants(leaves[rows], flags)

    voxels = np.concatenate(workers.map(voxels_of, pieces))
    if not len(voxels):
        raise Violation("threshold", "8.6", "it keeps no voxel")
    return voxels
