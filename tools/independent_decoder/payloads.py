"""The syntax tables of clauses 4.2 to 4.14 and 13, in the order of the text. `read_x` reads the structure x( )."""

from independent_decoder.conventions import RefusalError, require
from independent_decoder.descriptors import Reader
from independent_decoder.syntax import (
    BYTE_PLANES,
    LOSSY_MODEL,
    MAIN,
    PAPER,
    Attribute,
    Bounds,
    Crop,
    GaussianValues,
    Generator,
    GroupHeader,
    Latents,
    LowBits,
    Motion,
    MotionLattice,
    Octree,
    Remainders,
    Removal,
    Scaling,
    Sensor,
    SliceHeader,
    Sweep,
    UpdatedLayer,
    WeightUpdate,
)

LARGEST_OFFSET = 9007198986305536
ORIGIN_RANGE = (-1e300, 1e300)
SIZE_RANGE = (1e-280, 1e280)


def read_group_header(r: Reader) -> GroupHeader:
    profile_idc = r.u("profile_idc", 4, (1, 2))
    level_minus1 = r.u("level_minus1", 3, (0, 3))
    numbered_flag = r.u("numbered_flag", 1)
    return GroupHeader(
        profile_idc=profile_idc,
        level=level_minus1 + 1,
        numbered_flag=numbered_flag,
        prior_id=r.u("prior_id", 32) if profile_idc == MAIN else None,
        generator=read_generator(r) if profile_idc == PAPER else None,
        first_frame=r.uv("first_frame", (0, 2147483647)) if numbered_flag else 0,
        frame_count=r.uv("frame_count", (1, 2147483647)) if numbered_flag else 1,
        group_start=r.uv("group_start", (0, 2147483647)) if numbered_flag else 0,
    )


def read_slice_header(r: Reader) -> SliceHeader:
    depth = r.u("depth", 5, (1, 21))
    leaf_size_log2 = r.u("leaf_size_log2", 3, (0, 6))
    offset_flag = r.u("offset_flag", 1)
    stretch_flag = r.u("stretch_flag", 1)
    nonempty_leaves_flag = r.u("nonempty_leaves_flag", 1)
    r.u("reserved_slice_bits", 5, (0, 0))
    stretch = r.uv("stretch", (1, 4032)) if stretch_flag else 0
    return SliceHeader(depth, leaf_size_log2, nonempty_leaves_flag, stretch, read_offset(r, offset_flag))


def read_offset(r: Reader, offset_flag: int) -> list[int]:
    """Read offset if it is sent, as both versions send it."""
    return [r.sv("offset", (-LARGEST_OFFSET, LARGEST_OFFSET)) if offset_flag else 0 for _ in range(3)]


def read_generator(r: Reader) -> Generator:
    init_separation_flag = r.u("init_separation_flag", 1)
    latent_size_log2 = r.u("latent_size_log2", 3, (0, 3))
    upsampling_count = r.u("upsampling_count", 4, (3, 6))
    latent_channels = r.u("latent_channels", 8, (1, 32))
    channels = [r.u("channels", 8, (1, 32)) for _ in range(upsampling_count)]
    return Generator(init_separation_flag, latent_size_log2, latent_channels, channels)


def read_q_floats(r: Reader) -> list[float]:
    return [r.f("q", 32, (-65536, 65536)) for _ in range(r.u("q_count", 8, (1, 255)))]


def read_threshold(r: Reader) -> float:
    return r.f("threshold", 32, (-256, 256))


def read_motion(r: Reader) -> Motion:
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


def read_reference_slice(r: Reader) -> int:
    return r.uv("reference_index")


def read_octree(r: Reader) -> Octree:
    return Octree(r.uv("leaf_count", (1, 50000000)), r.uv("sparse_lods", (0, 2097151)), r.b("octree_data"))


def read_raw_octree(r: Reader) -> bytes:
    return r.b("occupancy_bytes")


def read_weight_update(r: Reader) -> WeightUpdate:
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
    names = {(layer.updated_field_flag, layer.updated_tensor, layer.updated_layer_index) for layer in layers}
    require(len(names) == len(layers), "4.7", "a layer is named twice")
    return WeightUpdate(layers, r.u("weight_limit", 8, (1, 255)), r.b("weight_data"))


def read_latents(r: Reader) -> Latents:
    return Latents(r.u("latent_quality", 8), r.u("latent_limit", 8, (1, 255)), r.b("latent_data"))


def read_gaussian_values(r: Reader) -> GaussianValues:
    return GaussianValues(r.u("value_limit", 8, (1, 255)), r.b("value_data"))


def read_reconstruction_hash(r: Reader) -> int:
    return r.u("reconstruction_hash", 32)


def read_checksum(r: Reader) -> int:
    return r.u("checksum", 32)


def read_centroids(r: Reader) -> list[int]:
    return [r.sv("centroid_weight", (-128, 128)) for _ in range(9)]


def read_crop(r: Reader) -> Crop:
    return Crop([r.uv("crop_low") for _ in range(3)], [r.uv("crop_high") for _ in range(3)])


def read_bounds(r: Reader) -> Bounds:
    low_inset = [r.uv("low_inset", (0, 65535)) for _ in range(3)]
    high_inset = [r.uv("high_inset", (0, 65535)) for _ in range(3)]
    return Bounds(low_inset, high_inset)


def read_removal(r: Reader) -> Removal:
    return Removal(r.uv("removal_count"), r.b("removal_data"))


def read_duplicates(r: Reader) -> bytes:
    return r.b("duplicate_data")


def read_low_bits(r: Reader) -> LowBits:
    return LowBits(r.u("low_bit_count", 8, (1, 34)), r.b("low_bit_data"))


def read_pitch(r: Reader) -> list[int]:
    return [r.uv("pitch", (1, 2**54)) for _ in range(3)]


def read_stagger(r: Reader) -> list[int]:
    return [r.uv("stagger", (0, 2**53)) for _ in range(2)]


def read_scaling(r: Reader) -> Scaling:
    origin_flag = r.u("origin_flag", 1)
    anisotropic_flag = r.u("anisotropic_flag", 1)
    decimal_flag = r.u("decimal_flag", 1)
    binary32_flag = r.u("binary32_flag", 1)
    r.u("reserved_scaling_bits", 4, (0, 0))
    origin = [r.f("origin", 64, ORIGIN_RANGE) if origin_flag else 0.0 for _ in range(3)]
    voxel_size = r.f("voxel_size", 64, SIZE_RANGE)
    others = [r.f("other_voxel_sizes", 64, SIZE_RANGE) if anisotropic_flag else voxel_size for _ in range(2)]
    decimals = [r.u("decimals", 8, (0, 22)) if decimal_flag else 0 for _ in range(3)]
    return Scaling(anisotropic_flag, decimal_flag, binary32_flag, origin, [voxel_size, *others], decimals)


def read_earlier_scaling(r: Reader) -> int:
    return r.uv("scaling_index")


def read_remainders(r: Reader) -> Remainders:
    return Remainders([r.u("remainder_mode", 8, (0, 2)) for _ in range(3)], r.b("remainder_data"))


def read_las_header(r: Reader) -> bytes:
    return r.b("las_header_bytes")


def read_sweep(r: Reader) -> Sweep:
    spinning_flag = r.u("spinning_flag", 1)
    scan_axis = r.u("scan_axis", 1)
    learning_period = r.u("learning_period", 6, (1, 63))
    sensor = read_sensor(r) if spinning_flag else None
    lanes = sensor.ring_count * sensor.sector_count if sensor else r.uv("lane_count", (1, 1024))
    require(lanes <= 1024, "4.14", "ring_count x sector_count exceeds 1024")
    return Sweep(scan_axis, learning_period, sensor, lanes, r.uv("batch_count", (1, 50000000)), r.b("sweep_data"))


def read_sensor(r: Reader) -> Sensor:
    return Sensor(
        r.uv("ring_count", (1, 512)),
        r.uv("sector_count", (2, 1024)),
        r.uv("azimuth_step", (2**12, 2**24)),
        r.u("ticks_per_step", 7, (1, 4)),
        r.u("long_step_flag", 1),
        r.uv("usual_range", (1, 2**22)),
        [r.sv("sensor_centre", (-(2**29), 2**29)) for _ in range(3)],
        [r.sv("sensor_tilt", (-(2**19), 2**19)) for _ in range(2)],
    )


def read_attribute(r: Reader) -> Attribute:
    attribute_coding = r.u("attribute_coding", 4, (0, 2))
    sample_type = r.u("sample_type", 4, (0, 11))
    colour_flag = r.u("colour_flag", 1)
    delta_flag = r.u("delta_flag", 1)
    mapping_idc = r.u("mapping_idc", 2, (0, 2))
    require(attribute_coding != BYTE_PLANES or mapping_idc == 0, "13.1", "byte planes have a mapping_idc above 0")
    return Attribute(
        attribute_coding=attribute_coding,
        sample_type=sample_type,
        delta_flag=delta_flag,
        mapping_idc=mapping_idc,
        bit_depth=r.u("bit_depth_minus1", 4) + 1,
        names=["red", "green", "blue"] if colour_flag else [_attribute_name(r)],
        attribute_prior_id=r.u("attribute_prior_id", 32) if attribute_coding == LOSSY_MODEL else 0,
        value_low=r.f("value_low", 64, (-1e101, 1e101)) if mapping_idc == 1 else 0.0,
        value_step=r.f("value_step", 64, (0, 1e101)) if mapping_idc == 1 else 0.0,
        table_count=r.uv("table_count", (1, 65536)) if mapping_idc == 2 else 0,
        table_bytes=r.b("table_bytes", r.uv("table_size")) if mapping_idc == 2 else b"",
        attribute_bytes=r.b("attribute_bytes"),
    )


def _attribute_name(r: Reader) -> str:
    try:
        name = r.b("attribute_name", r.u("name_size", 8, (1, 255))).decode("utf-8")
    except UnicodeDecodeError:
        raise RefusalError("13.1", "attribute_name is not UTF-8") from None
    forbidden = [character for character in name if ord(character) < 0x20 or 0x7F <= ord(character) <= 0xA0]
    require(not forbidden, "13.1", "attribute_name has a control character or a no-break space")
    require(name not in ("x", "y", "z"), "13.1", f"attribute_name is {name}")
    return name


def read_attribute_hash(r: Reader) -> int:
    return r.u("attribute_hash", 32)
