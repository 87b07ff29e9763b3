"""Parsing a stream of format version 1 into the structures of version 2 (specification, clause 12).

It has one header for all its frames, each of which is one slice, and one checksum for all its bytes.
"""

import itertools
import zlib
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from tmnf.bitstream import syntax
from tmnf.bitstream.elements import Reader, Trace, element
from tmnf.bitstream.levels import Demand, hold_to_level, refuse_higher_level
from tmnf.bitstream.stream import CodedFrame, CodedSlice, Group
from tmnf.bitstream.units import HASH, SLICE_UNITS, Unit, read_payload
from tmnf.bitstream.version2 import check_slice_header
from tmnf.bitstream.writing import CHECKSUM_SIZE
from tmnf.errors import Violation, located
from tmnf.geometry.morton import MAX_DEPTH
from tmnf.geometry.transform import MAX_OFFSET


@dataclass(frozen=True, kw_only=True)
class Version1Header:
    clause: ClassVar = "12"
    profile_idc: int = element("u(8)", syntax.MAIN_PROFILE, syntax.PAPER_PROFILE)
    prior_id: int | None = element("u(32)", when=syntax.IS_MAIN)
    generator: syntax.Generator | None = element(syntax.Generator, when=syntax.IS_PAPER)
    depth: int = element("u(5)", 1, MAX_DEPTH)
    leaf_size_log2: int = element("u(3)", 0, 6)
    offset_flag: int = element("u(1)")
    scale_flag: int = element("u(1)")
    latents_flag: int = element("u(1)")
    nonempty_leaves_flag: int = element("u(1)")
    numbered_flag: int = element("u(1)")
    stretch_flag: int = element("u(1)")
    level_minus1: int = element("u(2)")
    stretch: int | None = element("u(v)", 1, syntax.MAX_STRETCH, when="stretch_flag")
    first_frame: int | None = element("u(v)", 0, syntax.MAX_FRAME_NUMBER, when="numbered_flag")
    frame_count: int | None = element("u(v)", 1, syntax.MAX_GROUP_FRAMES, when="numbered_flag")
    offset: tuple[int, ...] | None = element("s(v)", -MAX_OFFSET, MAX_OFFSET, when="offset_flag", count=(3,))
    origin: tuple[float, ...] | None = element("f(64)", -1e300, 1e300, when="scale_flag", count=(3,))
    voxel_size: float | None = element("f(64)", 1e-280, 1e280, when="scale_flag")

    def as_structure(self, kind: type, **others: Any) -> Any:
        """Return the structure of version 2 whose elements have the values of those with the same names here."""
        return kind(**{name: value for name, value in vars(self).items() if name in kind.__annotations__}, **others)


class Version1Octree(syntax.Octree):
    """Its syntax is that of version 2, and its sparse mode is another."""

    clause: ClassVar = syntax.Octree.clause
    format_version: ClassVar = 1


_HEADER = Unit(1, "header", "header", (Version1Header,))
_CHECKSUM = Unit(8, "checksum", "checks", (syntax.Checksum,))
_BY_NAME = {unit.name: unit for unit in SLICE_UNITS}
_BY_NAME["octree"] = _BY_NAME["octree"]._replace(payloads=(Version1Octree, syntax.RawOctree))


def parse_version1(reader: Reader, trace: Trace | None, max_level: int) -> tuple[Group, ...]:
    """Parse all that follows the signature, and check the checksum."""
    data = reader.data
    intact = zlib.crc32(data[:-CHECKSUM_SIZE]) == int.from_bytes(data[-CHECKSUM_SIZE:])
    try:
        header = _expect(reader, _HEADER, trace)
        offsets = reader.offsets
        with located(offsets):
            _check_header(header, max_level)
        frames = [_frame(reader, header, offsets, trace) for _ in range(header.frame_count or 1)]
        reader.offsets = {}
        _expect(reader, _CHECKSUM, trace)
        if extra := len(data) - reader.position // 8:
            raise Violation("checksum", "12", f"{extra} bytes follow it", reader.offsets["checksum"])
    except Violation as violation:
        violation.cause += "; the stream is damaged or cut short" * (not intact)
        raise
    if not intact:
        raise Violation("checksum", "4.9", "it does not match; the stream is damaged", reader.offsets["checksum"])
    return _groups(header, frames, offsets)


def _check_header(header: Version1Header, max_level: int) -> None:
    level = header.level_minus1 + 1
    refuse_higher_level(level, max_level)
    hold_to_level(level, "frame_count", Demand(frames=header.frame_count or 1))
    check_slice_header(header.as_structure(syntax.SliceHeader), level)
    if header.prior_id is not None and header.leaf_size_log2 > 3:
        raise Violation("leaf_size_log2", "4.2", "it exceeds 3, the most of version 1's main profile")
    if header.latents_flag and not header.leaf_size_log2:
        raise Violation("latents_flag", "12", "it is 1 in a stream without a field")
    if header.generator and not header.latents_flag:
        raise Violation("latents_flag", "12", "it is 0 in the paper profile")


def _frame(reader: Reader, header: Version1Header, offsets: dict[str, int], trace: Trace | None) -> CodedFrame:
    reader.offsets = {}
    is_paper = header.profile_idc == syntax.PAPER_PROFILE
    # None stands for a unit that is read if it comes next.
    presence = {
        "q": None,
        "threshold": header.leaf_size_log2 > 0,
        "motion": False if is_paper else None,
        "octree": True,
        "y": None,
        "z": header.latents_flag > 0,
    }
    units = {}
    for name, present in presence.items():
        is_next = reader.data[reader.position // 8 :][:1] == bytes([_BY_NAME[name].unit_type])
        if is_next if present is None else present:
            units[name] = _expect(reader, _BY_NAME[name], trace, is_paper)
    if header.scale_flag:
        unused = dict.fromkeys(("anisotropic_flag", "decimal_flag", "binary32_flag"), 0)
        units["scaling"] = header.as_structure(syntax.Scaling, origin_flag=1, **unused)
    reconstruction_hash = _expect(reader, HASH, trace)
    coded = CodedSlice(header=header.as_structure(syntax.SliceHeader), offsets=offsets | reader.offsets, **units)
    return CodedFrame(slices=(coded,), hash=reconstruction_hash, offsets=coded.offsets)


def _expect(reader: Reader, unit: Unit, trace: Trace | None, is_paper: bool = False) -> Any:
    offset = reader.position
    framing = reader.structure(syntax.UnitHeader)
    if framing.unit_type != unit.unit_type:
        raise Violation("unit_type", "12", f"expected {unit.unit_type} ({unit.name}), not {framing.unit_type}", offset)
    return read_payload(reader, framing.payload_size, unit.payloads[-1 if is_paper else 0], trace)


def _groups(header: Version1Header, frames: list[CodedFrame], offsets: dict[str, int]) -> tuple[Group, ...]:
    """A group begins at each frame with a q unit in the paper profile, and at each intra frame in the main one."""
    slices = [frame.slices[0] for frame in frames]
    starts = [index for index, coded in enumerate(slices) if (coded.q if header.generator else not coded.motion)]
    if starts[:1] != [0]:
        cause = f"the first frame has {'no q unit' if header.generator else 'a motion unit'}"
        raise Violation("unit_type", "12", cause, frames[0].offsets["unit_type"])
    shared = header.as_structure(syntax.GroupHeader)
    return tuple(
        Group(replace(shared, group_start=start if header.numbered_flag else None), tuple(frames[start:end]), offsets)
        for start, end in itertools.pairwise([*starts, len(frames)])
    )
