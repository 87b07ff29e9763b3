"""The structures of clauses 4 and 13, which streams of both versions are read into."""

import struct
from dataclasses import dataclass, field

from independent_decoder.conventions import require

MAIN, PAPER = 1, 2
BYTE_PLANES, EXACT_MODEL, LOSSY_MODEL = range(3)


@dataclass(frozen=True)
class Generator:
    """generator( ) of clause 4.2. The length of channels is upsampling_count."""

    init_separation_flag: int
    latent_size_log2: int
    latent_channels: int
    channels: list[int]


@dataclass(frozen=True)
class GroupHeader:
    """group_header( ) of clause 4.2, with the values that absent elements have."""

    profile_idc: int
    level: int
    numbered_flag: int
    prior_id: int | None
    generator: Generator | None
    first_frame: int
    frame_count: int
    group_start: int


@dataclass(frozen=True)
class SliceHeader:
    """slice_header( ) of clause 4.2, with the values that absent elements have."""

    depth: int
    leaf_size_log2: int
    nonempty_leaves_flag: int
    stretch: int
    offset: list[int]


@dataclass(frozen=True)
class MotionLattice:
    """motion_lattice( ) of clause 4.5."""

    spacing_log2: int
    vector_step_log2: int
    moving_share: int
    vector_scale: int


@dataclass(frozen=True)
class Motion:
    """motion( ) of clause 4.5."""

    lattices: list[MotionLattice]
    vector_limit: int
    motion_data: bytes


@dataclass(frozen=True)
class Octree:
    """octree( ) of clause 4.6."""

    leaf_count: int
    sparse_lods: int
    octree_data: bytes
    format_version: int = 2


@dataclass(frozen=True)
class Sensor:
    """sensor( ) of clause 4.14."""

    ring_count: int
    sector_count: int
    azimuth_step: int
    ticks_per_step: int
    long_step_flag: int
    usual_range: int
    sensor_centre: list[int]
    sensor_tilt: list[int]


@dataclass(frozen=True)
class Sweep:
    """sweep( ) of clause 4.14. lanes is the number L that the clause derives."""

    scan_axis: int
    learning_period: int
    sensor: Sensor | None
    lanes: int
    batch_count: int
    sweep_data: bytes


@dataclass(frozen=True)
class UpdatedLayer:
    """updated_layer( ) of clause 4.7."""

    updated_tensor: int
    updated_field_flag: int
    updated_layer_index: int
    weight_step_log2: int
    bias_step_log2: int


@dataclass(frozen=True)
class WeightUpdate:
    """weight_update( ) of clause 4.7."""

    layers: list[UpdatedLayer]
    weight_limit: int
    weight_data: bytes


@dataclass(frozen=True)
class Latents:
    """latents( ) of clause 4.8."""

    latent_quality: int
    latent_limit: int
    latent_data: bytes


@dataclass(frozen=True)
class GaussianValues:
    """gaussian_values( ) of clause 4.8."""

    value_limit: int
    value_data: bytes


@dataclass(frozen=True)
class Crop:
    """crop( ) of clause 4.10."""

    crop_low: list[int]
    crop_high: list[int]


@dataclass(frozen=True)
class Bounds:
    """bounds( ) of clause 4.10."""

    low_inset: list[int]
    high_inset: list[int]


@dataclass(frozen=True)
class Removal:
    """removal( ) of clause 4.10."""

    removal_count: int
    removal_data: bytes


@dataclass(frozen=True)
class LowBits:
    """low_bits( ) of clause 4.11."""

    low_bit_count: int
    low_bit_data: bytes


@dataclass(frozen=True)
class Scaling:
    """scaling( ) of clause 4.12. size is the Size of x, y and z, so its first entry is voxel_size."""

    anisotropic_flag: int
    decimal_flag: int
    binary32_flag: int
    origin: list[float]
    size: list[float]
    decimals: list[int]


@dataclass(frozen=True)
class Remainders:
    """remainders( ) of clause 4.12."""

    remainder_mode: list[int]
    remainder_data: bytes


@dataclass(frozen=True)
class Attribute:
    """attribute( ) of clause 13.1, with the names of its columns, and 0 or no bytes for absent elements."""

    attribute_coding: int
    sample_type: int
    delta_flag: int
    mapping_idc: int
    bit_depth: int
    names: list[str]
    attribute_prior_id: int
    value_low: float
    value_step: float
    table_count: int
    table_bytes: bytes
    attribute_bytes: bytes


@dataclass(frozen=True)
class Slice:
    """A slice's units, by their names in clause 4.1, with None for those that it lacks.

    A structure of one element is held as that element. Of two types, the second is the paper profile's.
    """

    header: SliceHeader
    q: list[float] | None = None
    threshold: float | None = None
    octree: Octree | bytes | None = None
    sweep: Sweep | None = None
    centroids: list[int] | None = None
    y: WeightUpdate | GaussianValues | None = None
    z: Latents | GaussianValues | None = None
    reference: int | None = None
    motion: Motion | None = None
    crop: Crop | None = None
    bounds: Bounds | None = None
    removal: Removal | None = None
    duplicates: bytes | None = None
    low_bits: LowBits | None = None
    pitch: list[int] | None = None
    scaling: Scaling | None = None
    remainders: Remainders | None = None
    stagger: list[int] | None = None
    attributes: list[Attribute] = field(default_factory=list)

    @property
    def pitches(self) -> list[int]:
        """The pitch of x, y and z, whether or not it is sent (clause 4.11)."""
        return self.pitch or [1, 1, 1]


@dataclass(frozen=True)
class Frame:
    """A frame's slices and its hashes (clause 4.1)."""

    slices: list[Slice]
    reconstruction_hash: int
    attribute_hash: int | None = None


@dataclass(frozen=True)
class Group:
    """group( ) of clause 4.1, or the frames that clause 12 takes as a group."""

    header: GroupHeader
    frames: list[Frame]


def scale_offset(q: float) -> int:
    """ScaleOffset(q) of clause 4.3, for a deviation or a factor."""
    require(q >= 2**-16, "4.3", f"the deviation or factor q is {q}, below 2^-16")
    return (int.from_bytes(struct.pack(">f", q), "big") >> 20) - 1016
