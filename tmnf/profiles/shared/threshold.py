"""Choosing the threshold that balances the two directions of D1."""

import math

import numpy as np

from tmnf.arrays import Array, Keys
from tmnf.geometry import morton
from tmnf.geometry.points import as_vectors
from tmnf.geometry.transform import stretched
from tmnf.metrics.distortion import point_to_point
from tmnf.networks.network import FIELD_LOGIT_UNIT
from tmnf.profiles.shared.voxels import kept_voxels

_FEWEST = 0.25
_HISTOGRAM_PART = 1 << 20
"""Counting takes 8 bytes a logit, and a thin cloud has hundreds of logits a point."""


def balance_threshold(
    source: Keys, leaves: Keys, logits: Array, nonempty: bool, most: float, trials: int, threads: int, stretch: int = 0
) -> float:
    """Return the best of some thresholds that keep at most `most` times the source's number of points.

    Keeping more voxels brings the decoded cloud nearer to each source point, and takes its own points further from
    the source. D1 is the worse direction, so it is best where they meet. The search runs over the logarithm of the
    number of voxels, in which the logarithm of their ratio is nearly straight.
    """
    points = as_vectors(morton.to_points(source), "points")
    lowest = int(logits.min()) - 1
    histogram = np.zeros(int(logits.max()) - lowest + 1, np.int64)
    for part in np.array_split(logits.ravel(), logits.size // _HISTOGRAM_PART + 1):
        histogram += np.bincount(np.subtract(part, lowest, dtype=np.intp), minlength=len(histogram))
    counts = logits.size - histogram.cumsum()[:-1]
    if nonempty:
        counts += np.bincount(np.subtract(logits.max(axis=1), lowest, dtype=np.int32)).cumsum()[:-1]
    first = min(int(np.count_nonzero(counts > most * len(source))), len(counts) - 1)
    lowest += first
    counts = counts[first:]
    errors: dict[float, float] = {}

    def imbalance(log_count: float) -> float:
        threshold = (lowest + int(np.abs(counts - len(source) * math.exp(log_count)).argmin())) / FIELD_LOGIT_UNIT
        if threshold in errors:
            return 0
        decoded = morton.to_points(morton.descendants(leaves, kept_voxels(logits, threshold, nonempty)))
        result = point_to_point(points, as_vectors(stretched(decoded, stretch), "points"), 1, threads)
        errors[threshold] = result.mse
        return math.log((result.mse_ab + 1e-6) / (result.mse_ba + 1e-6))

    few, many = math.log(_FEWEST), math.inf
    at = 0.0
    slope = -5.0
    value = imbalance(at)
    for _ in range(trials - 1):
        if abs(value) < 1e-4:
            break
        few, many = (at, many) if value > 0 else (few, at)
        following = min(at - value / slope, math.log(most))
        if following == at:
            break
        if not few < following < many:
            following = (few + many) / 2
        reached = imbalance(following)
        slope = min((reached - value) / (following - at), -0.1)
        at, value = following, reached
    return min(errors, key=errors.__getitem__)
