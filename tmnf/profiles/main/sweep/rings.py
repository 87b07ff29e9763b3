"""The context of a spinning sensor, whose lasers each draw a ring on a cone (docs/sweep-mode.md, clause 4).

A lane is the part of one ring in one sector. The lanes turn together, each a little behind the ring above it, so a
point sees its neighbours there on both sides. A point's first coordinate is that along the horizontal axis nearest to
the ray, and carries the range. The azimuth then nearly gives the second, and the cone gives z.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmnf.adaptive.arithmetic import clipped, companded, log_of
from tmnf.adaptive.starts import Shape, Start
from tmnf.arrays import Floats, Ints
from tmnf.bitstream.sweep_syntax import Sensor
from tmnf.profiles.main.sweep.angles import QUARTER, TURN, azimuth, direction
from tmnf.profiles.main.sweep.forecast import FRACTION_BITS, VOXEL, Code, Target, forecast, log_size

START = Start("rings", (Shape(53, (64, 48), 31), Shape(47, (48, 32), 24), Shape(21, (16, 16), 12)), 2000)
LAG = 3
"""Each ring's sectors begin this many azimuth steps before those of the ring above."""
_BACK = np.arange(9)[:, None]
_ABOVE = np.arange(1, 3)[:, None]
_AROUND = np.arange(-2, 3)[:, None, None]
_MIN_RANGE = 64
_MAX_RANGE = 1 << 30
_KEY_BITS = 36
_MIN_HEADING = 1 << 22
_AXES = np.array([[0, 1, 0, 1], [1, 0, 1, 0], [2, 2, 2, 2]])
_SIGNS = np.array([[1, 1, -1, -1], [1, -1, -1, 1], [1, 1, 1, 1]])
"""These two say which coordinate each stage codes, by the ray's quadrant."""


@dataclass(frozen=True, eq=False)
class Lasers:
    """Each array has a value for each ring."""

    slopes: Ints
    """They are in units of 2^-16."""
    heights: Ints
    """A height is that of a cone's apex above the sensor's centre, in units of 1/16 voxel."""
    sideways: Ints
    """This is how far the ray passes the axis, in units of 1/4 voxel."""


def sector_origins(sensor: Sensor) -> Ints:
    """Return the azimuth at which each lane begins. The lanes of a sector follow each other, from the top ring."""
    sectors, rings = np.indices((sensor.sector_count, sensor.ring_count)).reshape(2, -1)
    origins: Ints = sectors * (TURN // sensor.sector_count) + (sensor.ring_count - rings) * LAG * sensor.azimuth_step
    return origins


def _frame(tilt: tuple[int, ...]) -> Ints:
    """Return the sensor's three axes as rows, in units of 2^-24: those of the grid, turned the shortest way."""
    a, b = (each << 4 for each in tilt)
    one = 1 << 24
    c = math.isqrt(one * one - a * a - b * b)
    aa, ab, bb = (product // (one + c) for product in (a * a, a * b, b * b))
    return np.array([[one - aa, -ab, -a], [-ab, one - bb, -b], [a, b, c]])


class _Ray(NamedTuple):
    """This is what the three stages of a batch share. Each array has a column for each lane."""

    lanes: Ints
    last: Ints
    """These are the slots of the lanes' last points."""
    back: Ints
    above: Ints
    """These are five slots around the ray in each of the two rings above."""
    azimuth: Ints
    axes: Ints
    """This and the next three have a row for each of the stages."""
    signs: Ints
    source: Ints
    heading: Ints
    """The ray is source + range x heading / 2^24, where a range is the distance from the sensor's axis."""
    general: Floats
    """All stages have these inputs."""
    nearby: Floats
    """The first two stages have these inputs."""


class RingContext:
    """The context has a slot for each point, and before each lane's points one that stands in for their history."""

    start = START

    def __init__(self, sensor: Sensor, lasers: Lasers, sizes: Ints, batch_count: int) -> None:
        self._sensor = sensor
        self._tick = sensor.azimuth_step // sensor.ticks_per_step
        self._batch_count = batch_count
        lanes = np.arange(len(sizes))
        self._rings = lanes % sensor.ring_count
        self._slopes = lasers.slopes[self._rings]
        self._heights = lasers.heights[self._rings] << 4
        self._sideways = lasers.sideways[self._rings] << 6
        self._frame = _frame(sensor.sensor_tilt)
        self._centre = np.array(sensor.sensor_centre)[:, None]
        self._origins = sector_origins(sensor)
        self._ends = np.cumsum(sizes + 1) - 1
        self._blanks = self._ends - sizes
        self._last = self._blanks.copy()
        slots = int(self._ends[-1]) + 1
        self._voxels = np.zeros((3, slots), np.int64)
        self._ranges = np.full(slots, sensor.usual_range << FRACTION_BITS)
        self._azimuths = np.repeat(self._origins, sizes + 1)
        self._slope_errors = np.zeros(slots, np.int64)
        self._roughness = np.full(slots, 160 << 4)
        self._keys = np.repeat((lanes + 1 << _KEY_BITS) - 1, sizes + 1)
        """A key is the lane and its greatest azimuth so far, so that one search finds a ray in any lane."""
        self._keys[self._blanks] = lanes << _KEY_BITS
        self._before_jump = self._ranges[self._blanks]
        self._weight = np.zeros_like(lanes)
        self._phase_error = np.zeros_like(lanes)
        self._slope_error = np.zeros_like(lanes)

    @property
    def voxels(self) -> Ints:
        return np.delete(self._voxels, self._blanks, axis=1).T

    def code_batch(self, batch: int, code: Code) -> None:
        left = self._ends - self._last
        turned = (self._azimuths.take(self._last) - self._origins) * self._batch_count * self._sensor.sector_count
        lanes = np.flatnonzero((left > 0) & ((turned <= batch * TURN) | (left >= self._batch_count - batch)))
        if not len(lanes):
            return
        ray = self._ray(lanes)
        first, surprise = self._code_first(ray, code)
        second, miss = self._code_second(ray, first, surprise, code)
        slots = ray.last + 1
        self._voxels[ray.axes[:2], slots] = ray.signs[:2] * (first, second)
        self._code_height(ray, self._distance(ray, first), miss, code)
        self._last[lanes] = slots

    def _ray(self, lanes: Ints) -> _Ray:
        step = self._sensor.azimuth_step
        last = self._last[lanes]
        oldest = np.minimum(self._blanks + 1, self._last)
        back = np.maximum(last - _BACK, oldest[lanes])
        azimuths = self._azimuths.take(back)
        expected = azimuths[0] + step
        quadrants = expected + QUARTER // 2 >> 30 & 3
        axes = _AXES.take(quadrants, axis=1)
        signs = _SIGNS.take(quadrants, axis=1)
        cosine, sine = direction(expected)
        sideways = self._sideways[lanes]
        offset = np.array([-sideways * sine >> 24, sideways * cosine >> 24, self._heights[lanes]])
        places = axes * len(lanes) + np.arange(len(lanes))
        source = (self._centre + (self._frame.T @ offset >> 24)).take(places) * signs
        heading = (self._frame.T @ np.array([cosine, sine, self._slopes[lanes] << 8]) >> 24).take(places) * signs
        np.maximum(heading[0], _MIN_HEADING, out=heading[0])
        upper = lanes - np.minimum(_ABOVE, self._rings[lanes])
        found = np.searchsorted(self._keys, (upper << _KEY_BITS) + (expected - step // 2 + QUARTER))
        above = np.minimum(np.maximum(found + _AROUND, oldest[upper]), self._last[upper])
        log_range = log_of(self._ranges.take(last))
        general = [
            log_range - 280 >> 1,
            log_range + log_of(np.array(step)) - 610,
            heading[1] >> 18,
            self._slopes[lanes] >> 10,
            8 * np.maximum(self._blanks[lanes] + 8 - last, 0),
        ]
        path = self._voxels.take(axes[:2, None] * self._voxels.shape[1] + back[:4]) * signs[:2, None]
        nearby = [
            companded(azimuths[:3] - azimuths[1:4] - step, step),
            companded(self._azimuths.take(above[:, 0]) - expected - _AROUND[:, 0] * step, 4 * step),
            companded(path[:, :-1] - path[:, 1:], 1).reshape(6, -1),
        ]
        return _Ray(
            lanes,
            last,
            back,
            above,
            expected,
            axes,
            signs,
            source,
            heading,
            np.array(general, np.float32),
            np.vstack(nearby),
        )

    def _target(self, ray: _Ray, stage: int) -> Target:
        return Target(ray.last - ray.lanes, ray.axes[stage], ray.signs[stage])

    def _distance(self, ray: _Ray, first: Ints) -> Ints:
        """Return the range at which the ray has this first coordinate."""
        return clipped(((first << FRACTION_BITS) - ray.source[0] << 24) // ray.heading[0], _MIN_RANGE, _MAX_RANGE)

    def _previous(self, ray: _Ray, coordinate: int) -> Ints:
        previous: Ints = self._voxels[ray.axes[coordinate], ray.last] * ray.signs[coordinate] << FRACTION_BITS
        return previous

    def _code_first(self, ray: _Ray, code: Code) -> tuple[Ints, Floats]:
        """Return the first coordinates, and how far they lie from the last range, as an input."""
        own = self._ranges.take(ray.back[:8])
        above = self._ranges.take(ray.above)
        ranges = np.array([own[0], above[2, 0], self._before_jump[ray.lanes]])
        base, *others = ray.source[0] + (ranges * ray.heading[0] >> 24)
        differences = [
            own[1:] - own[0],
            above[(0, 2, 3, 4), 0] - above[1, 0],
            above[2:4, 1] - above[1, 1],
            above[2] - own[0],
        ]
        terms = np.vstack([np.vstack(differences) * ray.heading[0] >> 24, self._previous(ray, 0) - base])
        log_spread = log_size(own[:-1] - own[1:], VOXEL // 2)
        inputs = [
            ray.general,
            ray.nearby,
            companded(np.vstack([above[1] - own[0], ranges[1:] - own[0], own[1:3] - own[0]]), own[0] >> 4),
            companded(self._azimuths.take(ray.above[1:3, 1]) - ray.azimuth, 4 * self._sensor.azimuth_step),
            (self._roughness.take(np.vstack([ray.last, ray.above[1:5:3, 0], ray.above[3, 1]])) >> 4) - log_spread,
            log_of(np.abs(own[:2] - own[1:3]) + VOXEL // 2) - log_spread,
            32 * np.minimum(self._rings[ray.lanes], 2),
        ]
        view = forecast(log_spread, terms, [base, base, base, *others], inputs)
        first = code(0, view, self._target(ray, 0))
        return first, companded((first << FRACTION_BITS) - base, view.spread)

    def _code_second(self, ray: _Ray, first: Ints, surprise: Floats, code: Code) -> tuple[Ints, Floats]:
        """Return the second coordinates, and how far they lie from the expected ray, as an input."""
        step = self._sensor.azimuth_step
        distance = self._distance(ray, first)
        base = ray.source[1] + (distance * ray.heading[1] >> 24)
        lever = (distance * 402 << 18) // ray.heading[0]  # the length of a turn, since 402 is 2 pi x 64
        stride = step * lever >> 32
        own = self._azimuths.take(ray.back)
        shifts = np.vstack([self._phase(own[1:8] - own[0]), self._phase_error[ray.lanes]]) * lever >> 32
        earlier = self._ranges.take(ray.back[:4])
        terms = np.vstack(
            [shifts, clipped((earlier.sum(axis=0) >> 2) - distance, -VOXEL, VOXEL) * ray.heading[1] >> 24]
        )
        moves = [(first << FRACTION_BITS) - self._previous(ray, 0), self._previous(ray, 1) - base, stride]
        inputs = [
            ray.general,
            ray.nearby,
            companded(own[0] - own[2:] - _BACK[2:] * step, step),
            np.full(len(first), 32 * (self._sensor.ticks_per_step - 1) * (1 - 2 * self._sensor.long_step_flag)),
            surprise,
            companded(np.array(moves), VOXEL),
            companded(distance - earlier[:2], distance >> 4),
            companded(distance - self._ranges.take(ray.above[2:4, 0]), distance >> 4),
        ]
        slip = (self._tick if self._sensor.long_step_flag else -self._tick) * lever >> 32
        anchors = [base, base, base, base + stride, base + slip]
        view = forecast(log_size(shifts[:7], VOXEL // 2), terms, anchors, inputs)
        second = code(1, view, self._target(ray, 1))
        return second, companded((second << FRACTION_BITS) - base, view.spread)

    def _code_height(self, ray: _Ray, along: Ints, miss: Floats, code: Code) -> None:
        """A first guess at z, from the range `along` the ray, is enough to see the point in the sensor's frame."""
        lanes = ray.lanes
        slots = ray.last + 1
        point = self._voxels.take(slots, axis=1) << FRACTION_BITS
        point[2] = guess = clipped(ray.source[2] + (along * ray.heading[2] >> 24), 0, _MAX_RANGE)
        x, y, height = self._frame @ (point - self._centre) >> 24
        angles = azimuth(x, y)
        cosine, sine = direction(angles)
        distance = clipped(x * cosine + y * sine >> 24, _MIN_RANGE, _MAX_RANGE)
        cone = guess + self._heights[lanes] + (self._slopes[lanes] * distance >> 16) - height
        mean_error = self._slope_error[lanes]
        base = cone + (mean_error * distance >> 24)
        shifts = (self._slope_errors.take(ray.back[:4]) - mean_error) * distance >> 24
        terms = np.vstack([shifts, cone - base, (self._voxels[2].take(ray.last) << FRACTION_BITS) - base])
        moves = self._voxels[ray.axes[:2], slots] - self._voxels[ray.axes[:2], ray.last]
        inputs = [
            ray.general,
            miss,
            companded(moves * ray.signs[:2], 1),
            companded(distance - self._ranges.take(ray.back[:3]), distance >> 4),
            companded(distance - self._ranges.take(ray.last), VOXEL),
        ]
        view = forecast(log_size(shifts, VOXEL // 4), terms, [base, base], inputs)
        self._voxels[2, slots] = z = code(2, view, self._target(ray, 2))
        angles -= self._sideways[lanes] * 683565276 // distance  # that factor is a radian
        self._record(ray, distance, angles, clipped(((z << FRACTION_BITS) - cone << 24) // distance, -1 << 24, 1 << 24))

    def _record(self, ray: _Ray, distance: Ints, angles: Ints, slope_errors: Ints) -> None:
        """Fill in the new slots, and update the lanes' running means, in which far points weigh more."""
        lanes = ray.lanes
        slots = ray.last + 1
        earliest = self._origins[lanes] - QUARTER // 2
        angles = earliest + (angles - earliest & TURN - 1)
        before = self._ranges.take(ray.last)
        change = np.abs(distance - before)
        roughness = self._roughness.take(ray.last)
        self._ranges[slots] = distance
        self._azimuths[slots] = angles
        self._slope_errors[slots] = slope_errors
        self._roughness[slots] = roughness + log_of(change + VOXEL // 2) - (roughness >> 4)
        self._keys[slots] = np.maximum(self._keys.take(ray.last), (lanes << _KEY_BITS) + angles + QUARTER)
        self._before_jump[lanes] = np.where(change > (before >> 5) + 2 * VOXEL, before, self._before_jump[lanes])
        own_weight = np.square((distance >> FRACTION_BITS) + 1)
        self._weight[lanes] = weight = (self._weight[lanes] * 31 >> 5) + own_weight
        gain = (own_weight << 12) // weight
        self._slope_error[lanes] += (slope_errors - self._slope_error[lanes]) * gain >> 12
        self._phase_error[lanes] = self._phase(ray.azimuth + self._phase_error[lanes] - angles) * (4096 - gain) >> 12

    def _phase(self, angles: Ints) -> Ints:
        """Return what is left of angles beside their whole ticks of the sensor's angle encoder."""
        return angles - (angles + self._tick // 2) // self._tick * self._tick
