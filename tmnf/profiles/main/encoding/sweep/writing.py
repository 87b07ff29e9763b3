"""Writing the sweep unit, with the decoder's integer code."""

from typing import NamedTuple

import numpy as np

from tmnf.arrays import Ints
from tmnf.bitstream.entropy import RangeEncoder
from tmnf.bitstream.sweep_syntax import Sweep
from tmnf.parallel import Workers
from tmnf.profiles.main.sweep.coding import Layout, code_sweep
from tmnf.profiles.main.sweep.forecast import Target


class Lanes(NamedTuple):
    layout: Layout
    voxels: Ints
    """They are distinct, and come lane by lane."""

    def numbers(self, target: Target) -> Ints:
        numbers: Ints = self.voxels[target.points, target.axes].astype(np.int64) * target.signs
        return numbers


class _Writer(NamedTuple):
    coder: RangeEncoder
    numbers: Ints

    def bins(self, columns: Ints, edges: Ints, cumulative: Ints) -> Ints:
        bins: Ints = (edges[1:-1] <= self.numbers[columns]).sum(axis=0)
        self.coder.symbols(bins, cumulative)
        return bins

    def places(self, columns: Ints, firsts: Ints, sizes: Ints) -> Ints:
        places: Ints = self.numbers[columns] - firsts
        self.coder.uniform(places, sizes)
        return places


def write_lists(coder: RangeEncoder, layout: Layout) -> None:
    lasers = layout.lasers
    for values in (layout.sizes, *((lasers.slopes, lasers.heights, lasers.sideways) if lasers else ())):
        differences: Ints = np.diff(values, prepend=0)
        coder.integers(differences << 1 ^ differences >> 63)


def sweep_unit(lanes: Lanes, depth: int, workers: Workers) -> Sweep:
    layout = lanes.layout
    coder = RangeEncoder()
    write_lists(coder, layout)
    code_sweep(layout, depth, lambda target: _Writer(coder, lanes.numbers(target)), workers)
    return Sweep(
        spinning_flag=layout.sensor is not None,
        scan_axis=layout.scan_axis,
        learning_period=layout.learning_period,
        sensor=layout.sensor,
        lane_count=None if layout.sensor else len(layout.sizes),
        batch_count=layout.batch_count,
        sweep_data=coder.finish(),
    )
