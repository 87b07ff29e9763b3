"""Groups as lists of unparsed units, for streams that the codec's writer would not write."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tmnf.bitstream import syntax
from tmnf.bitstream.elements import Reader, write
from tmnf.bitstream.units import UNITS, skip_payload, unit_bytes
from tmnf.bitstream.writing import CHECKSUM_SIZE, seal


class RawUnit(NamedTuple):
    unit_type: int
    payload: bytes

    @classmethod
    def of(cls, structure: Any) -> RawUnit:
        """Return the unit whose payload is this syntax structure."""
        return cls(next(key for key, unit in UNITS.items() if type(structure) in unit.payloads), write(structure))


class RawGroup(NamedTuple):
    header: bytes
    units: Sequence[RawUnit]

    @property
    def content(self) -> bytes:
        """These are the bytes that group_size counts."""
        return self.header + b"".join(unit_bytes(*unit) for unit in self.units)

    def sealed(self) -> bytes:
        return seal(self.content)


def raw_groups(data: bytes) -> Iterator[RawGroup]:
    """Split a whole stream of version 2."""
    reader = Reader(data)
    while reader.position < 8 * len(data):
        reader.structure(syntax.Signature)
        size = reader.structure(syntax.GroupSize).group_size
        start = reader.position // 8
        reader.structure(syntax.GroupHeader)
        header = data[start : reader.position // 8]
        units = []
        while reader.position < 8 * (start + size):
            framing = reader.structure(syntax.UnitHeader)
            first = skip_payload(reader, framing.payload_size)
            units.append(RawUnit(framing.unit_type, data[first : first + framing.payload_size]))
        reader.structure(syntax.Checksum)
        yield RawGroup(header, units)


def resealed(data: bytes) -> bytes:
    """Replace the last bytes by the checksum of the others, as a stream of one group or of version 1 has it."""
    return data[:-CHECKSUM_SIZE] + write(syntax.Checksum(checksum=zlib.crc32(data[:-CHECKSUM_SIZE])))
