"""A stream as a sequence of typed, length-prefixed units (specification, clause 4)."""

import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from tmnf.bitstream import syntax
from tmnf.bitstream.elements import Reader, Trace, write
from tmnf.errors import BitstreamError


@dataclass(frozen=True, kw_only=True)
class Stream:
    """The units of a stream, but for its checksum. A unit that the header does not call for is None."""

    header: syntax.Header
    q: syntax.QFloats | None = None
    threshold: syntax.Threshold | None = None
    octree: syntax.Octree
    y: syntax.WeightUpdate | None = None
    z: syntax.Latents | None = None
    hash: syntax.ReconstructionHash


class Unit(NamedTuple):
    unit_type: int
    name: str
    """The field of `Stream`."""
    payload: type
    when: tuple[str, ...] = ()
    """The unit is present if any of these header elements is not 0, and always if there are none."""


UNITS = (
    Unit(1, "header", syntax.Header),
    Unit(2, "q", syntax.QFloats, ("weight_update_flag", "latents_flag")),
    Unit(3, "threshold", syntax.Threshold, ("leaf_size_log2",)),
    Unit(4, "octree", syntax.Octree),
    Unit(5, "y", syntax.WeightUpdate, ("weight_update_flag",)),
    Unit(6, "z", syntax.Latents, ("latents_flag",)),
    Unit(7, "hash", syntax.ReconstructionHash),
)
CHECKSUM_UNIT = Unit(8, "checksum", syntax.Checksum)
_CHECKSUM_SIZE = 4


def _unit_bytes(unit: Unit, payload: Any) -> bytes:
    data = b"" if payload is None else write(payload)
    return data and write(syntax.UnitHeader(unit_type=unit.unit_type, payload_size=len(data))) + data


def _pieces(stream: Stream) -> dict[str, bytes]:
    pieces = {unit.name: _unit_bytes(unit, getattr(stream, unit.name)) for unit in UNITS}
    signature = syntax.Signature(magic=syntax.STREAM_MAGIC, format_version=syntax.FORMAT_VERSION)
    pieces["header"] = write(signature) + pieces["header"]
    closing = write(syntax.UnitHeader(unit_type=CHECKSUM_UNIT.unit_type, payload_size=_CHECKSUM_SIZE))
    checksum = syntax.Checksum(checksum=zlib.crc32(b"".join(pieces.values()) + closing))
    pieces["checks"] = pieces.pop("hash") + closing + write(checksum)
    return pieces


def write_stream(stream: Stream) -> bytes:
    return b"".join(_pieces(stream).values())


def part_sizes(stream: Stream) -> dict[str, int]:
    """The bytes of each part, framing included. They sum to the size of the stream."""
    return {name: len(piece) for name, piece in _pieces(stream).items()}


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
    units: dict[str, Any] = {}
    try:
        for unit in UNITS:
            if not unit.when or any(getattr(units["header"], flag) for flag in unit.when):
                units[unit.name] = _parse_unit(reader, unit, trace)
        _parse_unit(reader, CHECKSUM_UNIT, trace)
        if reader.position < 8 * len(data):
            raise BitstreamError(f"{len(data) - reader.position // 8} bytes follow the checksum")
    except BitstreamError as error:
        raise error if intact else BitstreamError(f"the stream is damaged or cut short: {error}") from None
    if not intact:
        raise BitstreamError("the stream is damaged: its checksum does not match")
    return Stream(**units)


def _parse_unit(reader: Reader, unit: Unit, trace: Trace | None) -> Any:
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
    payload: Any = inside.structure(unit.payload)
    if inside.position != 8 * end:
        reader.fail(f"the {unit.name} unit is longer than its content")
    reader.position = 8 * end
    return payload
