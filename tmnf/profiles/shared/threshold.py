"""Choosing the threshold: where the two directions of D1 balance, or lower where that closes the surface."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Keys
from tmnf.geometry import morton
from tmnf.geometry.points import as_vectors
from tmnf.geometry.transform import stretched
from tmnf.metrics.distortion import Distortion, point_to_point
from tmnf.metrics.see_through import covering_scores
from tmnf.networks.network import FIELD_LOGIT_UNIT
from tmnf.profiles.shared.voxels import kept_voxels

_FEWEST = 0.25
_UNAVOIDABLE = 1.1
"""See-through may always be this many times that of the lowest threshold, which is mostly a silhouette's error."""
_HISTOGRAM_PART = 1 << 20
"""Counting takes 8 bytes a logit, and a thin cloud has hundreds of logits a point."""


class Closure(NamedTuple):
    """A closure asks that no more than this share of an unstretched surface be seen through."""

    see_through: float
    most: float
    """To that end, the decoded cloud may have this many times the source's points."""
    decibels: float
    """If D1 would lose more than this, the gaps are no holes but lie between surfaces, and are left."""
    sample: int = 1 << 21
    """A cloud with more points than about this is judged by stripes that hold about as many."""


def balance_threshold(
    source: Keys,
    leaves: Keys,
    logits: Array,
    nonempty: bool,
    most: float,
    trials: int,
    threads: int,
    stretch: int = 0,
    closure: Closure | None = None,
) -> float:
    """Return the best of some thresholds that keep at most `most` times the source's points, or the closure's."""
    voxels = morton.to_points(source)
    points = as_vectors(voxels, "points")
    lowest = int(logits.min()) - 1
    histogram = np.zeros(int(logits.max()) - lowest + 1, np.int64)
    for part in np.array_split(logits.ravel(), logits.size // _HISTOGRAM_PART + 1):
        histogram += np.bincount(np.subtract(part, lowest, dtype=np.intp), minlength=len(histogram))
    counts = logits.size - histogram.cumsum()[:-1]
    if nonempty:
        counts += np.bincount(np.subtract(logits.max(axis=1), lowest, dtype=np.int32)).cumsum()[:-1]
    ratios = counts / len(source)

    def first_within(ratio: float) -> int:
        return min(int(np.count_nonzero(ratios > ratio)), len(ratios) - 1)

    @functools.cache
    def distortion(index: int) -> Distortion:
        kept = kept_voxels(logits, (lowest + index) / FIELD_LOGIT_UNIT, nonempty)
        decoded = stretched(morton.to_points(morton.descendants(leaves, kept)), stretch)
        return point_to_point(points, as_vectors(decoded, "points"), 1, threads)

    first = first_within(most)
    best = first + _balanced(ratios[first:], lambda index: distortion(first + index), most, trials)
    if closure and (thickest := first_within(closure.most)) < best:
        step = 1 << (len(source) // closure.sample).bit_length()
        candidates = logits > lowest + thickest
        scores = logits[candidates].astype(np.int32) - (lowest + thickest)
        cover = covering_scores(voxels, morton.to_points(morton.descendants(leaves, candidates)), scores, step)
        open_pixels = np.bincount(cover, minlength=len(ratios)).cumsum()
        allowed = max(closure.see_through * len(cover), _UNAVOIDABLE * open_pixels[0])
        closed = thickest + int(np.count_nonzero(open_pixels <= allowed)) - 1
        if closed < best and distortion(closed).mse <= distortion(best).mse * 10 ** (closure.decibels / 10):
            best = closed
    return (lowest + best) / FIELD_LOGIT_UNIT


def _balanced(ratios: Array, distortion: Callable[[int], Distortion], most: float, trials: int) -> int:
    """Return the index of the best threshold that was tried. `ratios` has the voxels that each keeps, for one point.

    Keeping more voxels brings the decoded cloud nearer to each source point, and takes its own points further from
    the source. D1 is the worse direction, so it is best where they meet. The search runs over the logarithm of the
    number of voxels, in which the logarithm of their ratio is nearly straight.
    """
    errors: dict[int, float] = {}

    def imbalance(log_count: float) -> float:
        index = int(np.abs(ratios - math.exp(log_count)).argmin())
        if index in errors:
            return 0
        result = distortion(index)
        errors[index] = result.mse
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
