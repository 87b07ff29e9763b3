"""The syntax structures of a stream (specification, clause 4) and of a prior file (clause 9)."""

from dataclasses import dataclass
from typing import ClassVar

from tmnf.arrays import Ints
from tmnf.bitstream.elements import element
from tmnf.geometry.morton import MAX_DEPTH

FORMAT_VERSION = 1
STREAM_MAGIC = int.from_bytes(b"TMNF")
PRIOR_MAGIC = int.from_bytes(b"TMNP")
MAIN_PROFILE, PAPER_PROFILE = 1, 2
_MAIN, _PAPER = f"profile_idc == {MAIN_PROFILE}", f"profile_idc == {PAPER_PROFILE}"

MAX_POINTS = 50_000_000
MAX_ORIGIN = 2**53 - 2**28
"""Every integer coordinate stays exact in binary64."""
MAX_SYMBOL = 255
MAX_FRAMES, MAX_FRAME_NUMBER = 1024, 2**31 - 1
MAX_CHANNELS = 32
MAX_STRETCH = 4032


@dataclass(frozen=True, kw_only=True)
class Signature:
    clause: ClassVar = "4.1"
    magic: int = element("u(32)")
    format_version: int = element("u(8)")


@dataclass(frozen=True, kw_only=True)
class UnitHeader:
    clause: ClassVar = "4.1"
    unit_type: int = element("u(8)")
    payload_size: int = element("u(v)")


@dataclass(frozen=True, kw_only=True)
class Generator:
    clause: ClassVar = "4.2"
    init_separation_flag: int = element("u(1)")
    latent_size_log2: int = element("u(3)", 0, 3)
    upsampling_count: int = element("u(4)", 3, 6)
    latent_channels: int = element("u(8)", 1, MAX_CHANNELS)
    channels: tuple[int, ...] = element("u(8)", 1, MAX_CHANNELS, count=("upsampling_count",))


@dataclass(frozen=True, kw_only=True)
class Header:
    clause: ClassVar = "4.2"
    profile_idc: int = element("u(8)", MAIN_PROFILE, PAPER_PROFILE)
    prior_id: int | None = element("u(32)", when=_MAIN)
    generator: Generator | None = element(Generator, when=_PAPER)
    depth: int = element("u(5)", 1, MAX_DEPTH)
    leaf_size_log2: int = element("u(3)", 0, 6)
    offset_flag: int = element("u(1)")
    scale_flag: int = element("u(1)")
    latents_flag: int = element("u(1)")
    nonempty_leaves_flag: int = element("u(1)")
    group_flag: int = element("u(1)")
    stretch_flag: int = element("u(1)")
    level_minus1: int = element("u(2)")
    stretch: int | None = element("u(v)", 1, MAX_STRETCH, when="stretch_flag")
    first_frame: int | None = element("u(v)", 0, MAX_FRAME_NUMBER, when="group_flag")
    frame_count: int | None = element("u(v)", 1, MAX_FRAMES, when="group_flag")
    offset: tuple[int, ...] | None = element("s(v)", -MAX_ORIGIN, MAX_ORIGIN, when="offset_flag", count=(3,))
    origin: tuple[float, ...] | None = element("f(64)", -1e300, 1e300, when="scale_flag", count=(3,))
    voxel_size: float | None = element("f(64)", 1e-280, 1e280, when="scale_flag")


@dataclass(frozen=True, kw_only=True)
class QFloats:
    clause: ClassVar = "4.3"
    q_count: int = element("u(8)", 1, 255)
    q: tuple[float, ...] = element("f(32)", -65536, 65536, count=("q_count",))


@dataclass(frozen=True, kw_only=True)
class Threshold:
    clause: ClassVar = "4.4"
    threshold: float = element("f(32)", -256, 256)


@dataclass(frozen=True, kw_only=True)
class MotionLattice:
    clause: ClassVar = "4.5"
    spacing_log2: int = element("u(5)", 4, 16)
    vector_step_log2: int = element("u(3)")
    moving_share: int = element("u(8)", 1, 255)
    vector_scale: int = element("u(8)", 0, 95)


@dataclass(frozen=True, kw_only=True)
class Motion:
    clause: ClassVar = "4.5"
    lattice_count: int = element("u(8)", 0, 8)
    lattices: tuple[MotionLattice, ...] = element(MotionLattice, count=("lattice_count",))
    vector_limit: int = element("u(8)", 1, MAX_SYMBOL)
    motion_data: bytes = element("b(v)")


@dataclass(frozen=True, kw_only=True)
class Octree:
    clause: ClassVar = "4.6"
    leaf_count: int = element("u(v)", 1, MAX_POINTS)
    sparse_levels: int = element("u(v)", 0, 2**MAX_DEPTH - 1)
    octree_data: bytes = element("b(v)")


@dataclass(frozen=True, kw_only=True)
class UpdatedLayer:
    clause: ClassVar = "4.7"
    updated_tensor: int = element("u(8)")
    updated_field_flag: int = element("u(1)")
    updated_layer_index: int = element("u(7)")
    weight_step_log2: int = element("u(3)")
    bias_step_log2: int = element("u(5)", 0, 22)


@dataclass(frozen=True, kw_only=True)
class WeightUpdate:
    clause: ClassVar = "4.7"
    updated_layer_count: int = element("u(8)", 1, 127)
    updated_layers: tuple[UpdatedLayer, ...] = element(UpdatedLayer, count=("updated_layer_count",))
    weight_limit: int = element("u(8)", 1, MAX_SYMBOL)
    weight_data: bytes = element("b(v)")


@dataclass(frozen=True, kw_only=True)
class Latents:
    clause: ClassVar = "4.8"
    latent_quality: int = element("u(8)")
    latent_limit: int = element("u(8)", 1, MAX_SYMBOL)
    latent_data: bytes = element("b(v)")


@dataclass(frozen=True, kw_only=True)
class RawOctree:
    clause: ClassVar = "4.6"
    occupancy_bytes: bytes = element("b(v)")


@dataclass(frozen=True, kw_only=True)
class GaussianValues:
    clause: ClassVar = "4.8"
    value_limit: int = element("u(8)", 1, MAX_SYMBOL)
    value_data: bytes = element("b(v)")


@dataclass(frozen=True, kw_only=True)
class ReconstructionHash:
    clause: ClassVar = "4.9"
    reconstruction_hash: int = element("u(32)")


@dataclass(frozen=True, kw_only=True)
class Checksum:
    clause: ClassVar = "4.9"
    checksum: int = element("u(32)")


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
    network_idc: int = element("u(7)", 0, 4)
    stage_count: int = element("u(8)", 1, 32)
    stages: tuple[PriorStage, ...] = element(PriorStage, count=("stage_count",))


@dataclass(frozen=True, kw_only=True)
class PriorBody:
    clause: ClassVar = "9"
    network_count: int = element("u(8)", 1, 10)
    networks: tuple[PriorNetwork, ...] = element(PriorNetwork, count=("network_count",))
