"""Stream syntax and semantics (clause 4)."""

import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from independent_decoder.conventions import require
from independent_decoder.descriptors import Reader, read_signature

MAIN, PAPER = 1, 2
LARGEST_OFFSET = 9007198986305536

Structure = TypeVar("Structure")


@dataclass(frozen=True)
class Generator:
    """generator( ) of clause 4.2. The length of channels is upsampling_count."""

    init_separation_flag: int
    latent_size_log2: int
    latent_channels: int
    channels: list[int]


@dataclass(frozen=True)
class Header:
    """header( ) of clause 4.2, with the values that absent elements have."""

    profile_idc: int
    prior_id: int | None
    generator: Generator | None
    depth: int
    leaf_size_log2: int
    scale_flag: int
    latents_flag: int
    nonempty_leaves_flag: int
    group_flag: int
    level: int
    stretch: int
    first_frame: int
    frame_count: int
    offset: list[int]
    origin: list[float]
    voxel_size: float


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
    sparse_levels: int
    octree_data: bytes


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
class MainFrame:
    """The units of a frame of the main profile. q is empty if there is no q unit."""

    q: list[float]
    threshold: float
    motion: Motion | None
    octree: Octree
    y: WeightUpdate | None
    z: Latents | None
    reconstruction_hash: int


@dataclass(frozen=True)
class PaperFrame:
    """The units of a frame of the paper profile. q is empty if there is no q unit."""

    q: list[float]
    threshold: float
    occupancy_bytes: bytes
    y: GaussianValues | None
    z: GaussianValues
    reconstruction_hash: int


@dataclass(frozen=True)
class Stream:
    """stream( ) of clause 4.1. Only the list of the header's profile has frames."""

    header: Header
    main_frames: list[MainFrame]
    paper_frames: list[PaperFrame]


def scale_offset(q: float) -> int:
    """ScaleOffset(q) of clause 4.3, for a deviation or a factor."""
    require(q >= 2**-16, "4.3", f"the deviation or factor q is {q}, below 2^-16")
    return (int.from_bytes(struct.pack(">f", q), "big") >> 20) - 1016


def read_stream(data: bytes) -> Stream:
    """Parse stream( ) of clause 4.1, and check its checksum (clause 4.9)."""
    r = Reader(data, "the stream", "4.1", "4.1")
    read_signature(r, b"TMNF")
    header = _unit(r, 1, "4.2", _header)
    stream = Stream(header, [], [])
    for _ in range(header.frame_count):
        if header.profile_idc == MAIN:
            stream.main_frames.append(_main_frame(r, header))
        else:
            stream.paper_frames.append(_paper_frame(r))
    checksum = _unit(r, 8, "4.9", lambda unit: unit.u("checksum", 32))
    require(not r.bytes_left(), "4.1", "a byte follows the last unit")
    require(checksum == zlib.crc32(data[:-4]), "4.9", "checksum is not the CRC-32 of the stream")

    begins_group = stream.main_frames[0].motion is None if stream.main_frames else stream.paper_frames[0].q
    require(begins_group, "4.1", "the first frame does not begin a group")
    return stream


def _unit(r: Reader, t: int, clause: str, structure: Callable[[Reader], Structure]) -> Structure:
    unit_type = r.u("unit_type", 8)
    require(unit_type == t, "4.1", f"unit_type is {unit_type}, not {t}")
    payload = r.b(f"the payload_size of unit {t}", r.uv("payload_size"))
    unit = Reader(payload, f"the payload_size of unit {t}", clause, "4.1")
    value = structure(unit)
    require(not unit.bytes_left(), "4.1", f"the payload_size of unit {t} exceeds the size of its structure")
    return value


def _main_frame(r: Reader, header: Header) -> MainFrame:
    return MainFrame(
        q=_unit(r, 2, "4.3", _q_floats) if r.next_byte() == 2 else [],
        threshold=_unit(r, 3, "4.4", _threshold) if header.leaf_size_log2 else 0,
        motion=_unit(r, 9, "4.5", _motion) if r.next_byte() == 9 else None,
        octree=_unit(r, 4, "4.6", lambda unit: _octree(unit, header)),
        y=_unit(r, 5, "4.7", lambda unit: _weight_update(unit, header)) if r.next_byte() == 5 else None,
        z=_unit(r, 6, "4.8", _latents) if header.latents_flag else None,
        reconstruction_hash=_unit(r, 7, "4.9", _reconstruction_hash),
    )


def _paper_frame(r: Reader) -> PaperFrame:
    # The header's checks leave N at least 3 and latents_flag 1, so units 3 and 6 are always there.
    return PaperFrame(
        q=_unit(r, 2, "4.3", _q_floats) if r.next_byte() == 2 else [],
        threshold=_unit(r, 3, "4.4", _threshold),
        occupancy_bytes=_unit(r, 4, "4.6", lambda unit: unit.b("occupancy_bytes")),
        y=_unit(r, 5, "4.8", _gaussian_values) if r.next_byte() == 5 else None,
        z=_unit(r, 6, "4.8", _gaussian_values),
        reconstruction_hash=_unit(r, 7, "4.9", _reconstruction_hash),
    )


def _header(r: Reader) -> Header:
    profile_idc = r.u("profile_idc", 8, (1, 2))
    prior_id = r.u("prior_id", 32) if profile_idc == MAIN else None
    generator = _generator(r) if profile_idc == PAPER else None
    depth = r.u("depth", 5, (1, 21))
    n = r.u("leaf_size_log2", 3, (0, 6))
    offset_flag = r.u("offset_flag", 1)
    scale_flag = r.u("scale_flag", 1)
    latents_flag = r.u("latents_flag", 1)
    nonempty_leaves_flag = r.u("nonempty_leaves_flag", 1)
    group_flag = r.u("group_flag", 1)
    stretch_flag = r.u("stretch_flag", 1)
    level_minus1 = r.u("level_minus1", 2)

    require(n <= depth, "4.2", "leaf_size_log2 exceeds depth")
    require(n or not latents_flag, "4.2", "latents_flag is 1 with N = 0")
    require(n or not nonempty_leaves_flag, "4.2", "nonempty_leaves_flag is 1 with N = 0")
    if generator is not None:
        require(len(generator.channels) == n - generator.latent_size_log2, "4.2", "upsampling_count is not N - L")
        require(latents_flag, "10", "latents_flag is 0 in the paper profile")

    return Header(
        profile_idc=profile_idc,
        prior_id=prior_id,
        generator=generator,
        depth=depth,
        leaf_size_log2=n,
        scale_flag=scale_flag,
        latents_flag=latents_flag,
        nonempty_leaves_flag=nonempty_leaves_flag,
        group_flag=group_flag,
        level=level_minus1 + 1,
        stretch=r.uv("stretch", (1, 4032)) if stretch_flag else 0,
        first_frame=r.uv("first_frame", (0, 2147483647)) if group_flag else 0,
        frame_count=r.uv("frame_count", (1, 1024)) if group_flag else 1,
        offset=[r.sv("offset", (-LARGEST_OFFSET, LARGEST_OFFSET)) if offset_flag else 0 for _ in range(3)],
        origin=[r.f("origin", 64, (-1e300, 1e300)) if scale_flag else 0.0 for _ in range(3)],
        voxel_size=r.f("voxel_size", 64, (1e-280, 1e280)) if scale_flag else 1.0,
    )


def _generator(r: Reader) -> Generator:
    init_separation_flag = r.u("init_separation_flag", 1)
    latent_size_log2 = r.u("latent_size_log2", 3, (0, 3))
    upsampling_count = r.u("upsampling_count", 4, (3, 6))
    latent_channels = r.u("latent_channels", 8, (1, 32))
    channels = [r.u("channels", 8, (1, 32)) for _ in range(upsampling_count)]
    return Generator(init_separation_flag, latent_size_log2, latent_channels, channels)


def _q_floats(r: Reader) -> list[float]:
    return [r.f("q", 32, (-65536, 65536)) for _ in range(r.u("q_count", 8, (1, 255)))]


def _threshold(r: Reader) -> float:
    return r.f("threshold", 32, (-256, 256))


def _motion(r: Reader) -> Motion:
    lattices = [
        MotionLattice(
            r.u("spacing_log2", 5, (4, 16)),
            r.u("vector_step_log2", 3),
            r.u("moving_share", 8, (1, 255)),
            r.u("vector_scale", 8, (0, 95)),
        )
        for _ in range(r.u("lattice_count", 8, (0, 8)))
    ]
    return Motion(lattices, r.u("vector_limit", 8, (1, 255)), r.b("motion_data"))


def _octree(r: Reader, header: Header) -> Octree:
    leaf_count = r.uv("leaf_count", (1, 50000000))
    sparse_levels = r.uv("sparse_levels", (0, 2097151))
    require(sparse_levels < 1 << (header.depth - header.leaf_size_log2), "4.6", "sparse_levels reaches 2^(depth - N)")
    return Octree(leaf_count, sparse_levels, r.b("octree_data"))


def _weight_update(r: Reader, header: Header) -> WeightUpdate:
    layers = [
        UpdatedLayer(
            r.u("updated_tensor", 8),
            r.u("updated_field_flag", 1),
            r.u("updated_layer_index", 7),
            r.u("weight_step_log2", 3),
            r.u("bias_step_log2", 5, (0, 22)),
        )
        for _ in range(r.u("updated_layer_count", 8, (1, 127)))
    ]
    names_field = any(layer.updated_field_flag for layer in layers)
    require(header.leaf_size_log2 or not names_field, "4.7", "updated_field_flag is 1 with N = 0")
    names = {(layer.updated_field_flag, layer.updated_tensor, layer.updated_layer_index) for layer in layers}
    require(len(names) == len(layers), "4.7", "a layer is named twice")
    return WeightUpdate(layers, r.u("weight_limit", 8, (1, 255)), r.b("weight_data"))


def _latents(r: Reader) -> Latents:
    return Latents(r.u("latent_quality", 8), r.u("latent_limit", 8, (1, 255)), r.b("latent_data"))


def _gaussian_values(r: Reader) -> GaussianValues:
    return GaussianValues(r.u("value_limit", 8, (1, 255)), r.b("value_data"))


def _reconstruction_hash(r: Reader) -> int:
    return r.u("reconstruction_hash", 32)
