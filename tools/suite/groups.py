"""Valid streams of several frames."""

import numpy as np

from tmnf.arrays import Ints
from tmnf.cloud.sample import sample_cloud


def walk(bits: int, count: int) -> list[Ints]:
    """Return frames of the sample cloud, which shears and moves further in each."""
    fine = sample_cloud(bits + 2) / 4
    moved = (fine + step * (np.array([1.3, 0.4, 0.7]) + fine[:, [1]] * (0.02, 0, -0.01)) for step in range(count))
    return [np.unique(np.rint(points).astype(int), axis=0) for points in moved]
