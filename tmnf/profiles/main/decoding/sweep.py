"""Decoding a slice in the sweep mode (docs/sweep-mode.md, clause 3)."""

import numpy as np

from tmnf.arrays import Ints, Keys
from tmnf.bitstream import sweep_syntax as syntax
from tmnf.bitstream.entropy import RangeDecoder
from tmnf.bitstream.levels import Demand, hold_to_level
from tmnf.bitstream.syntax import MAX_LEAVES
from tmnf.errors import Violation
from tmnf.geometry import morton
from tmnf.parallel import Workers
from tmnf.profiles.main.sweep.coding import Layout, code_sweep
from tmnf.profiles.main.sweep.rings import Lasers


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._coder = RangeDecoder(data, "sweep_data")

    def series(self, count: int, low: int, high: int, name: str) -> Ints:
        """Return numbers that were sent as their differences."""
        folded = np.minimum(self._coder.integers(count), 1 << 40).astype(np.int64)
        values = np.cumsum(folded >> 1 ^ -(folded & 1))
        if values.min() < low or values.max() > high:
            raise Violation("sweep_data", "4.14", f"a {name} is not from {low:,} to {high:,}")
        return values

    def bins(self, columns: Ints, edges: Ints, cumulative: Ints) -> Ints:
        return self._coder.symbols(cumulative)

    def places(self, columns: Ints, firsts: Ints, sizes: Ints) -> Ints:
        return self._coder.uniform(sizes)


def decode_sweep(depth: int, unit: syntax.Sweep, level: int, workers: Workers) -> Keys:
    """Return the slice's coded voxels."""
    reader = _Reader(unit.sweep_data)
    layout = _layout(unit, reader)
    count = int(layout.sizes.sum())
    hold_to_level(level, "sweep_data", Demand(nodes=count))
    if not count:
        raise Violation("sweep_data", "4.14", "the lanes have no point")
    if not layout.sizes.max() <= unit.batch_count <= syntax.most_batches(count):
        raise Violation("batch_count", "4.14", "it is less than a lane's points, or too large for the slice's")
    voxels = morton.nodes_of(code_sweep(layout, depth, lambda _: reader, workers))
    if len(voxels) < count:
        raise Violation("sweep_data", "4.14", "a voxel comes twice")
    return voxels


def _layout(unit: syntax.Sweep, reader: _Reader) -> Layout:
    sensor = unit.sensor
    lanes = sensor.ring_count * sensor.sector_count if sensor else unit.lane_count or 1
    if lanes > syntax.MAX_LANES:
        raise Violation("sector_count", "4.14", f"the sweep has {lanes:,} lanes; the limit is {syntax.MAX_LANES:,}")
    sizes = reader.series(lanes, 0, MAX_LEAVES, "lane's size")
    if not sensor:
        return Layout(sizes, unit.batch_count, unit.learning_period, unit.scan_axis)
    limits = {"slope": syntax.MAX_SLOPE, "height": syntax.MAX_HEIGHT, "sideways offset": syntax.MAX_SIDEWAYS}
    lasers = Lasers(*(reader.series(sensor.ring_count, -limit, limit, name) for name, limit in limits.items()))
    return Layout(sizes, unit.batch_count, unit.learning_period, sensor=sensor, lasers=lasers)
