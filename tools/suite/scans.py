"""Valid streams of the sweep mode, the sparse mode and the centroids unit. Their scans are made in integers."""

from dataclasses import replace
from typing import Any

import numpy as np

from suite import coders, parts
from suite.recipes import Recipes
from suite.states import MainState, SliceState, stream_of
from tmnf.arrays import Ints
from tmnf.bitstream import sweep_syntax as syntax
from tmnf.bitstream.syntax import Centroids
from tmnf.profiles.main.encoding.sweep.lanes import first_visits
from tmnf.profiles.main.encoding.sweep.writing import Lanes
from tmnf.profiles.main.sweep.angles import TURN, direction
from tmnf.profiles.main.sweep.coding import Layout
from tmnf.profiles.main.sweep.rings import Lasers, sector_origins

RECIPES = Recipes()
SENSOR = syntax.Sensor(
    ring_count=4,
    sector_count=4,
    azimuth_step=1 << 24,
    ticks_per_step=1,
    long_step_flag=0,
    usual_range=300,
    sensor_centre=(512 << 8, 512 << 8, 300 << 8),
    sensor_tilt=(0, 0),
)
_PULL = Centroids(centroid_weight=(20, 9, 4, 128, -128, 0, 31, 12, 5))


def sweep_of(layout: Layout, voxels: Ints, **others: Any) -> SliceState:
    return replace(parts.slice_of(voxels, **others), lanes=Lanes(layout, voxels))


def room(pulses: int, **elements: Any) -> tuple[Layout, Ints]:
    """Return the start of each lane in a round room with pillars. One lane is empty, and some returns are missing."""
    sensor = replace(SENSOR, **elements)
    lasers = Lasers(np.array([9000, 0, -8000, -20000]), np.array([40, 0, -25, 7]), np.array([6, -6, 0, 1]))
    lanes, steps = np.nonzero((parts.noise((16, pulses), 0, 9) > 0) & (np.arange(16) != 5)[:, None])
    steps += 6 * (steps > 9) * (lanes % 3 == 0)
    angles = sector_origins(sensor)[lanes] + steps * sensor.azimuth_step
    ranges = 420 - 200 * (angles // (TURN // 50) % 4 == 0) + parts.noise(angles.shape, -3, 3)
    local = np.vstack([direction(angles), lasers.slopes[lanes % 4] << 8]) * ranges >> 24
    voxels = local.T + np.array([512, 512, 300])
    rows = first_visits(voxels)
    return Layout(np.bincount(lanes[rows], minlength=16), pulses + 14, 3, sensor=sensor, lasers=lasers), voxels[rows]


def strip(lanes: int, pulses: int, scan_axis: int = 0) -> tuple[Layout, Ints]:
    """Return zigzag scan lines over a slope with trees, whose beam leans. The last lane is shorter."""
    time = np.arange(lanes * pulses - 3)
    heights = 100 + time // 4 + 90 * (parts.noise(time.shape, 0, 5) == 0)
    along = 20 * np.abs(time % 60 - 30) + heights // 5
    voxels = np.column_stack([along, 3 * time + along // 7, heights])[:, [scan_axis, 1 - scan_axis, 2]]
    return Layout(np.bincount(time // pulses), pulses + 1, 2, scan_axis), voxels


def short_strip() -> bytes:
    return parts.one_frame(sweep_of(*strip(2, 4)))


@RECIPES.add
def sweep_rings() -> bytes:
    """A spinning sensor with missing returns, jumps in range and an empty lane, and reflectance."""
    return parts.one_frame(sweep_of(*room(16)).with_attributes(coders.planes(b"reflectance")))


@RECIPES.add
def sweep_pulses() -> bytes:
    """A moving scanner whose lines run along y, on a stretched grid with centroids."""
    return parts.one_frame(sweep_of(*strip(8, 20, 1), stretch=100, centroids=_PULL))


@RECIPES.add
def sweep_reference() -> bytes:
    """A sweep from a tilted sensor with long steps, as the reference of a predicted slice."""
    layout, voxels = room(3, ticks_per_step=3, long_step_flag=1, sensor_tilt=(30000, -50000))
    frames = [[sweep_of(layout, voxels)], [parts.predicted(parts.slice_of(voxels[:3]))]]
    return stream_of(MainState(parts.SURFACES, frames), first_frame=0)


@RECIPES.add
def sweep_extremes() -> bytes:
    """Points all over 21 bits, as both kinds of scan, with the sensor's elements and lists at their limits."""
    voxels = np.vstack([parts.noise((10, 3), 0, 2**21 - 1), [[0] * 3, [2**21 - 1] * 3]])
    sensor = replace(
        SENSOR,
        ring_count=2,
        sector_count=2,
        ticks_per_step=syntax.MAX_TICKS,
        usual_range=1 << 22,
        sensor_centre=(-syntax.MAX_CENTRE, syntax.MAX_CENTRE, -syntax.MAX_CENTRE),
        sensor_tilt=(syntax.MAX_TILT, -syntax.MAX_TILT),
    )
    lasers = Lasers(*np.outer((syntax.MAX_SLOPE, syntax.MAX_HEIGHT, syntax.MAX_SIDEWAYS), (1, -1)))
    rings = Layout(np.full(4, 3), 3, 63, sensor=sensor, lasers=lasers)
    return parts.one_frame(sweep_of(rings, voxels), sweep_of(Layout(np.full(4, 3), 3, 1), voxels))


@RECIPES.add
def sparse_learning() -> bytes:
    """An octree in the sparse mode, whose last LoD is large enough for the perceptron to learn."""
    voxels = parts.noise((1300, 3), 0, 63)
    voxels[:, 2] = voxels[:, 2] // 8 * 8 + voxels[:, 0] // 16
    return parts.one_frame(parts.slice_of(voxels).with_fitted(sparse_lods=63))


@RECIPES.add
def centroids() -> bytes:
    """A stretched sphere whose points move towards their neighbours, or away, as far as they may and below 0."""
    return parts.one_frame(parts.slice_of(parts.sphere(3), stretch=400, centroids=_PULL))
