"""The invalid streams of format version 2. Each has one fault, and right checksums unless they are the fault.

The requirements that both versions share, such as those on the octree and on y, have their streams in version 1.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from suite import changes, coordinates, frames, groups, paper, parts
from suite.changes import Change, added, bytes_at, elements, group_header, groups_in_order, slice_units, units
from suite.raw import RawUnit, resealed
from suite.recipes import Recipe
from suite.states import MainState, stream_of
from tmnf.bitstream import syntax
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.units import SLICE_HEADER

_ONE_VOXEL = parts.slice_of(parts.block(1, 1, 1))
_STILL = syntax.Motion(lattice_count=0, lattices=(), vector_limit=1, motion_data=b"")
_NO_LATENTS = syntax.Latents(latent_quality=0, latent_limit=1, latent_data=b"")
_NO_REMAINDERS = syntax.Remainders(remainder_mode=(0, 0, 0), remainder_data=b"")
_FIRST_SCALING = RawUnit.of(syntax.EarlierScaling(scaling_index=0))
_LEVEL_1 = group_header(level_minus1=0)


class Fault(NamedTuple):
    purpose: str
    element: str
    clause: str
    base: Recipe
    """This gives the stream that the change is made to."""
    change: Change = bytes

    def stream(self) -> bytes:
        return self.change(self.base())


def _scaled() -> bytes:
    return parts.one_frame(_ONE_VOXEL.with_units(scaling=parts.scaling(1.0, binary32=True)))


def _field() -> bytes:
    return parts.one_frame(parts.slice_of(parts.sphere(7), 2))


def _no_point() -> bytes:
    return parts.one_frame(_ONE_VOXEL.with_units(removal=parts.removal([0])))


def _many_duplicates(*extra: int) -> Recipe:
    return lambda: parts.one_frame(*(_ONE_VOXEL.with_units(duplicates=parts.duplicates([count])) for count in extra))


def _hidden_voxels() -> bytes:
    """Two slices have 2^17 coded voxels each, of which their crops keep one."""
    corner = syntax.Crop(crop_low=(0, 0, 0), crop_high=(0, 0, 0))
    solid = parts.slice_of(parts.block(8, 8, 4) << 3, 3, crop=corner).with_fitted(threshold=-256.0)
    return parts.one_frame(solid, solid)


def _nine_groups() -> bytes:
    return stream_of(*[MainState(parts.SURFACES, [[_ONE_VOXEL]])] * 9, first_frame=0)


def _long_group() -> bytes:
    return stream_of(paper.paper_group([[_ONE_VOXEL]] * syntax.MAX_GROUP_FRAMES), first_frame=0)


def _with_the_networks_again(index: int, frame: int) -> Change:
    def change(data: bytes) -> bytes:
        carrier = parse_stream(data).frames[0].slices[1]
        return slice_units(index, frame, q=carrier.q, y=carrier.y)(data)

    return change


def _moved_remainder(ordinals: int) -> Change:
    unit = syntax.Remainders(remainder_mode=(2, 0, 0), remainder_data=parts.integer_lists([2 * ordinals]))
    return slice_units(remainders=unit)


_one = frames.one_point
_three = groups.three_groups
_FRAMING = {
    "newer_version": Fault("Format version 3.", "format_version", "4.1", _one, bytes_at("format_version", b"\3")),
    "later_version_1": Fault(
        "The second group claims version 1.",
        "format_version",
        "4.1",
        _three,
        changes.group_bytes(lambda group: resealed(b"TMNF\1" + group.sealed()[5:]), 1),
    ),
    "later_magic": Fault(
        "The second group has the signature of a prior file.",
        "magic",
        "4.1",
        _three,
        changes.group_bytes(lambda group: resealed(b"TMNP" + group.sealed()[4:]), 1),
    ),
    "leading_byte": Fault("A byte stands before the first group.", "magic", "4.1", _one, lambda data: b"\0" + data),
    "trailing_byte": Fault("A byte follows the last group.", "magic", "4.1", _one, lambda data: data + b"\0"),
    "cut_in_a_group": Fault(
        "The stream ends inside the last checksum.", "group_size", "4.1", _three, lambda data: data[:-1]
    ),
    "checksum": Fault(
        "One bit of the second group's checksum is flipped.",
        "checksum",
        "4.9",
        _three,
        changes.group_bytes(lambda group: group.sealed()[:-1] + bytes([group.sealed()[-1] ^ 1]), 1),
    ),
    "long_number": Fault(
        "A group_size of nine bytes.",
        "group_size",
        "3",
        _one,
        lambda data: resealed(data[:5] + bytes([data[5] | 128, *[128] * 7, 0]) + data[6:]),
    ),
    "header_beyond_group": Fault(
        "The group ends inside its header.", "prior_id", "3", _one, changes.content(lambda old: old[:3])
    ),
    "unit_beyond_group": Fault(
        "A skippable unit reaches into the checksum.",
        "payload_size",
        "4.1",
        _one,
        changes.content(lambda old: old + bytes([224, 1])),
    ),
    "short_unit": Fault("An element reaches beyond its unit.", "pitch", "3", _one, added(RawUnit(15, b"\1\1"))),
    "long_unit": Fault(
        "A unit is longer than its content.",
        "payload_size",
        "4.1",
        _one,
        units(lambda old: [RawUnit(SLICE_HEADER.unit_type, old[0].payload + b"\0"), *old[1:]]),
    ),
    "required_tool": Fault(
        "An unknown unit that may not be skipped.", "unit_type", "4.1", _one, added(RawUnit(127, b""))
    ),
}
_ORDER = {
    "no_frame": Fault("A group without a unit.", "group_size", "4.1", _one, units(lambda _: [])),
    "no_hash": Fault("The frame lacks its hash unit.", "group_size", "4.1", _one, units(lambda old: old[:-1])),
    "hash_twice": Fault(
        "A hash unit comes twice.", "unit_type", "4.1", _three, units(lambda old: [*old[:3], *old[2:]])
    ),
    "header_second": Fault(
        "The octree comes before the slice's header.",
        "unit_type",
        "4.1",
        _one,
        units(lambda old: [old[1], old[0], old[2]]),
    ),
    "unit_twice": Fault("The octree comes twice.", "unit_type", "4.1", _one, units(lambda old: [*old[:2], *old[1:]])),
    "both_scalings": Fault(
        "A slice has both kinds of scaling unit.", "unit_type", "4.1", _scaled, added(_FIRST_SCALING)
    ),
    "1025_frames": Fault(
        "A group of 1,025 frames.",
        "unit_type",
        "4.1",
        _long_group,
        changes.in_turn(group_header(frame_count=1025), units(lambda old: [*old, *old[:3]])),
    ),
    "no_octree": Fault("A slice without an octree.", "unit_type", "4.1", _one, slice_units(octree=None)),
    "no_threshold": Fault(
        "N is 2, and there is no threshold.", "unit_type", "4.1", _field, slice_units(threshold=None)
    ),
    "needless_threshold": Fault(
        "A threshold at N = 0.", "unit_type", "4.1", _one, slice_units(threshold=syntax.Threshold(threshold=0))
    ),
    "needless_latents": Fault("Latents at N = 0.", "unit_type", "4.1", _one, slice_units(z=_NO_LATENTS)),
    "reference_without_motion": Fault(
        "An intra slice names a reference slice.",
        "unit_type",
        "4.1",
        groups.intra_inside_group,
        slice_units(frame=3, reference=syntax.ReferenceSlice(reference_index=0)),
    ),
    "remainders_without_scaling": Fault(
        "Remainders of integers.",
        "unit_type",
        "4.1",
        lambda: parts.one_frame(_ONE_VOXEL.with_units(pitch=syntax.Pitch(pitch=(1, 1, 1)))),
        slice_units(remainders=_NO_REMAINDERS),
    ),
}
_HEADERS = {
    "profile": Fault("A reserved profile.", "profile_idc", "4.2", _one, bytes_at("profile_idc", b"\x30")),
    "level_5": Fault("A reserved level.", "level_minus1", "4.2", _one, bytes_at("level_minus1", b"\x18")),
    "unknown_prior": Fault(
        "The last group names a prior that does not exist.", "prior_id", "4.2", _three, group_header(2, prior_id=0)
    ),
    "first_frame": Fault(
        "The last group has another first_frame, and a group_start that makes up for it.",
        "numbered_flag",
        "4.2",
        _three,
        group_header(2, first_frame=11, group_start=3),
    ),
    "frame_count": Fault(
        "The second group has another frame_count.", "numbered_flag", "4.2", _three, group_header(1, frame_count=7)
    ),
    "first_group_missing": Fault("The first group is missing.", "group_start", "4.2", _three, groups_in_order(1, 2)),
    "middle_group_missing": Fault("The second group is missing.", "group_start", "4.2", _three, groups_in_order(0, 2)),
    "last_group_missing": Fault("The last group is missing.", "frame_count", "4.2", _three, groups_in_order(0, 1)),
    "group_twice": Fault("The second group comes twice.", "numbered_flag", "4.2", _three, groups_in_order(0, 1, 1, 2)),
    "groups_swapped": Fault("The last two groups are swapped.", "group_start", "4.2", _three, groups_in_order(0, 2, 1)),
    "frame_too_many": Fault(
        "The group has more frames than frame_count.",
        "unit_type",
        "4.1",
        groups.reference_slices,
        group_header(frame_count=1),
    ),
    "unnumbered_frames": Fault(
        "Two frames without numbers.", "unit_type", "4.1", _one, units(lambda old: [*old, *old])
    ),
    "unnumbered_groups": Fault("Two groups without numbers.", "numbered_flag", "4.2", _one, groups_in_order(0, 0)),
    "reserved_slice_bits": Fault(
        "A reserved bit of the slice header is 1.",
        "reserved_slice_bits",
        "4.2",
        _one,
        bytes_at("reserved_slice_bits", b"\1"),
    ),
    "leaf_above_depth": Fault("N exceeds the depth.", "leaf_size_log2", "4.2", _field, elements("header", depth=1)),
    "no_field": Fault(
        "N is 6 in the main profile.", "leaf_size_log2", "4.2", _field, elements("header", depth=6, leaf_size_log2=6)
    ),
    "nonempty_lossless": Fault(
        "A field's flag at N = 0.", "nonempty_leaves_flag", "4.2", _one, elements("header", nonempty_leaves_flag=1)
    ),
}
_PREDICTION = {
    "predicted_first": Fault(
        "The second group begins with a predicted slice.",
        "lattice_count",
        "4.5",
        _three,
        slice_units(group=1, motion=_STILL),
    ),
    "reference_index": Fault(
        "The previous frame has no such slice.",
        "reference_index",
        "4.5",
        groups.reference_slices,
        elements("reference", frame=1, reference_index=2),
    ),
    "reference_outside": Fault(
        "No voxel of the reference slice lies in the slice's cube.",
        "lattice_count",
        "8.8",
        groups.reference_slices,
        elements("reference", frame=1, reference_index=0),
    ),
    "q_of_an_intra_slice": Fault(
        "Latents without q, and only the intra reference slice has one.",
        "unit_type",
        "4.3",
        groups.intra_inside_group,
        slice_units(frame=2, z=_NO_LATENTS),
    ),
    "q_of_another_leaf_size": Fault(
        "Latents without q, and the reference slice has another N.",
        "unit_type",
        "4.3",
        groups.inheritance,
        slice_units(1, frame=3, z=_NO_LATENTS),
    ),
    "no_factors": Fault(
        "Latents in a slice that inherits y, but no factors.",
        "unit_type",
        "4.3",
        groups.intra_inside_group,
        slice_units(frame=2, motion=_STILL, reference=None, z=_NO_LATENTS),
    ),
}
_OUTPUT = {
    "crop_empty": Fault(
        "The crop of one slice keeps no voxel.",
        "crop_low",
        "8.10",
        frames.removed_slice,
        slice_units(crop=syntax.Crop(crop_low=(2, 0, 0), crop_high=(9, 9, 9)), removal=None),
    ),
    "inset_range": Fault(
        "An inset of 65,536.", "low_inset", "4.10", frames.one_point, added(RawUnit(11, b"\x80\x80\4" + bytes(5)))
    ),
    "bounds_negative": Fault(
        "An inset moves voxels below 0.",
        "high_inset",
        "8.10",
        frames.bounds_flat,
        elements("bounds", 1, high_inset=(0, 0, 6)),
    ),
    "removal_count": Fault(
        "Far more voxels are removed than there are.",
        "removal_count",
        "8.10",
        frames.removed_slice,
        elements("removal", removal_count=2**55),
    ),
    "removal_place": Fault(
        "The voxel after the last is removed.", "removal_data", "8.10", _one, slice_units(removal=parts.removal([1]))
    ),
    "removal_overflow": Fault(
        "The gaps add up to 2^64, which wraps around to a voxel.",
        "removal_data",
        "8.10",
        frames.removed_slice,
        slice_units(removal=parts.removal([0, 2**63, 2**63, 0])),
    ),
    "range_data": Fault(
        "An integer list's first Target is not below T.",
        "duplicate_data",
        "5.1",
        _one,
        slice_units(duplicates=syntax.Duplicates(duplicate_data=b"\xff" * 8)),
    ),
    "low_bit_count": Fault(
        "35 low bits.", "low_bit_count", "4.11", coordinates.more_bits, bytes_at("low_bit_count", b"\x23")
    ),
    "low_bit_value": Fault(
        "A value has more bits than low_bit_count.",
        "low_bit_data",
        "8.11",
        _one,
        slice_units(low_bits=parts.low_bits(3, np.array([[0, 8, 0]]))),
    ),
    "pitch_zero": Fault("A pitch of 0.", "pitch", "4.11", _one, added(RawUnit(15, b"\0\1\1"))),
    "pitch_too_far": Fault(
        "A pitch gives a coordinate of 2^53 + 1.",
        "pitch",
        "8.11",
        coordinates.pitch,
        elements("pitch", 1, pitch=(2**53 + 6, 1, 1)),
    ),
    "stagger_too_far": Fault(
        "The bound on x counts the stagger, though no z is odd.",
        "stagger",
        "8.11",
        lambda: parts.one_frame(parts.slice_of(parts.block(2, 1, 1), stagger=syntax.Stagger(stagger=(0, 0)))),
        elements("stagger", stagger=(2**53, 0)),
    ),
    "low_bits_too_far": Fault(
        "Low bits give a coordinate of 2^54.",
        "low_bit_count",
        "8.11",
        lambda: parts.one_frame(parts.slice_of(parts.block(1, 1, 1) + 2**20)),
        slice_units(low_bits=parts.low_bits(34, parts.block(1, 1, 1))),
    ),
    "reserved_scaling_bits": Fault(
        "A reserved bit of the scaling is 1.",
        "reserved_scaling_bits",
        "4.12",
        _scaled,
        bytes_at("reserved_scaling_bits", b"\x11"),
    ),
    "decimals": Fault("23 decimals.", "decimals", "4.12", coordinates.scalings, bytes_at("decimals[0]", b"\x17")),
    "scaling_index": Fault(
        "Only an earlier group has sent the scaling that is named.",
        "scaling_index",
        "4.12",
        groups.earlier_scalings,
        units(lambda old: [*old[:2], _FIRST_SCALING, *old[3:]], 1),
    ),
    "binary32_overflow": Fault(
        "An earlier scaling takes a coordinate beyond binary32.",
        "binary32_flag",
        "8.12",
        coordinates.binary32_limits,
        changes.slices(lambda old: (*old, replace(old[0], header=replace(old[0].header, offset=(0, 0, 1))))),
    ),
    "remainder_mode": Fault(
        "A remainder_mode of 3.",
        "remainder_mode",
        "4.12",
        coordinates.remainders_at_zero,
        bytes_at("remainder_mode[0]", b"\3"),
    ),
    "remainder_infinite": Fault(
        "A remainder leads to infinity.", "remainder_data", "8.12", _scaled, _moved_remainder(0x7F800000)
    ),
    "no_point": Fault("The frame's only voxel is removed.", "reconstruction_hash", "8.13", _no_point),
    "hash_of_order": Fault(
        "The points are right, but the slices are in another order.",
        "reconstruction_hash",
        "4.9",
        frames.eight_slices,
        changes.slices(lambda old: old[::-1]),
    ),
    "hash_of_points": Fault(
        "The voxels are right, but their pitch has changed.",
        "reconstruction_hash",
        "4.9",
        coordinates.pitch,
        elements("pitch", pitch=(3, 2, 1000)),
    ),
}
_PAPER = {
    "paper_no_latents": Fault(
        "A field of the paper profile without z.", "unit_type", "4.1", paper.paper_slices, slice_units(2, z=None)
    ),
    "paper_motion": Fault(
        "Motion in the paper profile.", "unit_type", "4.1", paper.paper_slices, slice_units(frame=1, motion=_STILL)
    ),
    "paper_stages": Fault(
        "A later slice's N does not fit the generator.",
        "upsampling_count",
        "4.2",
        paper.paper_slices,
        elements("header", frame=1, depth=4, leaf_size_log2=4),
    ),
    "paper_no_q": Fault(
        "The first slice with a field has no q.", "unit_type", "10", paper.paper_slices, slice_units(1, q=None)
    ),
    "paper_no_y": Fault(
        "The first slice with a field has no y.", "unit_type", "10", paper.paper_slices, slice_units(1, y=None)
    ),
    "paper_y_again": Fault(
        "A later frame has q and y too.", "unit_type", "10", paper.paper_slices, _with_the_networks_again(0, 1)
    ),
    "paper_y_without_field": Fault(
        "A slice with N = 0 has q and y.", "unit_type", "10", paper.paper_slices, _with_the_networks_again(0, 0)
    ),
}
_LEVELS = {
    "level_depth": Fault(
        "The last group has 18 bits at level 2, and no other fault.",
        "depth",
        "11",
        groups.mixed_groups,
        group_header(2, level_minus1=1),
    ),
    "level_frames": Fault(
        "One of nine groups of one frame has level 1, and no other fault.", "frame_count", "11", _nine_groups, _LEVEL_1
    ),
    "level_slices": Fault(
        "Nine slices at level 1, and no other fault.", "unit_type", "11", frames.nine_slices, _LEVEL_1
    ),
    "level_duplicates": Fault(
        "A voxel stands for 2^64 points.",
        "duplicate_data",
        "11",
        _one,
        slice_units(duplicates=parts.duplicates([2**64 - 1])),
    ),
    "level_points": Fault(
        "Two slices together have one point too many for level 1.",
        "reconstruction_hash",
        "11",
        _many_duplicates(2**16, 2**16 - 1),
        _LEVEL_1,
    ),
    "level_coded_voxels": Fault(
        "Two points, from more coded voxels than level 1 allows.", "reconstruction_hash", "11", _hidden_voxels, _LEVEL_1
    ),
}
INVALID = _FRAMING | _ORDER | _HEADERS | _PREDICTION | _OUTPUT | _PAPER | _LEVELS
