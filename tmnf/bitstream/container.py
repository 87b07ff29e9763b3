"""A stream as a sequence of typed, length-prefixed units (specification, clause 4)."""

import itertools
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from tmnf.bitstream import syntax
from tmnf.bitstream.elements import Reader, Trace, holds, write
from tmnf.errors import BitstreamError


@dataclass(frozen=True, kw_only=True)
class CodedFrame:
    """The units of a frame. One that the header does not call for is None. The first frame's q and y serve all."""

    q: syntax.QFloats | None = None
    threshold: syntax.Threshold | None = None
    octree: syntax.Octree | syntax.RawOctree
    y: syntax.WeightUpdate | syntax.GaussianValues | None = None
    z: syntax.Latents | syntax.GaussianValues | None = None
    hash: syntax.ReconstructionHash


@dataclass(frozen=True)
class Stream:
    header: syntax.Header
    frames: tuple[CodedFrame, ...]


class Unit(NamedTuple):
    unit_type: int
    name: str
    """The field of `CodedFrame`, and the part of the stream that its bytes count towards."""
    payloads: tuple[type, ...]
    """For the main profile and, if it differs, for the paper profile."""
    when: str | None = None
    """A condition on the header."""
    first_frame_only: bool = False


HEADER_UNIT = Unit(1, "header", (syntax.Header,))
FRAME_UNITS = (
    Unit(2, "q", (syntax.QFloats,), "weight_update_flag || latents_flag", first_frame_only=True),
    Unit(3, "threshold", (syntax.Threshold,), "leaf_size_log2"),
    Unit(4, "octree", (syntax.Octree, syntax.RawOctree)),
    Unit(5, "y", (syntax.WeightUpdate, syntax.GaussianValues), "weight_update_flag", first_frame_only=True),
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
        raise BitstreamError(f"not a TMNF {kind}" + ("" if reader.data else ": it is empty"))
    version = reader.structure(syntax.Signature).format_version
    if version != syntax.FORMAT_VERSION:
        newer = "; a newer TMNF is needed" if version > syntax.FORMAT_VERSION else ""
        reader.fail(f"the {kind} has version {version} and this TMNF reads version {syntax.FORMAT_VERSION}{newer}")


def parse_stream(data: bytes, trace: Trace | None = None) -> Stream:
    """Parse a whole stream and check its checksum. The entropy-coded data stay as bytes."""
    reader = Reader(data, trace=trace)
    read_signature(reader, syntax.STREAM_MAGIC, "stream")
    intact = zlib.crc32(data[:-_CHECKSUM_SIZE]) == int.from_bytes(data[-_CHECKSUM_SIZE:])
    try:
        header = _parse_unit(reader, HEADER_UNIT, trace)
        frames = tuple(_parse_frame(reader, header, index == 0, trace) for index in range(header.frame_count or 1))
        _parse_unit(reader, CHECKSUM_UNIT, trace)
        if reader.position < 8 * len(data):
            raise BitstreamError(f"{len(data) - reader.position // 8} bytes follow the checksum")
    except BitstreamError as error:
        raise error if intact else BitstreamError(f"the stream is damaged or cut short: {error}") from None
    if not intact:
        raise BitstreamError("the stream is damaged: its checksum does not match")
    return Stream(header, frames)


def _parse_frame(reader: Reader, header: syntax.Header, is_first: bool, trace: Trace | None) -> CodedFrame:
    units = [unit for unit in FRAME_UNITS if holds(unit.when, vars(header)) and (is_first or not unit.first_frame_only)]
    is_paper = header.profile_idc == syntax.PAPER_PROFILE
    return CodedFrame(**{unit.name: _parse_unit(reader, unit, trace, is_paper) for unit in units})


def _parse_unit(reader: Reader, unit: Unit, trace: Trace | None, is_paper: bool = False) -> Any:
    offset = reader.position
    header = reader.structure(syntax.UnitHeader)
    if header.unit_type != unit.unit_type:
        raise BitstreamError(
            f"unit_type at bit {offset}: expected {unit.unit_type} ({unit.name}), not {header.unit_type}"
        )
    start = reader.position // 8
    end = start + header.payload_size
    if end > len(reader.data):
        reader.fail(f"the {unit.name} unit has {header.payload_size} bytes, and only {len(reader.data) - start} follow")
    inside = Reader(reader.data[:end], start, trace)
    payload: Any = inside.structure(unit.payloads[-1 if is_paper else 0])
    if inside.position != 8 * end:
        reader.fail(f"the {unit.name} unit is longer than its content")
    reader.position = 8 * end
    return payload
