"""The invalid streams of the sweep mode and the centroids unit."""

from dataclasses import replace

import numpy as np

from suite import frames, paper, parts, scans
from suite.changes import Change, bytes_at, elements, slice_units
from suite.invalid import Fault
from tmnf.bitstream import syntax
from tmnf.bitstream.entropy import RangeEncoder
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.sweep_syntax import MAX_SLOPE, Sweep
from tmnf.profiles.main.sweep.coding import Layout

_STRIP = scans.short_strip
_SWEEP = Sweep(
    spinning_flag=0, scan_axis=0, learning_period=1, sensor=None, lane_count=1, batch_count=1, sweep_data=b""
)
_STILL = syntax.Motion(lattice_count=0, lattices=(), vector_limit=1, motion_data=b"")


def _lists(*folded: list[int]) -> Change:
    """Replace the data by lists alone, given as the folded differences that they are coded as."""
    return elements("sweep", sweep_data=parts.integer_lists(*folded))


def _rings(sectors: int, *folded: list[int]) -> Change:
    sensor = replace(scans.SENSOR, sector_count=sectors)
    data = parts.integer_lists(*folded)
    return slice_units(sweep=replace(_SWEEP, spinning_flag=1, sensor=sensor, lane_count=None, sweep_data=data))


def _twice() -> bytes:
    return parts.one_frame(scans.sweep_of(Layout(np.array([2]), 2, 1), np.ones((2, 3), np.int64)))


def _first_symbol(target: int) -> Change:
    """Give a slice of depth 1 one point, whose first symbol lies at this place of the range coder's total."""
    coder = RangeEncoder()
    coder.integers(np.array([2]))
    coder.uniform(np.array([target]), np.array([1 << 24]))
    return slice_units(octree=None, sweep=replace(_SWEEP, sweep_data=coder.finish()))


def _with_an_octree(data: bytes) -> bytes:
    return slice_units(octree=parse_stream(frames.one_point()).frames[0].slices[0].octree)(data)


def _field() -> bytes:
    return parts.one_frame(parts.slice_of(parts.sphere(2), 1))


_AS_A_SWEEP = slice_units(octree=None, sweep=_SWEEP)
_UNITS = {
    "sweep_and_octree": ("A slice has a sweep and an octree.", _STRIP, _with_an_octree),
    "sweep_with_field": ("A slice with N = 1 has a sweep.", _field, _AS_A_SWEEP),
    "sweep_in_paper": ("A slice of the paper profile has a sweep.", paper.paper_slices, _AS_A_SWEEP),
    "sweep_with_motion": ("A sweep has a motion unit.", _STRIP, slice_units(motion=_STILL)),
    "sweep_with_q": ("A sweep has a q unit.", _STRIP, slice_units(q=syntax.QFloats(q_count=1, q=(1.0,)))),
    "centroids_unstretched": (
        "A slice without a stretch has centroids.",
        _STRIP,
        slice_units(centroids=syntax.Centroids(centroid_weight=(0,) * 9)),
    ),
}
_DATA = {
    "sweep_negative_count": ("A lane has -1 points.", _STRIP, _lists([1, 4])),
    "sweep_no_point": ("No lane has a point.", _STRIP, _lists([0, 0])),
    "sweep_slope": ("A slope is too steep.", _STRIP, _rings(2, [2] + [0] * 7, [2 * MAX_SLOPE + 2, 0, 0, 0])),
    "sweep_empty_bin": ("A symbol names a bin that holds no number.", frames.one_point, _first_symbol(2**24 - 1)),
    "sweep_outside": ("A coordinate is negative.", frames.one_point, _first_symbol(16 << 18)),
    "sweep_voxel_twice": ("A lane has the same voxel twice.", _twice, bytes),
}
INVALID_SCANS = {
    **{name: Fault(purpose, "unit_type", "4.1", base, change) for name, (purpose, base, change) in _UNITS.items()},
    **{name: Fault(purpose, "sweep_data", "4.14", base, change) for name, (purpose, base, change) in _DATA.items()},
    "sweep_period": Fault(
        "A learning_period of 0.", "learning_period", "4.14", _STRIP, bytes_at("spinning_flag", b"\0")
    ),
    "sweep_lanes": Fault("A sensor has 1,028 lanes.", "sector_count", "4.14", _STRIP, _rings(257)),
    "sweep_few_batches": Fault(
        "A lane has more points than there are batches.",
        "batch_count",
        "4.14",
        _STRIP,
        elements("sweep", batch_count=3),
    ),
    "sweep_many_batches": Fault(
        "Five points have 1,025 batches.", "batch_count", "4.14", _STRIP, elements("sweep", batch_count=1025)
    ),
    "level_sweep": Fault("A sweep has 2^14 + 2 points at level 1.", "sweep_data", "11", _STRIP, _lists([2**14 + 2, 0])),
}
