"""Parsing the header and the units of one group of format version 2 (specification, clause 4)."""

from collections.abc import Iterator
from typing import Any

from tmnf.bitstream import syntax
from tmnf.bitstream.attribute_syntax import MAX_ATTRIBUTES
from tmnf.bitstream.elements import Reader, Trace
from tmnf.bitstream.levels import Demand, hold_to_level, refuse_higher_level
from tmnf.bitstream.stream import CodedFrame, CodedSlice, Group
from tmnf.bitstream.units import (
    ATTRIBUTE,
    EARLIER_SCALING,
    FIRST_SKIPPABLE,
    FRAME_UNITS,
    HASH,
    SCALING,
    SLICE_HEADER,
    UNITS,
    Unit,
    read_payload,
    skip_payload,
)
from tmnf.errors import Violation, located

_Parsed = tuple[Unit, Any, dict[str, int]]
"""A parsed unit is its kind, its payload and the offsets of its elements."""


def parse_group(reader: Reader, trace: Trace | None, max_level: int) -> Group:
    """Parse the group whose header is next. The reader's data end where the group's checksum begins."""
    header = reader.structure(syntax.GroupHeader)
    offsets = reader.offsets
    frames: list[CodedFrame] = []
    with located(offsets):
        refuse_higher_level(header.level, max_level)
        hold_to_level(header.level, "frame_count", Demand(frames=header.frame_count or 1))
        room = min((header.frame_count or 1) - (header.group_start or 0), syntax.MAX_GROUP_FRAMES)
        units: list[_Parsed] = []
        for parsed in _known_units(reader, header, trace):
            units.append(parsed)
            if len(frames) >= room:
                raise Violation(
                    "unit_type", "4.1", "a unit follows the last frame that the group may have", parsed[2]["unit_type"]
                )
            if parsed[0] is HASH:
                frames.append(_frame(units, header))
                units = []
        if units or not frames:
            raise Violation("group_size", "4.1", "the group ends before a frame's reconstruction hash")
    return Group(header, tuple(frames), offsets)


def _known_units(reader: Reader, header: syntax.GroupHeader, trace: Trace | None) -> Iterator[_Parsed]:
    """Yield the units that this decoder knows. One that names an earlier scaling has that scaling as its payload."""
    scalings = []
    while reader.position < 8 * len(reader.data):
        reader.offsets = {}
        framing = reader.structure(syntax.UnitHeader)
        unit = UNITS.get(framing.unit_type)
        if unit is None and framing.unit_type < FIRST_SKIPPABLE:
            cause = f"the stream needs coding tool {framing.unit_type}, which this TMNF lacks; a newer TMNF is needed"
            raise Violation("unit_type", "4.1", cause, reader.offsets["unit_type"])
        if unit is None:
            skip_payload(reader, framing.payload_size)
            continue
        kind = unit.payloads[0 if header.profile_idc == syntax.MAIN_PROFILE else -1]
        payload = read_payload(reader, framing.payload_size, kind, trace)
        if unit is SCALING:
            scalings.append((payload, reader.offsets))
        elif unit is EARLIER_SCALING:
            if payload.scaling_index >= len(scalings):
                cause = f"the group has sent {len(scalings)} scalings"
                raise Violation("scaling_index", "4.12", cause, reader.offsets["scaling_index"])
            payload, offsets = scalings[payload.scaling_index]
            reader.offsets = offsets | reader.offsets
        yield unit, payload, reader.offsets


def _frame(units: list[_Parsed], header: syntax.GroupHeader) -> CodedFrame:
    """Give each unit to its slice or to the frame."""
    frame: dict[str, Any] = {"offsets": {}}
    slices: list[dict[str, Any]] = []
    for unit, payload, offsets in units:
        with located(offsets):
            if unit is SLICE_HEADER:
                slices.append({"offsets": {}})
                hold_to_level(header.level, "unit_type", Demand(slices=len(slices)))
            if not slices:
                raise Violation("unit_type", "4.1", f"a frame begins with a slice header, not with {unit.name}")
            owner = frame if unit in FRAME_UNITS else slices[-1]
            if unit is ATTRIBUTE:
                payload = (*owner.get(unit.name, ()), payload)
                owner["attribute_offsets"] = (*owner.get("attribute_offsets", ()), offsets)
                if len(payload) > MAX_ATTRIBUTES:
                    raise Violation("unit_type", "13.1", f"the slice has more than {MAX_ATTRIBUTES} attributes")
            elif unit.name in owner:
                raise Violation("unit_type", "4.1", f"the {unit.name} unit comes twice")
        owner[unit.name] = payload
        owner["offsets"] = offsets | owner["offsets"]
    if any(ATTRIBUTE.name in fields for fields in slices) != ("attribute_hash" in frame):
        cause = "the frame has attributes and no attribute hash, or the reverse"
        raise Violation("unit_type", "13.4", cause, frame["offsets"]["unit_type"])
    return CodedFrame(slices=tuple(_slice(fields, header) for fields in slices), **frame)


def _slice(fields: dict[str, Any], group: syntax.GroupHeader) -> CodedSlice:
    has_field = fields["header"].leaf_size_log2 > 0
    is_paper = group.profile_idc == syntax.PAPER_PROFILE
    is_sweep = "sweep" in fields
    required = {"octree": not is_sweep, "threshold": has_field, "z": has_field and is_paper}
    allowed = {
        "threshold": has_field,
        "z": has_field,
        "sweep": not (is_paper or has_field),
        **dict.fromkeys(("octree", "q", "y"), not is_sweep),
        "motion": not (is_paper or is_sweep),
        "reference": "motion" in fields,
        "centroids": bool(fields["header"].stretch),
        "remainders": "scaling" in fields,
    }
    with located(fields["offsets"]):
        check_slice_header(fields["header"], group.level)
        for name in (name for name in required if required[name] and name not in fields):
            raise Violation("unit_type", "4.1", f"the slice lacks its {name} unit")
        for name in (name for name in allowed if name in fields and not allowed[name]):
            raise Violation("unit_type", "4.1", f"this kind of slice has no {name} unit")
    return CodedSlice(**fields)


def check_slice_header(header: syntax.SliceHeader, level: int) -> None:
    hold_to_level(level, "depth", Demand(depth=header.depth))
    if header.leaf_size_log2 > header.depth:
        raise Violation("leaf_size_log2", "4.2", f"{header.leaf_size_log2} is more than the depth, {header.depth}")
    if header.nonempty_leaves_flag and not header.leaf_size_log2:
        raise Violation("nonempty_leaves_flag", "4.2", "it is 1 in a slice without a field")
