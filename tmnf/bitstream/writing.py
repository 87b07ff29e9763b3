"""Writing groups in format version 2. A stream is its groups, one after the other."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tmnf.bitstream import syntax
from tmnf.bitstream.elements import write
from tmnf.bitstream.stream import CodedFrame, CodedSlice, Group
from tmnf.bitstream.units import (
    ATTRIBUTE,
    EARLIER_SCALING,
    FRAME_UNITS,
    SCALING,
    SLICE_HEADER,
    SLICE_UNITS,
    Unit,
    unit_bytes,
)

SIGNATURE = write(syntax.Signature(magic=syntax.STREAM_MAGIC, format_version=syntax.STREAM_VERSION))
CHECKSUM_SIZE = 4
_USUAL_PARTS = ("header", "q", "threshold", "motion", "octree", "y", "z", "checks")


def _payloads(owner: CodedSlice | CodedFrame, units: Iterable[Unit]) -> Iterator[tuple[Unit, bytes]]:
    for unit in units:
        held = getattr(owner, unit.name)
        for payload in held if unit is ATTRIBUTE else filter(None, [held]):
            yield unit, write(payload)


def _units(frames: Iterable[CodedFrame]) -> Iterator[tuple[Unit, bytes]]:
    """Yield each unit with its header. A scaling that the group has already sent is named by its index."""
    scalings: dict[bytes, int] = {}
    for frame in frames:
        payloads = [each for coded in frame.slices for each in _payloads(coded, (SLICE_HEADER, *SLICE_UNITS))]
        for unit, payload in (*payloads, *_payloads(frame, FRAME_UNITS)):
            if unit is SCALING and payload in scalings:
                unit, payload = EARLIER_SCALING, write(syntax.EarlierScaling(scaling_index=scalings[payload]))
            elif unit is SCALING:
                scalings[payload] = len(scalings)
            yield unit, unit_bytes(unit.unit_type, payload)


def seal(content: bytes) -> bytes:
    """Return the group that has this header and these units: they get a signature, a size and a checksum."""
    data = SIGNATURE + write(syntax.GroupSize(group_size=len(content))) + content
    return data + write(syntax.Checksum(checksum=zlib.crc32(data)))


def write_group(group: Group) -> bytes:
    return seal(write(group.header) + b"".join(data for _, data in _units(group.frames)))


def write_stream(groups: Iterable[Group]) -> bytes:
    return b"".join(map(write_group, groups))


def slice_size(coded: CodedSlice) -> int:
    """Return the bytes of the geometry of a slice that sends all its units itself."""
    payloads = _payloads(replace(coded, attributes=()), (SLICE_HEADER, *SLICE_UNITS))
    return sum(len(unit_bytes(unit.unit_type, payload)) for unit, payload in payloads)


def part_sizes(group: Group) -> dict[str, int]:
    """Return the bytes of each part, framing included. They sum to the size of the group."""
    sizes = dict.fromkeys(_USUAL_PARTS, 0) | {"checks": CHECKSUM_SIZE}
    for unit, data in _units(group.frames):
        sizes[unit.part] = sizes.get(unit.part, 0) + len(data)
    sizes["header"] += len(write_group(group)) - sum(sizes.values())
    return sizes


def attribute_sizes(group: Group) -> Counter[str]:
    """Return the bytes of each attribute's units, by its name."""
    sizes = Counter[str]()
    for unit in (unit for frame in group.frames for coded in frame.slices for unit in coded.attributes):
        name = "colour" if unit.attribute_name is None else unit.attribute_name.decode(errors="replace")
        sizes[name] += len(unit_bytes(ATTRIBUTE.unit_type, write(unit)))
    return sizes
