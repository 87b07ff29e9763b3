"""Many scans from few: each is seen again by another sensor, from another side and on another grid."""

import numpy as np

from tmnf.arrays import Floats, Ints
from tmnf.bitstream.sweep_syntax import MAX_TICKS
from tmnf.profiles.main.encoding.sweep.lanes import PACES, pulse_lanes, ring_lanes
from tmnf.profiles.main.encoding.sweep.pose import Pose
from tmnf.profiles.main.encoding.sweep.rings import Rings
from tmnf.profiles.main.encoding.sweep.writing import Lanes
from tmnf.training.sweep.scenes import turn

_SURVEY_POINTS = 40_000
_PACE = PACES["medium"]


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def sweep_variant(random: np.random.Generator, points: Floats, rings: Rings) -> Lanes | None:
    """Return the ranges of a sweep in metres, as a sensor with other faults would have written them."""

    def sometimes(chance: float, low: float, high: float) -> float:
        return log_uniform(random, low, high) * (random.random() < chance)

    stride = 2 if len(rings.slopes) > 64 and random.random() < 0.5 else 1
    kept = (rings.labels % stride == 0) & (random.random(len(points)) >= sometimes(0.3, 0.005, 0.1))
    labels = rings.labels[kept] // stride
    ranges = rings.pose.polar(points)[0][kept] * log_uniform(random, 0.7, 2)
    ranges += sometimes(0.5, 0.003, 0.02) * random.normal(size=len(ranges))
    azimuths = rings.azimuths(points)[kept] * random.choice([-1, 1])
    step = rings.step
    ticks = rings.ticks
    if tick := step * (sometimes(0.3, 0.25, 0.58) or sometimes(0.15, 0.03, 0.1)):
        # The angle encoder has ticks of its own, on which each ring's firings fall.
        offsets = random.uniform(0, tick, labels.max() + 1)[labels]
        azimuths = np.rint((azimuths - offsets) / tick) * tick + offsets
        count = round(step / tick)
        ticks = -1 if count > MAX_TICKS else count if count * tick < step else -count
        step = count * tick
    azimuths += step * sometimes(0.15, 0.01, 0.1) * random.normal(size=len(ranges)) + random.uniform(0, 7)
    slopes = rings.slopes[::stride]
    heights = slopes[labels] * ranges + sometimes(0.1, 1e-5, 5e-4) * ranges * random.normal(size=len(ranges))
    seen = np.column_stack([ranges * np.cos(azimuths), ranges * np.sin(azimuths), heights])
    if random.random() < 0.2:
        # A correction for the vehicle's motion moves each point by what was driven since the sweep began.
        seen += np.outer(azimuths % (2 * np.pi) / np.pi - 1, random.normal(size=3) * (0.2, 0.2, 0.01))
    if random.random() < 0.4:
        seen = seen.round(3)
    scale = 1 / log_uniform(random, 0.001, 0.128)
    corner = seen.min(axis=0) - random.random(3) / scale
    zeros = np.zeros(len(slopes))
    found = Rings(Pose(-corner, np.zeros(2)), labels, step, ticks, slopes, zeros, zeros)
    return ring_lanes(found, seen - corner, _voxels((seen - corner) * scale), scale, _PACE)


def survey_variant(random: np.random.Generator, points: Floats) -> Lanes:
    """Return a run of a survey in metres, turned, and forwards or backwards."""
    first = random.integers(max(len(points) - _SURVEY_POINTS, 0) + 1)
    run = points[first : first + _SURVEY_POINTS][:: random.choice([-1, 1])]
    run = (run - run[0]) @ turn(random.uniform(0, 7)) * (1, random.choice([-1, 1]), 1)
    return pulse_lanes(_voxels((run - run.min(axis=0)) / log_uniform(random, 0.002, 0.1)), _PACE)


def _voxels(points: Floats) -> Ints:
    return np.rint(points).astype(np.int64)
