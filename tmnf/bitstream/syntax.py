"""The syntax structures of a stream (specification, clause 4)."""

from dataclasses import dataclass
from typing import ClassVar

from tmnf.bitstream.elements import element
from tmnf.geometry.morton import MAX_DEPTH
from tmnf.geometry.transform import MAX_OFFSET

STREAM_MAGIC = int.from_bytes(b"TMNF")
STREAM_VERSION = 2
MAIN_PROFILE = 1
PAPER_PROFILE = 2
IS_MAIN = f"profile_idc == {MAIN_PROFILE}"
IS_PAPER = f"profile_idc == {PAPER_PROFILE}"

MAX_LEAVES = 50_000_000
MAX_SYMBOL = 255
MAX_GROUP_FRAMES = 1024
MAX_FRAME_NUMBER = 2**31 - 1
MAX_CHANNELS = 32
MAX_STRETCH = 4032
MAX_CENTROID_WEIGHT = 128
MAX_LOW_BITS = 34
MAX_DECIMALS = 22
"""This is the highest power of ten that binary64 holds exactly."""
NO_REMAINDERS, REMAINDERS_BY_VALUE, REMAINDERS_BY_POINT = range(3)


@dataclass(frozen=True, kw_only=True)
class Signature:
    clause: ClassVar = "4.1"
    magic: int = element("u(32)")
    format_version: int = element("u(8)")


@dataclass(frozen=True, kw_only=True)
class GroupSize:
    clause: ClassVar = "4.1"
    group_size: int = element("u(v)")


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
class GroupHeader:
    clause: ClassVar = "4.2"
    profile_idc: int = element("u(4)", MAIN_PROFILE, PAPER_PROFILE)
    level_minus1: int = element("u(3)", 0, 3)
    numbered_flag: int = element("u(1)")
    prior_id: int | None = element("u(32)", when=IS_MAIN)
    generator: Generator | None = element(Generator, when=IS_PAPER)
    first_frame: int | None = element("u(v)", 0, MAX_FRAME_NUMBER, when="numbered_flag")
    frame_count: int | None = element("u(v)", 1, MAX_FRAME_NUMBER, when="numbered_flag")
    group_start: int | None = element("u(v)", 0, MAX_FRAME_NUMBER, when="numbered_flag")

    @property
    def level(self) -> int:
        return self.level_minus1 + 1


@dataclass(frozen=True, kw_only=True)
class SliceHeader:
    clause: ClassVar = "4.2"
    depth: int = element("u(5)", 1, MAX_DEPTH)
    leaf_size_log2: int = element("u(3)", 0, 6)
    offset_flag: int = element("u(1)")
    stretch_flag: int = element("u(1)")
    nonempty_leaves_flag: int = element("u(1)")
    reserved_slice_bits: int = element("u(5)", 0, 0)
    stretch: int | None = element("u(v)", 1, MAX_STRETCH, when="stretch_flag")
    offset: tuple[int, ...] | None = element("s(v)", -MAX_OFFSET, MAX_OFFSET, when="offset_flag", count=(3,))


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
class ReferenceSlice:
    clause: ClassVar = "4.5"
    reference_index: int = element("u(v)")


@dataclass(frozen=True, kw_only=True)
class Octree:
    clause: ClassVar = "4.6"
    format_version: ClassVar = STREAM_VERSION
    leaf_count: int = element("u(v)", 1, MAX_LEAVES)
    sparse_lods: int = element("u(v)", 0, 2**MAX_DEPTH - 1)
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
class Centroids:
    clause: ClassVar = "4.10"
    centroid_weight: tuple[int, ...] = element("s(v)", -MAX_CENTROID_WEIGHT, MAX_CENTROID_WEIGHT, count=(9,))


@dataclass(frozen=True, kw_only=True)
class Crop:
    clause: ClassVar = "4.10"
    crop_low: tuple[int, ...] = element("u(v)", count=(3,))
    crop_high: tuple[int, ...] = element("u(v)", count=(3,))


@dataclass(frozen=True, kw_only=True)
class Bounds:
    clause: ClassVar = "4.10"
    low_inset: tuple[int, ...] = element("u(v)", 0, 65535, count=(3,))
    high_inset: tuple[int, ...] = element("u(v)", 0, 65535, count=(3,))


@dataclass(frozen=True, kw_only=True)
class Removal:
    clause: ClassVar = "4.10"
    removal_count: int = element("u(v)")
    removal_data: bytes = element("b(v)")


@dataclass(frozen=True, kw_only=True)
class Duplicates:
    clause: ClassVar = "4.11"
    duplicate_data: bytes = element("b(v)")


@dataclass(frozen=True, kw_only=True)
class LowBits:
    clause: ClassVar = "4.11"
    low_bit_count: int = element("u(8)", 1, MAX_LOW_BITS)
    low_bit_data: bytes = element("b(v)")


@dataclass(frozen=True, kw_only=True)
class Pitch:
    clause: ClassVar = "4.11"
    pitch: tuple[int, ...] = element("u(v)", 1, 2**54, count=(3,))


@dataclass(frozen=True, kw_only=True)
class Stagger:
    clause: ClassVar = "4.11"
    stagger: tuple[int, ...] = element("u(v)", 0, 2**53, count=(2,))


@dataclass(frozen=True, kw_only=True)
class Scaling:
    clause: ClassVar = "4.12"
    origin_flag: int = element("u(1)")
    anisotropic_flag: int = element("u(1)")
    decimal_flag: int = element("u(1)")
    binary32_flag: int = element("u(1)")
    reserved_scaling_bits: int = element("u(4)", 0, 0)
    origin: tuple[float, ...] | None = element("f(64)", -1e300, 1e300, when="origin_flag", count=(3,))
    voxel_size: float = element("f(64)", 1e-280, 1e280)
    other_voxel_sizes: tuple[float, ...] | None = element("f(64)", 1e-280, 1e280, when="anisotropic_flag", count=(2,))
    decimals: tuple[int, ...] | None = element("u(8)", 0, MAX_DECIMALS, when="decimal_flag", count=(3,))


@dataclass(frozen=True, kw_only=True)
class EarlierScaling:
    clause: ClassVar = "4.12"
    scaling_index: int = element("u(v)")


@dataclass(frozen=True, kw_only=True)
class Remainders:
    clause: ClassVar = "4.12"
    remainder_mode: tuple[int, ...] = element("u(8)", NO_REMAINDERS, REMAINDERS_BY_POINT, count=(3,))
    remainder_data: bytes = element("b(v)")


@dataclass(frozen=True, kw_only=True)
class LasHeader:
    clause: ClassVar = "4.13"
    las_header_bytes: bytes = element("b(v)")
