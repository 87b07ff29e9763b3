"""The syntax structures of the sweep mode (specification, clause 4.14)."""

from dataclasses import dataclass
from typing import ClassVar

from tmnf.bitstream.elements import element
from tmnf.bitstream.syntax import MAX_LEAVES

MAX_LANES = 1024
MAX_CENTRE = 1 << 29
MAX_TILT = 1 << 19
MIN_AZIMUTH_STEP = 1 << 12
MAX_AZIMUTH_STEP = 1 << 24
MAX_TICKS = 4
MAX_SLOPE = 1 << 19
MAX_HEIGHT = 1 << 20
MAX_SIDEWAYS = 1 << 16


def most_batches(point_count: int) -> int:
    """Each batch costs a decoder time however few points it has, so their number is limited."""
    return 1024 + point_count // 32


@dataclass(frozen=True, kw_only=True)
class Sensor:
    clause: ClassVar = "4.14"
    ring_count: int = element("u(v)", 1, MAX_LANES // 2)
    sector_count: int = element("u(v)", 2, MAX_LANES)
    azimuth_step: int = element("u(v)", MIN_AZIMUTH_STEP, MAX_AZIMUTH_STEP)
    ticks_per_step: int = element("u(7)", 1, MAX_TICKS)
    long_step_flag: int = element("u(1)")
    usual_range: int = element("u(v)", 1, 1 << 22)
    sensor_centre: tuple[int, ...] = element("s(v)", -MAX_CENTRE, MAX_CENTRE, count=(3,))
    sensor_tilt: tuple[int, ...] = element("s(v)", -MAX_TILT, MAX_TILT, count=(2,))


@dataclass(frozen=True, kw_only=True)
class Sweep:
    clause: ClassVar = "4.14"
    spinning_flag: int = element("u(1)")
    scan_axis: int = element("u(1)")
    learning_period: int = element("u(6)", 1, 63)
    sensor: Sensor | None = element(Sensor, when="spinning_flag")
    lane_count: int | None = element("u(v)", 1, MAX_LANES, when="spinning_flag == 0")
    batch_count: int = element("u(v)", 1, MAX_LEAVES)
    sweep_data: bytes = element("b(v)")
