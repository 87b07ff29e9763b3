"""The part of a LAS header that travels with a coded cloud. docs/formats.md gives the layout of its bytes."""

import math
import struct
import zlib
from dataclasses import dataclass

import laspy
from laspy.point.dims import VERSION_TO_POINT_FMT, preferred_file_version_for_point_format
from laspy.vlrs.vlrlist import VLRList

from tmnf.cloud.cloud import FormatError, Triple

_LAYOUT = 1
_FIXED = struct.Struct("<BBBHH3d3d")
_RECORD = struct.Struct("<BHI")
_RAW_DEFLATE = -15
_MAX_BYTES = 1 << 20
_MAX_VLR_BYTES = 0xFFFF
_MAX_RECORDS = 64
# These are the user IDs of records that hold a coordinate system.
_OWNERS = ("LASF_Projection", "liblas")
_WAVEFORM_BITS = 0b110


@dataclass(frozen=True)
class Record:
    """A variable-length record with WKT or GeoTIFF keys. An extended one stands after the points."""

    owner: str
    record_id: int
    is_extended: bool
    payload: bytes

    def as_vlr(self) -> laspy.VLR:
        return laspy.VLR(self.owner, self.record_id, "", self.payload)


@dataclass(frozen=True)
class Description:
    """What a LAS file says about its points, apart from their number and bounds."""

    version: str
    point_format: int
    scale: Triple
    offset: Triple
    global_encoding: int = 0
    gps_time_offset: int = 0
    records: tuple[Record, ...] = ()

    def __post_init__(self) -> None:
        if self.point_format not in VERSION_TO_POINT_FMT.get(self.version, ()):
            raise FormatError(f"LAS {self.version} has no point format {self.point_format}")
        if not (all(map(math.isfinite, self.scale + self.offset)) and min(self.scale) > 0):
            raise FormatError(f"the scale {self.scale} and the offset {self.offset} give no grid")
        if len(self.records) > _MAX_RECORDS or len(_unpacked(self)) > _MAX_BYTES:
            raise FormatError("the coordinate system is too large")
        for record in self.records:
            if self.version < "1.4" if record.is_extended else len(record.payload) > _MAX_VLR_BYTES:
                raise FormatError(f"LAS {self.version} cannot hold a record of the coordinate system")

    def header(self) -> laspy.LasHeader:
        """Return a header for laspy's writer."""
        header = laspy.LasHeader(version=self.version, point_format=self.point_format)
        header.generating_software = "TMNF"
        header.scales[:] = self.scale
        header.offsets[:] = self.offset
        header.global_encoding.value = self.global_encoding & ~_WAVEFORM_BITS  # No waveforms are written.
        header.gps_time_offset = self.gps_time_offset
        header.vlrs.extend(record.as_vlr() for record in self.records if not record.is_extended)
        header.evlrs = VLRList(record.as_vlr() for record in self.records if record.is_extended)
        return header


def describe(header: laspy.LasHeader) -> Description:
    """Take what is kept from a file's header. A version that laspy cannot write, such as 1.0, becomes one it can."""
    version = str(header.version)
    if header.point_format.id not in VERSION_TO_POINT_FMT.get(version, ()):
        version = preferred_file_version_for_point_format(header.point_format.id)
    records = tuple(
        Record(vlr.user_id, vlr.record_id, is_extended, bytes(vlr.record_data_bytes()))
        for is_extended, vlrs in ((False, header.vlrs), (True, header.evlrs or ()))
        for vlr in vlrs
        if vlr.user_id in _OWNERS
    )
    # A negative scale gives the same grid as its opposite.
    scale = tuple(abs(header.scales).tolist())
    offset = tuple(header.offsets.tolist())
    encoding = header.global_encoding.value
    return Description(version, header.point_format.id, scale, offset, encoding, header.gps_time_offset, records)


def pack(description: Description) -> bytes:
    """Return the bytes of `Cloud.las_header`."""
    return bytes([_LAYOUT]) + zlib.compress(_unpacked(description), 9, _RAW_DEFLATE)


def unpack(data: bytes) -> Description:
    """Parse the bytes of `Cloud.las_header`. They come from a stream, so nothing in them is trusted."""
    try:
        if data[:1] != bytes([_LAYOUT]):
            raise FormatError("its layout is unknown")
        inflater = zlib.decompressobj(_RAW_DEFLATE)
        body = inflater.decompress(data[1:], _MAX_BYTES)
        if not inflater.eof or inflater.unused_data:
            raise FormatError("it is cut short or too long")
        major, minor, point_format, encoding, time_offset, *grid = _FIXED.unpack_from(body)
        records = _records(body[_FIXED.size :])
        scale = tuple(grid[:3])
        offset = tuple(grid[3:])
        return Description(f"{major}.{minor}", point_format, scale, offset, encoding, time_offset, records)
    except (FormatError, zlib.error, struct.error) as error:
        raise FormatError(f"the stored LAS header is damaged: {error}") from error


def _unpacked(description: Description) -> bytes:
    major, minor = map(int, description.version.split("."))
    fields = (description.point_format, description.global_encoding, description.gps_time_offset)
    parts = [_FIXED.pack(major, minor, *fields, *description.scale, *description.offset)]
    for record in description.records:
        flags = _OWNERS.index(record.owner) << 1 | record.is_extended
        parts += [_RECORD.pack(flags, record.record_id, len(record.payload)), record.payload]
    return b"".join(parts)


def _records(data: bytes) -> tuple[Record, ...]:
    records: list[Record] = []
    while data and len(records) <= _MAX_RECORDS:
        flags, record_id, size = _RECORD.unpack_from(data)
        end = _RECORD.size + size
        if flags >> 1 >= len(_OWNERS) or end > len(data):
            raise FormatError("a record has unknown flags or is cut short")
        records.append(Record(_OWNERS[flags >> 1], record_id, bool(flags & 1), data[_RECORD.size : end]))
        data = data[end:]
    return tuple(records)
