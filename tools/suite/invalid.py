"""The invalid streams. Each is a valid one with one fault, and has a valid checksum unless that is the fault."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from tmnf.bitstream.container import CodedFrame, Stream, parse_stream, write_stream

Change = Callable[[bytes], bytes]


class Fault(NamedTuple):
    purpose: str
    element: str
    clause: str
    base: str
    """The valid stream that it is made from."""
    change: Change


def resealed(data: bytes) -> bytes:
    """With its last four bytes replaced by the checksum of the others."""
    return data[:-4] + zlib.crc32(data[:-4]).to_bytes(4)


def _parsed(change: Callable[[Stream], Stream]) -> Change:
    return lambda data: write_stream(change(parse_stream(data)))


def _header(**changes: Any) -> Change:
    return _parsed(lambda stream: replace(stream, header=replace(stream.header, **changes)))


def _generator(**changes: Any) -> Change:
    return lambda data: _header(generator=replace(parse_stream(data).header.generator, **changes))(data)  # type: ignore[type-var]


def _frame(index: int, change: Callable[[Any], CodedFrame]) -> Change:
    return _parsed(lambda s: replace(s, frames=(*s.frames[:index], change(s.frames[index]), *s.frames[index + 1 :])))


def _unit(name: str, index: int = 0, **changes: Any) -> Change:
    """A change is a value, or a function of the unit that gives it."""

    def changed(unit: Any) -> Any:
        return replace(unit, **{key: value(unit) if callable(value) else value for key, value in changes.items()})

    return _frame(index, lambda frame: replace(frame, **{name: changed(getattr(frame, name))}))


def _without(name: str, index: int = 0) -> Change:
    absent: dict[str, Any] = {name: None}
    return _frame(index, lambda frame: replace(frame, **absent))


def _last_layer(**changes: Any) -> Change:
    return _unit("y", updated_layers=lambda y: (*y.updated_layers[:-1], replace(y.updated_layers[-1], **changes)))


def _bytes_at(element: str, new: bytes) -> Change:
    """For what the writer refuses to write. The bytes go where the element starts."""

    def change(data: bytes) -> bytes:
        at = parse_stream(data).offsets[-1][element] // 8
        return resealed(data[:at] + new + data[at + len(new) :])

    return change


def _both(first: Change, second: Change) -> Change:
    return lambda data: second(first(data))


def _skipping_the_first(stream: Stream) -> Stream:
    return Stream(replace(stream.header, frame_count=len(stream.frames) - 1), stream.frames[1:])


def _nine_frames(stream: Stream) -> Stream:
    return Stream(replace(stream.header, frame_count=9), stream.frames[:1] * 9)


def _y_without_q(stream: Stream) -> Stream:
    return replace(stream, frames=(stream.frames[0], replace(stream.frames[1], y=stream.frames[0].y), stream.frames[2]))


def _longer_hash_unit(data: bytes) -> bytes:
    return resealed(data[:-11] + b"\5" + data[-10:-6] + b"\0" + data[-6:])


_FULL_OCTREE = b"\xff" * (1 + 8 + 64)
INVALID = {
    "empty": Fault("No bytes at all.", "magic", "4.1", "r03", lambda data: b""),
    "magic": Fault("The signature of a prior file.", "magic", "4.1", "r03", lambda data: resealed(b"TMNP" + data[4:])),
    "newer_version": Fault("Format version 2.", "format_version", "4.1", "r03", _bytes_at("format_version", b"\2")),
    "version_0": Fault("Format version 0.", "format_version", "4.1", "r03", _bytes_at("format_version", b"\0")),
    "cut_in_a_unit": Fault("The stream ends inside the octree.", "payload_size", "4.1", "r03", lambda data: data[:60]),
    "cut_between_units": Fault("The checksum unit is missing.", "unit_type", "3", "r03", lambda data: data[:-6]),
    "checksum": Fault(
        "One bit of the octree is flipped.",
        "checksum",
        "4.9",
        "r03",
        lambda data: data[:60] + bytes([data[60] ^ 1]) + data[61:],
    ),
    "trailing_byte": Fault("A byte follows the checksum.", "checksum", "4.1", "r03", lambda data: data + b"\0"),
    "long_unit": Fault("A unit is longer than its content.", "payload_size", "4.1", "r03", _longer_hash_unit),
    "long_number": Fault("A u(v) of nine bytes.", "leaf_count", "3", "r03", _bytes_at("leaf_count", b"\x80" * 8)),
    "missing_unit": Fault("N is 2, and there is no threshold unit.", "unit_type", "4.1", "r03", _without("threshold")),
    "profile": Fault("A reserved profile.", "profile_idc", "4.2", "r03", _bytes_at("profile_idc", b"\3")),
    "depth_22": Fault("A depth of 22.", "depth", "4.2", "r03", _bytes_at("depth", bytes([22 << 3 | 2]))),
    "unknown_prior": Fault("A prior that does not exist.", "prior_id", "4.2", "r03", _header(prior_id=0)),
    "leaf_above_depth": Fault("N exceeds the depth.", "leaf_size_log2", "4.2", "r03", _header(depth=1)),
    "no_field": Fault("The prior has no field for N = 4.", "leaf_size_log2", "4.2", "r03", _header(leaf_size_log2=4)),
    "nonempty_lossless": Fault(
        "A field's flag at N = 0.", "nonempty_leaves_flag", "4.2", "lossless", _header(nonempty_leaves_flag=1)
    ),
    "latents_lossless": Fault("Latents at N = 0.", "latents_flag", "4.2", "lossless", _header(latents_flag=1)),
    "no_frames": Fault("A frame_count of 0.", "frame_count", "4.2", "group", _bytes_at("frame_count", b"\0")),
    "voxel_size_zero": Fault("A voxel size of 0.", "voxel_size", "4.2", "scale", _bytes_at("voxel_size", bytes(8))),
    "q_count": Fault("Too few q floats.", "q_count", "4.3", "r04", _unit("q", q_count=1, q=(1.0,))),
    "q_missing": Fault(
        "The first predicted frame has latents, and no q to inherit.",
        "unit_type",
        "4.3",
        "group_latents",
        _without("q", 1),
    ),
    "q_needless": Fault("A q unit in a frame without y and z.", "q_count", "4.3", "y_saturated", _without("y")),
    "q_negative": Fault("A deviation of y below 0.", "q", "4.3", "y_saturated", _unit("q", q=(-0.125, 128.0))),
    "q_too_small": Fault("A factor below 2^-16.", "q", "4.3", "extreme_latents", _unit("q", q=(2**-17, 65536, 1.0))),
    "threshold_nan": Fault("The threshold is NaN.", "threshold", "4.4", "r03", _bytes_at("threshold", b"\x7f\xc0\0\0")),
    "lattice_spacing": Fault(
        "A lattice finer than its range.",
        "spacing_log2",
        "4.5",
        "extreme_motion",
        _bytes_at("spacing_log2", bytes([3 << 3])),
    ),
    "predicted_first": Fault(
        "The first frame is predicted.", "unit_type", "4.1", "group", _parsed(_skipping_the_first)
    ),
    "leaf_count_high": Fault(
        "The octree has fewer leaves than it declares.",
        "leaf_count",
        "4.6",
        "r03",
        _unit("octree", leaf_count=lambda unit: unit.leaf_count + 1),
    ),
    "leaf_count_low": Fault(
        "A level has more nodes than leaf_count.", "octree_data", "4.6", "r03", _unit("octree", leaf_count=5)
    ),
    "empty_level": Fault(
        "The root has no child.", "octree_data", "4.6", "y_saturated", _unit("octree", octree_data=b"")
    ),
    "sparse_levels": Fault(
        "A mode for a level that is not coded.",
        "sparse_levels",
        "4.6",
        "r03",
        _unit("octree", sparse_levels=lambda unit: unit.sparse_levels | 1 << 6),
    ),
    "range_data": Fault(
        "The range decoder's first Target is not below T.",
        "octree_data",
        "5.1",
        "r03",
        _unit("octree", octree_data=b"\xff" * 8),
    ),
    "no_such_layer": Fault(
        "An update of a layer that does not exist.",
        "updated_layer_index",
        "4.7",
        "y_every_stage",
        _last_layer(updated_layer_index=9),
    ),
    "no_such_stage": Fault(
        "An update of a stage that does not exist.",
        "updated_layer_index",
        "4.7",
        "y_every_stage",
        _last_layer(updated_tensor=99),
    ),
    "update_without_field": Fault(
        "An update of the field at N = 0.",
        "updated_layer_index",
        "4.7",
        "y_saturated",
        _last_layer(updated_field_flag=1),
    ),
    "layer_twice": Fault(
        "One layer is updated twice.",
        "updated_layer_index",
        "4.7",
        "y_every_stage",
        _unit("y", updated_layers=lambda y: (*y.updated_layers[:-1], y.updated_layers[1])),
    ),
    "hash": Fault(
        "Another frame's reconstruction hash.",
        "reconstruction_hash",
        "4.9",
        "r03",
        _unit("hash", reconstruction_hash=0),
    ),
    "hash_of_transform": Fault(
        "The voxels are right, but the origin has changed.",
        "reconstruction_hash",
        "4.9",
        "scale",
        _header(origin=(0.0, 0.0, 0.0)),
    ),
    "hash_of_last_frame": Fault(
        "Only the last frame's hash is wrong.",
        "reconstruction_hash",
        "4.9",
        "group",
        _unit("hash", 3, reconstruction_hash=0),
    ),
    "no_voxel": Fault(
        "The threshold keeps nothing.", "threshold", "8.6", "threshold_highest", _header(nonempty_leaves_flag=0)
    ),
    "level_depth": Fault(
        "21 bits at level 3, and no other fault.", "depth", "11", "largest_depth", _header(level_minus1=2)
    ),
    "level_frames": Fault(
        "Nine frames at level 1, and no other fault.", "frame_count", "11", "group_lossless", _parsed(_nine_frames)
    ),
    "level_nodes": Fault(
        "Fifty million leaves at level 1.", "leaf_count", "11", "r03", _unit("octree", leaf_count=50_000_000)
    ),
    "level_leaf_voxels": Fault(
        "4,000 leaves of 8^3 voxels at level 1.", "leaf_count", "11", "r01", _unit("octree", leaf_count=4000)
    ),
    "level_points": Fault(
        "Too many points for level 1, and no other fault.", "threshold", "11", "many_points", _header(level_minus1=0)
    ),
    "level_cubes": Fault(
        "512 cubes of 32^3 voxels at level 1.",
        "occupancy_bytes",
        "11",
        "paper",
        _both(_header(depth=8), _unit("octree", occupancy_bytes=_FULL_OCTREE)),
    ),
    "level_weights": Fault(
        "A cube generator too large for level 1.",
        "channels",
        "11",
        "paper",
        _generator(latent_channels=32, channels=(32,) * 4),
    ),
    "paper_stages": Fault(
        "The generator's stages do not add up to N.", "upsampling_count", "4.2", "paper", _generator(latent_size_log2=0)
    ),
    "paper_no_latents": Fault(
        "The paper profile without z.",
        "latents_flag",
        "10",
        "paper",
        _parsed(lambda s: Stream(replace(s.header, latents_flag=0), (replace(s.frames[0], z=None),))),
    ),
    "paper_no_q": Fault("The first frame does not begin a group.", "unit_type", "4.1", "paper", _without("q")),
    "paper_no_y": Fault("A q unit without a y unit.", "unit_type", "10", "paper", _without("y")),
    "paper_y_alone": Fault("A y unit without a q unit.", "unit_type", "10", "paper_groups", _parsed(_y_without_q)),
    "paper_q_count": Fault(
        "Five q floats.", "q_count", "4.3", "paper", _unit("q", q_count=5, q=lambda unit: (*unit.q, 1.0))
    ),
    "paper_empty_node": Fault(
        "A node without a child.", "occupancy_bytes", "10.1", "paper", _unit("octree", occupancy_bytes=b"\0")
    ),
    "paper_missing_byte": Fault(
        "A node without a byte.", "occupancy_bytes", "10.1", "paper", _unit("octree", occupancy_bytes=b"")
    ),
    "paper_extra_byte": Fault(
        "An occupancy byte is left over.",
        "occupancy_bytes",
        "10.1",
        "paper",
        _unit("octree", occupancy_bytes=lambda unit: unit.occupancy_bytes + b"\1"),
    ),
}
