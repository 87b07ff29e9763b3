"""The context of a spinning sensor (clause 4)."""

from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from independent_decoder.conventions import Integers, clip, zeros
from independent_decoder.exact.conventions import log
from independent_decoder.starts import exp, squash
from independent_decoder.sweep.conventions import DecodeStage, Forecast, angle, cos, sin, size
from independent_decoder.syntax import Sensor

AXES = np.array([(0, 1, 2), (1, 0, 2), (0, 1, 2), (1, 0, 2)])
SIGNS = np.array([(1, 1, 1), (1, -1, 1), (-1, -1, 1), (-1, 1, 1)])


class Record(NamedTuple):
    """A record of clause 4.1. Gathered for a batch, each field is an array."""

    x: Integers
    y: Integers
    z: Integers
    range: Integers
    azimuth: Integers
    error: Integers
    roughness: Integers


@dataclass
class Lane:
    """A lane's records, after its blank one."""

    records: list[list[int]]

    def at(self, i: int) -> list[int]:
        """Record(i)."""
        n = len(self.records) - 1
        return self.records[min(max(i, 1), n)]

    def reaching(self, a: int) -> int:
        """The number of the first record whose azimuth is at least a, or of the one that comes next."""
        return next((i for i, record in enumerate(self.records) if i and record[4] >= a), len(self.records))


class Rings:
    """The state of all lanes."""

    def __init__(self, sensor: Sensor, batch_count: int, count: Integers, lasers: list[Integers]) -> None:
        self._sensor = sensor
        self._batch_count = batch_count
        self._left = count.copy()
        sector, self._ring = np.divmod(np.arange(len(count)), sensor.ring_count)
        self._lasers = np.array(lasers)[:, self._ring]
        self._origin = sector * (2**32 // sensor.sector_count) + 3 * sensor.azimuth_step * (
            sensor.ring_count - self._ring
        )
        self._lanes = [Lane([[0, 0, 0, 256 * sensor.usual_range, origin, 0, 2560]]) for origin in self._origin.tolist()]
        self._means = zeros(4, len(count))
        self._means[0] = 256 * sensor.usual_range
        a, b = (16 * tilt for tilt in sensor.sensor_tilt)
        c = isqrt(2**48 - a * a - b * b)
        d = 2**24 + c
        self._frame = np.array(
            [[2**24 - a * a // d, -(a * b // d), -a], [-(a * b // d), 2**24 - b * b // d, -b], [a, b, c]]
        )

    def _phase(self, a: Integers) -> Integers:
        tick = self._sensor.azimuth_step // self._sensor.ticks_per_step
        return (a + tick // 2) % tick - tick // 2

    def _above(self, lanes: Integers, m: int, expected: Integers) -> dict[int, Record]:
        uppers = [self._lanes[lane] for lane in lanes - np.minimum(m, self._ring[lanes])]
        found = [each.reaching(a - self._sensor.azimuth_step // 2) for each, a in zip(uppers, expected, strict=True)]
        return {
            j: Record(*np.array([each.at(i + j) for each, i in zip(uppers, found, strict=True)]).T)
            for j in range(-2, 3)
        }

    def decode_batch(self, b: int, decode: DecodeStage) -> Integers:
        """The points of batch b."""
        sensor = self._sensor
        step = sensor.azimuth_step
        turned = np.array([lane.records[-1][4] for lane in self._lanes]) - self._origin
        is_due = turned * self._batch_count * sensor.sector_count <= b * 2**32
        lanes = np.flatnonzero((self._left > 0) & (is_due | (self._left >= self._batch_count - b)))
        if not len(lanes):
            return zeros(0, 3)
        own = [self._lanes[lane] for lane in lanes]
        n = np.array([len(lane.records) - 1 for lane in own])
        p = [Record(*np.array([lane.at(len(lane.records) - 1 - j) for lane in own]).T) for j in range(9)]
        before_jump, weight, mean_error, phase_error = self._means[:, lanes]
        slope, height, sideways = self._lasers[:, lanes] * np.array([[1], [16], [64]])

        # Clause 4.2
        expected = p[0].azimuth + step
        quadrant = ((expected + 2**29) >> 30) % 4
        sign = SIGNS[quadrant].T
        centre = np.array(sensor.sensor_centre)[:, None]

        def turn(vector: ArrayLike) -> Integers:
            return np.asarray(sign * np.take_along_axis(np.asarray(vector), AXES[quadrant].T, axis=0))

        offset = [(-sideways * sin(expected)) >> 24, (sideways * cos(expected)) >> 24, height]
        source = turn(centre + ((self._frame.T @ np.array(offset)) >> 24))
        heading = turn((self._frame.T @ np.array([cos(expected), sin(expected), 256 * slope])) >> 24)
        heading[0] = np.maximum(heading[0], 2**22)
        a, aa = self._above(lanes, 1, expected), self._above(lanes, 2, expected)
        path = [turn(each[:3]) for each in p[:4]]
        r = p[0].range
        general: list[ArrayLike] = [
            (log(r) - 280) >> 1,
            log(r) + log(np.array(step)) - 610,
            heading[1] >> 18,
            slope >> 10,
        ]
        general.append(8 * np.maximum(8 - n, 0))
        nearby: list[ArrayLike] = [
            *(squash(p[j].azimuth - p[j + 1].azimuth - step, step) for j in range(3)),
            *(squash(a[j].azimuth - expected - j * step, 4 * step) for j in range(-2, 3)),
            *(squash(path[j][s] - path[j + 1][s], 1) for s in range(2) for j in range(3)),
        ]

        # Clause 4.3
        anchors = [source[0] + ((each * heading[0]) >> 24) for each in (r, r, r, a[0].range, before_jump)]
        differences = [p[j].range - r for j in range(1, 8)] + [a[j].range - a[-1].range for j in (-2, 0, 1, 2)]
        differences += [aa[0].range - aa[-1].range, aa[1].range - aa[-1].range, a[0].range - r, aa[0].range - r]
        terms = [(each * heading[0]) >> 24 for each in differences] + [256 * path[0][0] - anchors[0]]
        log_spread = size([p[j].range - p[j + 1].range for j in range(7)], 128)
        ranges = a[-1].range, aa[-1].range, a[0].range, before_jump, p[1].range, p[2].range
        others = [
            *(squash(each - r, r >> 4) for each in ranges),
            *(squash(aa[j].azimuth - expected, 4 * step) for j in (-1, 0)),
            *((each.roughness >> 4) - log_spread for each in (p[0], a[-1], a[2], aa[1])),
            *(log(abs(p[j].range - p[j + 1].range) + 128) - log_spread for j in range(2)),
            32 * np.minimum(self._ring[lanes], 2),
        ]
        u = decode(0, Forecast(log_spread, terms, anchors, [*general, *nearby, *others]), sign[0])
        surprise = squash(256 * u - anchors[0], exp(log_spread))

        # Clause 4.4
        along = clip(64, 2**30, ((256 * u - source[0]) << 24) // heading[0])
        base = source[1] + ((along * heading[1]) >> 24)
        lever = ((402 * along) << 18) // heading[0]
        stride = (step * lever) >> 32
        slip = ((2 * sensor.long_step_flag - 1) * (step // sensor.ticks_per_step) * lever) >> 32
        terms = [(self._phase(p[j].azimuth - p[0].azimuth) * lever) >> 32 for j in range(1, 8)]
        log_spread = size(terms, 128)
        smooth = clip(-256, 256, (sum(each.range for each in p[:4]) >> 2) - along)
        terms += [(phase_error * lever) >> 32, (smooth * heading[1]) >> 24]
        others = [
            *(squash(p[0].azimuth - p[j].azimuth - j * step, step) for j in range(2, 9)),
            np.array(32 * (sensor.ticks_per_step - 1) * (1 - 2 * sensor.long_step_flag)),
            surprise,
            *(squash(each, 256) for each in (256 * (u - path[0][0]), 256 * path[0][1] - base, stride)),
            *(squash(along - each.range, along >> 4) for each in (p[0], p[1], a[0], a[1])),
        ]
        anchors = [base, base, base, base + stride, base + slip]
        v = decode(1, Forecast(log_spread, terms, anchors, [*general, *nearby, *others]), sign[1])
        miss = squash(256 * v - base, exp(log_spread))

        # Clause 4.5
        x, y = np.where(quadrant % 2, [sign[1] * v, sign[0] * u], [sign[0] * u, sign[1] * v])
        guess = clip(0, 2**30, source[2] + ((along * heading[2]) >> 24))
        local = (self._frame @ (np.array([256 * x, 256 * y, guess]) - centre)) >> 24
        seen = angle(local[0], local[1])
        distance = clip(64, 2**30, (local[0] * cos(seen) + local[1] * sin(seen)) >> 24)
        cone = guess + height + ((slope * distance) >> 16) - local[2]
        base = cone + ((mean_error * distance) >> 24)
        terms = [((each.error - mean_error) * distance) >> 24 for each in p[:4]]
        others = [miss, squash(u - path[0][0], 1), squash(v - path[0][1], 1)]
        others += [*(squash(distance - each.range, distance >> 4) for each in p[:3]), squash(distance - r, 256)]
        forecast = Forecast(
            size(terms, 64), [*terms, cone - base, 256 * p[0].z - base], [base, base], [*general, *others]
        )
        z = decode(2, forecast, 1)

        # Clause 4.6
        earliest = self._origin[lanes] - 2**29
        azimuth = earliest + (seen - (683565276 * sideways) // distance - earliest) % 2**32
        error = clip(-(2**24), 2**24, ((256 * z - cone) << 24) // distance)
        roughness = p[0].roughness + log(abs(distance - r) + 128) - (p[0].roughness >> 4)
        records = np.column_stack([x, y, z, distance, azimuth, error, roughness])
        for lane, record in zip(own, records.tolist(), strict=True):
            lane.records.append(record)
        own_weight = ((distance >> 8) + 1) ** 2
        weight = ((31 * weight) >> 5) + own_weight
        gain = (own_weight << 12) // weight
        self._means[:, lanes] = [
            np.where(abs(distance - r) > (r >> 5) + 512, r, before_jump),
            weight,
            mean_error + (((error - mean_error) * gain) >> 12),
            (self._phase(expected + phase_error - azimuth) * (4096 - gain)) >> 12,
        ]
        self._left[lanes] -= 1
        return records[:, :3]
