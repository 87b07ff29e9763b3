"""Streams and groups (clause 4.1): how bytes become units, and units become frames and slices."""

import zlib
from collections.abc import Iterator
from typing import Any

from independent_decoder.conventions import require
from independent_decoder.descriptors import Reader, read_signature
from independent_decoder.payloads import read_checksum, read_group_header
from independent_decoder.syntax import Frame, Group, GroupHeader, Scaling
from independent_decoder.units import UNITS, checked_slice, read_unit
from independent_decoder.version1 import read_version1_stream


def read_stream(data: bytes) -> list[Group]:
    """The groups of a stream of either version, with their checksums checked."""
    if read_signature(Reader(data, "the stream", "4.1", "3"), b"TMNF", (1, 2)) == 1:
        return read_version1_stream(data)
    r = Reader(data, "the stream", "4.1", "3")
    groups = []
    while r.bytes_left():
        groups.append(_group(r))
    _check_numbering(groups)
    return groups


def _group(r: Reader) -> Group:
    """group( ) of clause 4.1."""
    start = r.bit // 8
    read_signature(r, b"TMNF", (2,))
    body = Reader(r.b("the group", r.uv("group_size")), "the group", "4.2", "3")
    crc = zlib.crc32(r.data[start : r.bit // 8])
    require(read_checksum(r) == crc, "4.9", "checksum is not the CRC-32 of the group")

    header = read_group_header(body)
    frames = list(_frames(header, _units(header, body)))
    require(1 <= len(frames) <= 1024, "4.1", f"a group has {len(frames)} frames, not 1 to 1024")
    return Group(header, frames)


def _units(header: GroupHeader, r: Reader) -> Iterator[tuple[str, Any]]:
    """The name and the structure of each unit that is not skipped. An earlier_scaling( ) gives the one it names."""
    scalings: list[Scaling] = []
    while r.bytes_left():
        unit_type, payload = read_unit(r)
        if unit_type not in UNITS:
            require(unit_type >= 128, "4.1", f"unit_type {unit_type} is unknown")
            continue
        structure = UNITS[unit_type].read(payload, header.profile_idc)
        if unit_type == 16:
            scalings.append(structure)
        if unit_type == 17:
            require(structure < len(scalings), "4.12", "scaling_index names no earlier scaling")
            structure = scalings[structure]
        yield UNITS[unit_type].name, structure


def _frames(header: GroupHeader, units: Iterator[tuple[str, Any]]) -> Iterator[Frame]:
    """The frames that the units form, by the paragraph "Order" of clause 4.1."""
    slices: list[dict[str, Any]] = []
    frame_units: dict[str, Any] = {}
    for name, structure in units:
        if name == "header":
            slices.append({})
        require(slices, "4.1", f"a frame begins with a {name} unit")
        if name == "attributes":
            slices[-1].setdefault(name, []).append(structure)
            continue
        owner = frame_units if name in ("hash", "las_header", "attribute_hash") else slices[-1]
        require(name not in owner, "4.1", f"the {name} unit comes twice")
        owner[name] = structure
        if name == "hash":
            checked = [checked_slice(header, slice_units) for slice_units in slices]
            yield Frame(checked, structure, frame_units.get("attribute_hash"))
            slices = []
            frame_units = {}
    require(not slices, "4.1", "a frame has no hash unit")


def _check_numbering(groups: list[Group]) -> None:
    """The requirements of numbered_flag (clause 4.2)."""
    first = groups[0].header
    count = 0
    for group in groups:
        header = group.header
        require(header.numbered_flag or len(groups) == 1, "4.2", "numbered_flag is 0 in a stream of several groups")
        require(header.first_frame == first.first_frame, "4.2", "first_frame differs between groups")
        require(header.frame_count == first.frame_count, "4.2", "frame_count differs between groups")
        require(header.group_start == count, "4.2", f"group_start is {header.group_start}, not {count}")
        count += len(group.frames)
    require(count == first.frame_count, "4.2", f"the stream has {count} frames, not {first.frame_count}")
