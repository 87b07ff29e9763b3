"""Trying the sweep mode on a slice that has been coded as an octree, and keeping whichever is smaller."""

from collections.abc import Iterator

import numpy as np

from tmnf.arrays import Array, Keys
from tmnf.bitstream.levels import Demand
from tmnf.bitstream.stream import CodedSlice
from tmnf.bitstream.writing import slice_size
from tmnf.geometry import morton
from tmnf.geometry.transform import STRETCH_UNIT, shrunk
from tmnf.parallel import Workers
from tmnf.profiles.interface import DecodedSlice
from tmnf.profiles.main.encoding.modes import Coded, has_a_surface
from tmnf.profiles.main.encoding.sweep.lanes import PACES, Pace, pulse_lanes, ring_lanes
from tmnf.profiles.main.encoding.sweep.pose import followers
from tmnf.profiles.main.encoding.sweep.rings import find_rings
from tmnf.profiles.main.encoding.sweep.writing import Lanes, sweep_unit
from tmnf.profiles.shared.slices import ScanOrder, SliceSource, finish_slice

_LEAST_VOXELS = 1024
_MOST_SWEEP_POINTS = 1 << 20
"""No sensor gives more in one turn."""
_NEAR = 4
"""In a scan, a point is followed by one within this many times the distance between neighbours in Morton order."""


def with_sweep(source: SliceSource, octree: Coded, preset: str, workers: Workers) -> Coded:
    """Return the slice in the sweep mode if that takes fewer bytes, and otherwise as it was."""
    encoded, decoded = octree
    header = encoded.coded.header
    if not source.scan_order or header.leaf_size_log2 or len(decoded.voxels) < _LEAST_VOXELS:
        return octree
    if has_a_surface(decoded.voxels):
        return octree
    scan = source.scan_order()
    whole = scan.source or source.without_halo()
    stretch = header.stretch or 0
    header = whole.header(0, stretch)
    for lanes in _candidates(scan, whole.voxels, stretch, PACES[preset]):
        unit = sweep_unit(lanes, header.depth, workers)
        coded = CodedSlice(header=header, sweep=unit, centroids=encoded.coded.centroids)
        voxels = morton.nodes_of(lanes.voxels)
        swept = finish_slice(whole, coded, voxels, Demand(nodes=len(voxels)))
        if slice_size(swept.coded) < slice_size(encoded.coded):
            return swept, DecodedSlice(coded, voxels)
    return octree


def _candidates(scan: ScanOrder, nodes: Keys, stretch: int, pace: Pace) -> Iterator[Lanes]:
    """Yield the ways of cutting lanes that the order of the points suggests, the most promising first."""
    points = scan.points
    spacing = _usual_step(morton.to_points(np.concatenate(morton.runs(nodes, 16, 256))))
    voxels = shrunk(scan.voxels.astype(np.int64), stretch)
    is_ordered = followers(points).spacing <= _NEAR * spacing
    rings = find_rings(points, scan.origin, is_ordered) if len(points) <= _MOST_SWEEP_POINTS else None
    if rings and (lanes := ring_lanes(rings, points, voxels, STRETCH_UNIT / (STRETCH_UNIT + stretch), pace)):
        yield lanes
    if _usual_step(points) <= _NEAR * spacing:
        yield pulse_lanes(voxels, pace)


def _usual_step(points: Array) -> float:
    rows = np.arange(1, len(points), len(points) // 4096 + 1)
    return float(np.median(np.linalg.norm(points[rows] - points[rows - 1], axis=1)))
