"""The decoding process of a sweep unit (clause 3)."""

from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from independent_decoder.conventions import Integers, distinct, require
from independent_decoder.descriptors import signed
from independent_decoder.entropy import RangeDecoder
from independent_decoder.levels import check_leaves
from independent_decoder.starts import started
from independent_decoder.sweep.conventions import Forecast
from independent_decoder.sweep.mixture import Mixture
from independent_decoder.sweep.pulses import Pulses
from independent_decoder.sweep.rings import Rings
from independent_decoder.syntax import Sweep


def decode_sweep(level: int, depth: int, sweep: Sweep) -> Integers:
    """The coded voxels, in Morton order."""
    decoder = RangeDecoder("sweep_data", sweep.sweep_data)

    def series(n: int, low: int, high: int) -> Integers:
        values = list(accumulate(map(signed, decoder.decode_integers(n))))
        require(low <= min(values) and max(values) <= high, "4.14", f"a list has a value outside {low} to {high}")
        return np.array(values, np.int64)

    count = series(sweep.lanes, 0, 50000000)
    context: Rings | Pulses = Pulses(sweep, count, depth)
    if sweep.sensor is not None:
        lasers = [series(sweep.sensor.ring_count, -limit, limit) for limit in (2**19, 2**20, 2**16)]
        context = Rings(sweep.sensor, sweep.batch_count, count, lasers)
    total = int(count.sum())
    check_leaves(level, total, 0)
    require(total, "4.14", "the lanes have no point")
    require(count.max() <= sweep.batch_count <= 1024 + total // 32, "4.14", "batch_count is out of its range")
    perceptrons = started("pulses" if sweep.sensor is None else "rings")

    def decode_stage(b: int, stage: int, forecast: Forecast, sign: ArrayLike) -> Integers:
        mixture = Mixture(forecast, perceptrons[stage], depth)
        numbers = mixture.decode(decoder)
        coordinates = numbers * np.asarray(sign)
        require(coordinates.min() >= 0 and coordinates.max() < 2**depth, "4.14", "a point lies outside the cube")
        if b < 16 or b % sweep.learning_period == 0:
            perceptrons[stage].learn(mixture.errors(numbers))
        return numbers

    points = np.concatenate([context.decode_batch(b, partial(decode_stage, b)) for b in range(sweep.batch_count)])
    voxels, _ = distinct(points)
    require(len(voxels) == total, "4.14", "a voxel comes twice")
    return voxels
