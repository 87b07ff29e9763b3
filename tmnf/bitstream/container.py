"""A stream as a sequence of typed, length-prefixed units (specification, clause 4)."""

import itertools
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tmnf.bitstream import syntax
from tmnf.bitstream.elements import Reader, Trace, holds, write
from tmnf.bitstream.levels import HIGHEST_LEVEL, Demand, hold_to_level
from tmnf.errors import BitstreamError, Violation, located


@dataclass(frozen=True, kw_only=True)
class CodedFrame:
    """The units of a frame. One that is not sent is None."""

    q: syntax.QFloats | None = None
    threshold: syntax.Threshold | None = None
    motion: syntax.Motion | None = None
    octree: syntax.Octree | syntax.RawOctree
    y: syntax.WeightUpdate | syntax.GaussianValues | None = None
    z: syntax.Latents | syntax.GaussianValues | None = None
    hash: syntax.ReconstructionHash


@dataclass(frozen=True)
class Stream:
    header: syntax.Header
    frames: tuple[CodedFrame, ...]
    offsets: tuple[dict[str, int], ...] = field(default=(), compare=False)
    """In a parsed stream, for each frame: the bit offsets of its elements and the header's."""

    def offsets_of(self, index: int) -> dict[str, int]:
        return self.offsets[index] if self.offsets else {}

    def select(self, first: int | None, count: int | None) -> tuple[range, range]:
        """The numbers and the indices of `count` frames from number `first` on; by default, of all."""
        own_first = self.header.first_frame or 0
        start = 0 if first is None else first - own_first
        indices = range(start, start + count if count else len(self.frames))
        if not 0 <= start < indices.stop <= len(self.frames):
            raise BitstreamError(f"it holds the frames {own_first} to {own_first + len(self.frames) - 1} only")
        return range(own_first + start, own_first + indices.stop), indices

    @property
    def groups(self) -> list[range]:
        """The frames' indices, in runs that can be decoded without the others."""
        is_paper = self.header.profile_idc == syntax.PAPER_PROFILE
        starts = [index for index, frame in enumerate(self.frames) if (frame.q if is_paper else not frame.motion)]
        if starts[:1] != [0]:
            raise Violation("unit_type", "4.1", f"the first frame has {'no q unit' if is_paper else 'a motion unit'}")
        return list(itertools.starmap(range, itertools.pairwise([*starts, len(self.frames)])))


class Unit(NamedTuple):
    unit_type: int
    name: str
    """The field of `CodedFrame`, and the part of the stream that its bytes count towards."""
    payloads: tuple[type, ...]
    """For the main profile and, if it differs, for the paper profile."""
    when: str | None = None
    """A condition on the header."""
    optional: bool = False


HEADER_UNIT = Unit(1, "header", (syntax.Header,))
FRAME_UNITS = (
    Unit(2, "q", (syntax.QFloats,), optional=True),
    Unit(3, "threshold", (syntax.Threshold,), "leaf_size_log2"),
    Unit(9, "motion", (syntax.Motion,), f"profile_idc == {syntax.MAIN_PROFILE}", optional=True),
    Unit(4, "octree", (syntax.Octree, syntax.RawOctree)),
    Unit(5, "y", (syntax.WeightUpdate, syntax.GaussianValues), optional=True),
    Unit(6, "z", (syntax.Latents, syntax.GaussianValues), "latents_flag"),
    Unit(7, "hash", (syntax.ReconstructionHash,)),
)
CHECKSUM_UNIT = Unit(8, "checksum", (syntax.Checksum,))
_CHECKSUM_SIZE = 4


def _unit_bytes(unit: Unit, payload: Any) -> bytes:
    data = write(payload)
    return write(syntax.UnitHeader(unit_type=unit.unit_type, payload_size=len(data))) + data


def _pieces(stream: Stream) -> list[tuple[str, bytes]]:
    signature = syntax.Signature(magic=syntax.STREAM_MAGIC, format_version=syntax.FORMAT_VERSION)
    pieces = [("header", write(signature) + _unit_bytes(HEADER_UNIT, stream.header))]
    for frame, unit in itertools.product(stream.frames, FRAME_UNITS):
        payload = getattr(frame, unit.name)
        pieces.append(("checks" if unit.name == "hash" else unit.name, _unit_bytes(unit, payload) if payload else b""))
    closing = write(syntax.UnitHeader(unit_type=CHECKSUM_UNIT.unit_type, payload_size=_CHECKSUM_SIZE))
    checksum = syntax.Checksum(checksum=zlib.crc32(b"".join(piece for _, piece in pieces) + closing))
    return [*pieces, ("checks", closing + write(checksum))]


def write_stream(stream: Stream) -> bytes:
    return b"".join(piece for _, piece in _pieces(stream))


def part_sizes(stream: Stream) -> dict[str, int]:
    """The bytes of each part, framing included. They sum to the size of the stream."""
    sizes: dict[str, int] = {}
    for name, piece in _pieces(stream):
        sizes[name] = sizes.get(name, 0) + len(piece)
    return sizes


def read_signature(reader: Reader, magic: int, kind: str) -> None:
    """Refuse data that are not this kind of file, or are of another version."""
    if reader.data[:4] != magic.to_bytes(4):
        raise Violation("magic", "4.1", f"not a TMNF {kind}" + ("" if reader.data else "; it is empty"), 0)
    version = reader.structure(syntax.Signature).format_version
    if version != syntax.FORMAT_VERSION:
        newer = "; a newer TMNF is needed" if version > syntax.FORMAT_VERSION else ""
        reader.fail(f"the {kind} has version {version} and this TMNF reads version {syntax.FORMAT_VERSION}{newer}")


def parse_stream(data: bytes, trace: Trace | None = None, max_level: int = HIGHEST_LEVEL) -> Stream:
    """Parse a whole stream and check its checksum. The entropy-coded data stay as bytes."""
    reader, frames, offsets = Reader(data, trace=trace), [], []
    read_signature(reader, syntax.STREAM_MAGIC, "stream")
    intact = zlib.crc32(memoryview(data)[:-_CHECKSUM_SIZE]) == int.from_bytes(data[-_CHECKSUM_SIZE:])
    try:
        header, of_the_header = _parse_unit(reader, HEADER_UNIT, trace), reader.offsets
        with located(of_the_header):
            _check_header(header, max_level)
        for _ in range(header.frame_count or 1):
            reader.offsets = {}
            frames.append(_parse_frame(reader, header, trace))
            offsets.append(of_the_header | reader.offsets)
        reader.offsets = {}
        _parse_unit(reader, CHECKSUM_UNIT, trace)
        if reader.position < 8 * len(data):
            raise Violation(
                "checksum", "4.1", f"{len(data) - reader.position // 8} bytes follow it", reader.offsets["checksum"]
            )
    except Violation as violation:
        violation.cause += "; the stream is damaged or cut short" * (not intact)
        raise
    if not intact:
        raise Violation("checksum", "4.9", "it does not match; the stream is damaged", reader.offsets["checksum"])
    return Stream(header, tuple(frames), tuple(offsets))


def _check_header(header: syntax.Header, max_level: int) -> None:
    if header.level_minus1 >= max_level:
        raise Violation(
            "level_minus1", "11", f"the stream has level {header.level_minus1 + 1}, and at most {max_level} is allowed"
        )
    hold_to_level(header, "depth", Demand(depth=header.depth))
    hold_to_level(header, "frame_count", Demand(frames=header.frame_count or 1))
    if header.leaf_size_log2 > header.depth:
        raise Violation("leaf_size_log2", "4.2", f"{header.leaf_size_log2} is more than the depth, {header.depth}")
    for flag in ("latents_flag", "nonempty_leaves_flag"):
        if getattr(header, flag) and not header.leaf_size_log2:
            raise Violation(flag, "4.2", "it is 1 in a stream without a field")


def _parse_frame(reader: Reader, header: syntax.Header, trace: Trace | None) -> CodedFrame:
    units, is_paper = {}, header.profile_idc == syntax.PAPER_PROFILE
    for unit in FRAME_UNITS:
        is_next = reader.data[reader.position // 8 :][:1] == bytes([unit.unit_type])
        if holds(unit.when, vars(header)) and (is_next or not unit.optional):
            units[unit.name] = _parse_unit(reader, unit, trace, is_paper)
    return CodedFrame(**units)


def _parse_unit(reader: Reader, unit: Unit, trace: Trace | None, is_paper: bool = False) -> Any:
    offset = reader.position
    header = reader.structure(syntax.UnitHeader)
    if header.unit_type != unit.unit_type:
        raise Violation("unit_type", "4.1", f"expected {unit.unit_type} ({unit.name}), not {header.unit_type}", offset)
    start = reader.position // 8
    end = start + header.payload_size
    if end > len(reader.data):
        reader.fail(f"the {unit.name} unit has {header.payload_size} bytes, and only {len(reader.data) - start} follow")
    inside = Reader(reader.data[:end], start, trace)
    payload: Any = inside.structure(unit.payloads[-1 if is_paper else 0])
    if inside.position != 8 * end:
        reader.fail(f"the {unit.name} unit is longer than its content")
    reader.position, reader.offsets = 8 * end, reader.offsets | inside.offsets
    return payload
