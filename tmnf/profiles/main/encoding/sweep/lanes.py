"""Cutting a slice's voxels into the lanes of the sweep mode."""

from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats, Ints
from tmnf.bitstream import sweep_syntax as syntax
from tmnf.geometry import morton
from tmnf.profiles.main.encoding.sweep.rings import Rings
from tmnf.profiles.main.encoding.sweep.writing import Lanes
from tmnf.profiles.main.sweep.angles import TURN
from tmnf.profiles.main.sweep.coding import Layout
from tmnf.profiles.main.sweep.forecast import VOXEL
from tmnf.profiles.main.sweep.rings import Lasers, sector_origins


class Pace(NamedTuple):
    """A pace trades bits for the time of the encoder and the decoder alike."""

    lane_size: int
    """Short lanes make large batches, which are faster, but a lane's first points cost the most."""
    learning_period: int

    def lane_count(self, points: int) -> int:
        return min(points // self.lane_size + 1, syntax.MAX_LANES)


PACES = {"fast": Pace(100, 24), "medium": Pace(120, 12), "slow": Pace(480, 1)}


def first_visits(voxels: Ints) -> Ints:
    """Return the rows, in order, that do not repeat an earlier one."""
    return np.sort(np.unique(morton.to_keys(voxels), return_index=True)[1])


def _integers(values: Floats, limit: int) -> Ints:
    return np.asarray(np.rint(values.clip(-limit, limit)).astype(np.int64))


def pulse_lanes(voxels: Ints, pace: Pace) -> Lanes:
    """Return the voxels in their own order, in lanes of equal size."""
    voxels = voxels[first_visits(voxels)]
    count = pace.lane_count(len(voxels))
    sizes = np.diff(np.arange(count + 1) * len(voxels) // count)
    moves = np.abs(np.diff(voxels[:, :2], axis=0))
    scan_axis = int(np.sign(moves[:, 1] - moves[:, 0]).sum() > 0)
    return Lanes(Layout(sizes, int(sizes.max()), pace.learning_period, scan_axis), voxels)


def ring_lanes(rings: Rings, points: Floats, voxels: Ints, scale: float, pace: Pace) -> Lanes | None:
    """Return the voxels by sector, ring and azimuth, or None if the format cannot hold the sweep.

    `points` are those in which the rings were found, and `scale` turns their units into voxels.
    """
    count = len(rings.slopes)
    sensor = syntax.Sensor(
        ring_count=count,
        sector_count=min(max(round(pace.lane_count(len(points)) / count), 2), syntax.MAX_LANES // count),
        azimuth_step=min(max(round(rings.step * TURN / (2 * np.pi)), syntax.MIN_AZIMUTH_STEP), syntax.MAX_AZIMUTH_STEP),
        ticks_per_step=abs(rings.ticks),
        long_step_flag=rings.ticks > 0,
        usual_range=int(np.clip(scale * np.median(rings.pose.polar(points)[0]), 1, 1 << 22)),
        sensor_centre=tuple(_integers(rings.pose.centre * scale * VOXEL, syntax.MAX_CENTRE).tolist()),
        sensor_tilt=tuple(_integers(rings.pose.tilt * 2**20, syntax.MAX_TILT).tolist()),
    )
    lasers = Lasers(
        _integers(rings.slopes * 2**16, syntax.MAX_SLOPE),
        _integers(rings.heights * scale * 16, syntax.MAX_HEIGHT),
        _integers(rings.sideways * scale * 4, syntax.MAX_SIDEWAYS),
    )
    turns = (rings.azimuths(points) / (2 * np.pi) - sector_origins(sensor)[rings.labels] / TURN) % 1
    lanes = np.minimum(turns * sensor.sector_count, sensor.sector_count - 1).astype(np.intp) * count + rings.labels
    order = np.lexsort((turns, lanes))
    order = order[first_visits(voxels[order])]
    sizes = np.bincount(lanes[order], minlength=count * sensor.sector_count)
    most = syntax.most_batches(len(order))
    if sizes.max() > most:
        return None
    pulses = min(TURN // (sensor.sector_count * sensor.azimuth_step), most)
    return Lanes(
        Layout(sizes, max(int(sizes.max()), pulses), pace.learning_period, sensor=sensor, lasers=lasers), voxels[order]
    )
