"""Giving decoded points the attributes of a source whose points lie elsewhere.

pc_error compares each source point with the mean of its nearest decoded points, and each decoded point with the mean of
its nearest source points, and reports the worse direction. Recolouring minimises a weighted sum of the two by Jacobi
iterations, and moves the weight until they are equal.
"""

import numpy as np
from scipy import sparse

from tmnf.arrays import Array, Floats
from tmnf.metrics.ties import Ties, find_ties

_ITERATIONS = 8
_BALANCING_GAIN = 1.0


def _averaging(ties: Ties) -> sparse.csr_array:
    """Return the matrix that gives each point the mean over its nearest neighbours."""
    shares = (1 / ties.counts).astype(np.float32)[ties.rows]
    return sparse.csr_array(
        (shares, ties.neighbours, np.append(ties.starts, len(ties.rows))), (len(ties.points), len(ties.reference))
    )


class Recolouring:
    def __init__(self, source: Floats, decoded: Floats, threads: int) -> None:
        """Both clouds are in voxels."""
        backward = find_ties(decoded, source, threads)
        self._nearest = backward.neighbours[backward.starts]
        self._backward = _averaging(backward)
        self._forward = _averaging(find_ties(source, decoded, threads))

    def nearest(self, values: Array) -> Array:
        """Return the value of one nearest source point for each decoded point. A label is never mixed."""
        return values[self._nearest]

    def blended(self, values: Floats) -> Floats:
        """Return the decoded points' values with the lowest symmetric error."""
        source = values.astype(np.float32)
        target = self._backward @ source
        result: Floats = target.copy()
        transposed = self._forward.T.tocsr()
        served = transposed.sum(axis=1)[:, None]
        weight = np.float32(1)  # of a source point's error, against a decoded point's
        for _ in range(_ITERATIONS):
            misses = source - self._forward @ result
            forward, backward = np.square(misses).mean(), np.square(target - result).mean()
            if backward:
                weight *= np.float32(np.clip(forward / backward, 1 / 4, 4) ** (_BALANCING_GAIN / 2))
            result += (weight * (transposed @ misses) + target - result) / (weight * served + 1)
        return result
