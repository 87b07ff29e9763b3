"""Sorting a sweep's points into rings, and fitting each ring's laser. Lengths are in the units of the points."""

from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats, Ints
from tmnf.bitstream.sweep_syntax import MAX_TICKS
from tmnf.profiles.main.encoding.sweep.pose import Pose, find_pose, followers, neighbours, robust_fit

MAX_RINGS = 256
_LEAST_RINGS = 4
_TURN = 2 * np.pi
_LEAST_RING = 8
_SLOPE_GAP = 4e-4
"""Two lasers differ in slope by at least this much, which is 0.02 degrees."""
_RING_WOBBLE = 4e-3
"""In a file that goes ring by ring, most points differ in slope from the one before by less than this."""
_VOTE_WIDTH = 1.5e-4
_APEXES = np.array(sorted(np.linspace(-0.024, 0.024, 97), key=abs))
"""A laser may sit this far above the sensor's centre, as a share of the usual range."""
_LARGEST_PAIR_ERROR = 0.005
"""Points in no order are searched for rings if partners lie this near their cones, as a share of the spacing."""
_FIT_POINTS = 30_000
_LARGEST_MISFIT = 0.15
"""Most points lie nearer to their cone than this share of the way to the next."""


class Rings(NamedTuple):
    """The rings are numbered from the top, and the last three arrays have a value for each."""

    pose: Pose
    labels: Ints
    step: float
    """This is the azimuth between two pulses of a laser, in radians."""
    ticks: int
    """The angle encoder has this many ticks to a step. It is positive if odd steps are a tick longer, not shorter."""
    slopes: Floats
    heights: Floats
    sideways: Floats

    def azimuths(self, points: Floats) -> Floats:
        """Return the azimuths at which the lasers fired."""
        return self.pose.azimuths(points) - self.sideways[self.labels] / self.pose.polar(points)[0]


def find_rings(points: Floats, origin: Floats, is_ordered: bool = True) -> Rings | None:
    """Return the points' rings, or None if they are not one sweep of a spinning sensor."""
    pairings = followers(points) if is_ordered else neighbours(points)
    pose, error = find_pose(points, pairings, origin)
    if not is_ordered and error > _LARGEST_PAIR_ERROR * pairings.spacing:
        return None
    ranges, heights = pose.polar(points)
    follows_rings = is_ordered and np.quantile(np.abs(np.diff(heights / ranges)), 0.75) < _RING_WOBBLE
    if follows_rings and (rings := _fitted_rings(points, pose, _by_turns(pose.azimuths(points), heights / ranges))):
        return rings
    return _fitted_rings(points, pose, _by_votes(ranges, heights))


def _fitted_rings(points: Floats, pose: Pose, labels: Ints) -> Rings | None:
    """Improve the pose, the cones and the labels in turn. A label of -1 is not yet known."""
    if not 0 < labels.max() < 4 * MAX_RINGS:
        return None
    for _ in range(3):
        known = labels >= 0
        pose = _refined(pose, points[known], labels[known])
        ranges, heights = pose.polar(points)
        cones = _cones(ranges[known], heights[known], labels[known])
        if not 1 < cones.shape[1] <= 2 * MAX_RINGS:
            return None
        cones = _needed(ranges, heights, cones)
        labels = _nearest_cones(ranges, heights, cones)
    used, labels = np.unique(labels, return_inverse=True)
    slopes, apexes = cones[:, used]
    misfit = np.median(np.abs(heights - apexes[labels] - slopes[labels] * ranges) / ranges)
    if not _LEAST_RINGS <= len(used) <= MAX_RINGS or misfit > _LARGEST_MISFIT * np.median(np.abs(np.diff(slopes))):
        return None
    step, ticks, sideways = _timing(pose.azimuths(points), ranges, labels)
    return Rings(pose, labels, step, ticks, slopes, apexes, sideways)


def _wrapped(angles: Floats, period: float = _TURN) -> Floats:
    return np.asarray(angles - period * np.rint(angles / period))


def _by_turns(azimuths: Floats, slopes: Floats) -> Ints:
    """Label a file that has one ring after the other. A ring ends where the azimuth passes the seam."""
    moves = _wrapped(np.diff(azimuths))
    moves *= np.sign(np.median(moves))
    turns = np.cumsum(np.append(0, (moves + 0.1) % _TURN - 0.1)) / _TURN
    # The seam is where a cut leaves the rings' slopes the most even.
    sample = slice(None, None, len(turns) // 10_000 + 1)

    def unevenness(seam: float) -> float:
        labels = np.floor(turns[sample] + seam + 1).astype(np.intp)
        means = np.bincount(labels, slopes[sample]) / np.maximum(np.bincount(labels), 1)
        return float(np.abs(slopes[sample] - means[labels]).sum())

    return np.asarray(np.floor(turns + min(np.arange(64) / 64, key=unevenness) + 1).astype(np.intp))


def _by_votes(ranges: Floats, heights: Floats) -> Ints:
    """Label points in any order. Each votes for all the cones through it, and takes the one with the most votes."""
    votes = np.zeros(len(ranges))
    labels = np.zeros(len(ranges), np.intp)
    bins = round(4 / _VOTE_WIDTH)
    for number, apex in enumerate(_APEXES * np.median(ranges)):
        cells = ((np.arctan2(heights - apex, ranges) + 2) / _VOTE_WIDTH).astype(np.intp)
        counts = np.convolve(np.bincount(cells, minlength=bins), (1, 2, 1), "same")
        # A point beside a peak joins it.
        cells += counts[cells + np.arange(-1, 2)[:, None]].argmax(axis=0) - 1
        better = counts[cells] > votes
        votes[better] = counts[cells[better]]
        labels[better] = number * bins + cells[better]
    labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)[1:]
    # A cone that crosses the true ones keeps few of its voters.
    labels[sizes[labels] < np.maximum(votes / 6, 2 * _LEAST_RING)] = -1
    return np.unique(np.append(-1, labels), return_inverse=True)[1][1:] - 1


def _lines(causes: Floats, values: Floats, labels: Ints, weights: Floats, ridge: float) -> Floats:
    """Return each label's slope and intercept. `ridge` draws the intercept to 0 where the causes hardly vary."""
    count, cause, square, value, product = (
        np.bincount(labels, weights * each) for each in (1, causes, causes * causes, values, causes * values)
    )
    count = count * (1 + ridge) + 1e-12
    determinant = np.maximum(count * square - cause * cause, 1e-300)
    return np.asarray(np.array([count * product - cause * value, square * value - cause * product]) / determinant)


def _robust_lines(ranges: Floats, heights: Floats, labels: Ints) -> tuple[Floats, Floats]:
    """Return each ring's slope and apex, and the weights that keep the points of other rings out of them."""
    weights = 1 / np.square(ranges)
    for ridge in (1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6):
        lines = _lines(ranges, heights, labels, weights, ridge)
        errors = np.abs(heights - lines[0, labels] * ranges - lines[1, labels])
        usual = np.exp(np.bincount(labels, np.log(errors + 1e-9)) / np.maximum(np.bincount(labels), 1))
        weights = 1 / np.square(1 + np.square(errors / (4 * usual[labels])))
    return lines, weights


def _cones(ranges: Floats, heights: Floats, labels: Ints) -> Floats:
    """Return the slopes and the apexes of the distinct rings, from the top."""
    lines = _robust_lines(ranges, heights, labels)[0][:, np.bincount(labels) >= _LEAST_RING]
    seen = lines[0] + lines[1] / np.median(ranges)
    order = np.argsort(-seen)
    return lines[:, order[np.diff(seen[order], prepend=np.inf) < -_SLOPE_GAP / 4]]


def _needed(ranges: Floats, heights: Floats, cones: Floats) -> Floats:
    """Return the cones without those whose points a larger one explains as well."""
    sample = slice(None, None, len(ranges) // _FIT_POINTS + 1)
    errors = np.abs(heights[sample] - cones[1, :, None] - cones[0, :, None] * ranges[sample])
    labels = errors.argmin(axis=0)
    tolerance = np.minimum(4 * np.median(errors.min(axis=0)), _SLOPE_GAP * ranges[sample]) + 1e-6 * ranges[sample]
    explained = np.zeros(len(labels), bool)
    kept = np.zeros(cones.shape[1], bool)
    for cone in np.argsort(-np.bincount(labels, minlength=len(kept)), kind="stable"):
        own = explained[labels == cone]
        kept[cone] = 2 * own.sum() <= len(own)
        explained |= kept[cone] & (errors[cone] < tolerance)
    return cones[:, kept]


def _nearest_cones(ranges: Floats, heights: Floats, cones: Floats) -> Ints:
    labels = np.zeros(len(ranges), np.intp)
    least = np.full(len(ranges), np.inf)
    for ring, (slope, apex) in enumerate(cones.T):
        errors = np.abs(heights - apex - slope * ranges)
        labels[errors < least] = ring
        np.minimum(least, errors, out=least)
    return labels


def _refined(pose: Pose, points: Floats, labels: Ints) -> Pose:
    """Return the axis and the tilt that best put whole rings on cones, each of its own slope and apex."""
    sample = slice(None, None, len(points) // _FIT_POINTS + 1)
    points, labels = points[sample], labels[sample]
    ranges, heights = pose.polar(points)
    lines, weights = _robust_lines(ranges, heights, labels)

    def misfits(change: Floats) -> Floats:
        ranges, heights = _changed(pose, change).polar(points)
        return np.asarray(heights - lines[0, labels] * ranges)

    def beside_the_cones(values: Floats) -> Floats:
        slopes, apexes = _lines(ranges, values, labels, weights, 1e-6)[:, labels]
        return np.asarray(values - slopes * ranges - apexes)

    steps = np.diag([np.median(ranges), np.median(ranges), 1, 1]) * 1e-5
    present = misfits(np.zeros(4))
    columns = np.array([beside_the_cones(misfits(step) - present) for step in steps]).T
    return _changed(pose, -robust_fit(columns, beside_the_cones(present), 1e-6, 4) @ steps)


def _changed(pose: Pose, change: Floats) -> Pose:
    return Pose(pose.centre + np.append(change[:2], 0), pose.tilt + change[2:])


def _timing(azimuths: Floats, ranges: Floats, labels: Ints) -> tuple[float, int, Floats]:
    """Return the azimuth step, its ticks, and how far each ray passes the axis, which shows where the range jumps."""
    order = np.lexsort((azimuths, labels))
    rings = labels[order][1:]
    gaps = np.diff(azimuths[order])
    nearer = np.diff(1 / ranges[order])
    within = np.diff(labels[order]) == 0
    # Two returns of one pulse have no gap.
    step = max(float(np.median(gaps[within & (gaps >= np.quantile(gaps[within], 0.8) / 4)])), 1e-6)
    sideways = np.zeros(labels.max() + 1)
    for tolerance in (1 / 2, 1 / 4, 1 / 8, 1 / 8):
        corrected = gaps - sideways[rings] * nearer
        tick = step / abs(ticks := ticks_of(corrected[within] / step))
        errors = _wrapped(corrected, tick)
        weights = (within & (gaps < 4.5 * step)) / np.square(1 + np.square(errors / (tolerance * tick)))
        ridge = 0.1 / np.median(ranges) ** 2
        sums = [np.bincount(rings, weights * nearer * each, len(sideways)) for each in (errors, nearer)]
        sideways += sums[0] / (sums[1] + ridge)
        single = within & (np.abs(corrected - step) < 0.4 * tick)
        step = float(corrected[single].mean()) if single.any() else step
    return step, ticks, sideways


def ticks_of(gaps: Floats) -> int:
    """Return `Rings.ticks` for gaps that are given in steps."""
    gaps = gaps[np.abs(gaps - 1) < 0.75]
    counts = np.arange(1, MAX_TICKS + 1)
    ticks = int(counts[np.argmax(np.cos(_TURN * np.outer(counts, gaps)).sum(axis=1) - 0.02 * len(gaps) * counts)])
    return ticks if ticks > 1 and np.rint((gaps - 1) * ticks).sum() > 0 else -ticks
