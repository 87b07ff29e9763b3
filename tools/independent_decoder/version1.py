"""Format version 1 (clause 12), read into the groups, frames and slices of version 2."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

from independent_decoder.conventions import require
from independent_decoder.descriptors import Reader, read_signature
from independent_decoder.payloads import ORIGIN_RANGE, SIZE_RANGE, read_checksum, read_generator, read_offset
from independent_decoder.syntax import MAIN, PAPER, Frame, Group, GroupHeader, Scaling, SliceHeader
from independent_decoder.units import UNITS, checked_slice, read_payload, read_unit


@dataclass(frozen=True)
class Version1Header:
    """version1_header( ), sorted into the structures that hold its elements in version 2."""

    group_header: GroupHeader
    slice_header: SliceHeader
    scaling: Scaling | None
    latents_flag: int


def read_version1_stream(data: bytes) -> list[Group]:
    """The groups of a version1_stream( ), with its checksum checked."""
    r = Reader(data, "the stream", "12", "3")
    read_signature(r, b"TMNF", (1,))
    header = read_payload(_payload(r, 1), "header", "12", _version1_header)
    frames = [_frame(r, header) for _ in range(header.group_header.frame_count)]
    checksum = read_payload(_payload(r, 8), "checksum", "12", read_checksum)
    require(not r.bytes_left(), "12", "a byte follows the last unit")
    require(checksum == zlib.crc32(data[:-4]), "4.9", "checksum is not the CRC-32 of the stream")

    groups = []
    for number, frame in enumerate(frames):
        (slice_,) = frame.slices
        begins_group = slice_.motion is None if header.group_header.profile_idc == MAIN else slice_.q is not None
        if begins_group:
            groups.append(Group(replace(header.group_header, group_start=number), []))
        require(groups, "12", "the first frame does not begin a group")
        groups[-1].frames.append(frame)
    return groups


def _payload(r: Reader, t: int) -> bytes:
    """The payload of unit( t, s )."""
    unit_type, payload = read_unit(r)
    require(unit_type == t, "12", f"unit_type is {unit_type}, not {t}")
    return payload


def _frame(r: Reader, header: Version1Header) -> Frame:
    """One turn of the loop in version1_stream( )."""
    profile_idc = header.group_header.profile_idc
    units: dict[str, Any] = {"header": header.slice_header, "scaling": header.scaling}

    def unit(t: int) -> None:
        units[UNITS[t].name] = UNITS[t].read(_payload(r, t), profile_idc)

    if r.next_byte() == 2:
        unit(2)
    if header.slice_header.leaf_size_log2:
        unit(3)
    if profile_idc == MAIN and r.next_byte() == 9:
        unit(9)
    unit(4)
    if profile_idc == MAIN:
        units["octree"] = replace(units["octree"], format_version=1)
    if r.next_byte() == 5:
        unit(5)
    if header.latents_flag:
        unit(6)
    unit(7)
    reconstruction_hash = units.pop("hash")
    return Frame([checked_slice(header.group_header, units)], reconstruction_hash)


def _version1_header(r: Reader) -> Version1Header:
    profile_idc = r.u("profile_idc", 8, (1, 2))
    prior_id = r.u("prior_id", 32) if profile_idc == MAIN else None
    generator = read_generator(r) if profile_idc == PAPER else None
    depth = r.u("depth", 5, (1, 21))
    n = r.u("leaf_size_log2", 3, (0, 6))
    offset_flag = r.u("offset_flag", 1)
    scale_flag = r.u("scale_flag", 1)
    latents_flag = r.u("latents_flag", 1)
    nonempty_leaves_flag = r.u("nonempty_leaves_flag", 1)
    numbered_flag = r.u("numbered_flag", 1)
    stretch_flag = r.u("stretch_flag", 1)
    level_minus1 = r.u("level_minus1", 2)
    stretch = r.uv("stretch", (1, 4032)) if stretch_flag else 0
    first_frame = r.uv("first_frame", (0, 2147483647)) if numbered_flag else 0
    frame_count = r.uv("frame_count", (1, 1024)) if numbered_flag else 1
    offset = read_offset(r, offset_flag)
    scaling = None
    if scale_flag:
        origin = [r.f("origin", 64, ORIGIN_RANGE) for _ in range(3)]
        scaling = Scaling(0, 0, 0, origin, [r.f("voxel_size", 64, SIZE_RANGE)] * 3, [0, 0, 0])

    require(n <= 3 or profile_idc != MAIN, "4.2", "leaf_size_log2 exceeds 3 in the main profile of version 1")
    require(n or not latents_flag, "12", "latents_flag is 1 with N = 0")
    require(profile_idc == MAIN or latents_flag, "12", "latents_flag is 0 in the paper profile")
    return Version1Header(
        GroupHeader(profile_idc, level_minus1 + 1, numbered_flag, prior_id, generator, first_frame, frame_count, 0),
        SliceHeader(depth, n, nonempty_leaves_flag, stretch, offset),
        scaling,
        latents_flag,
    )
