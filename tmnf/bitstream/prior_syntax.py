"""The syntax structures of a prior file (specification, clause 9). Its version is independent of a stream's."""

from dataclasses import dataclass
from typing import ClassVar

from tmnf.arrays import Ints
from tmnf.bitstream.elements import element

PRIOR_MAGIC = int.from_bytes(b"TMNP")
PRIOR_VERSION = 2


@dataclass(frozen=True, kw_only=True)
class PriorTap:
    clause: ClassVar = "9"
    tap_tensor: int = element("u(8)")
    tap_channels: int = element("u(16)", 1, 4096)
    tap_radius_squared: int = element("u(8)", 0, 24)


@dataclass(frozen=True, kw_only=True)
class PriorLayer:
    clause: ClassVar = "9"
    input_count: int = element("u(16)", 1, 4096)
    output_count: int = element("u(16)", 1, 4096)
    output_low: int = element("s(v)", -32767, 0)
    output_high: int = element("s(v)", 0, 32767)
    shift: Ints = element("a(u8)", 0, 31, count=("output_count",))
    bias: Ints = element("a(s32)", count=("output_count",))
    weight: Ints = element("a(s16)", count=("input_count", "output_count"))


@dataclass(frozen=True, kw_only=True)
class PriorStage:
    clause: ClassVar = "9"
    stage_tensor: int = element("u(8)", 8, 255)
    tap_count: int = element("u(8)", 1, 16)
    taps: tuple[PriorTap, ...] = element(PriorTap, count=("tap_count",))
    layer_count: int = element("u(8)", 1, 16)
    layers: tuple[PriorLayer, ...] = element(PriorLayer, count=("layer_count",))


@dataclass(frozen=True, kw_only=True)
class PriorNetwork:
    clause: ClassVar = "9"
    network_predicted_flag: int = element("u(1)")
    network_idc: int = element("u(7)", 0, 7)
    stage_count: int = element("u(8)", 1, 32)
    stages: tuple[PriorStage, ...] = element(PriorStage, count=("stage_count",))


@dataclass(frozen=True, kw_only=True)
class PriorBody:
    clause: ClassVar = "9"
    network_count: int = element("u(8)", 1, 16)
    networks: tuple[PriorNetwork, ...] = element(PriorNetwork, count=("network_count",))
