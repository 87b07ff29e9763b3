"""ASPRS LAS files and their compressed form, LAZ, through laspy and lazrs."""

import math
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import laspy
import numpy as np
from laspy.point.dims import OLD_LASPY_NAMES, preferred_file_version_for_point_format

from tmnf.arrays import Array
from tmnf.cloud.cloud import AXES, COLOURS, Cloud, Format, FormatError, Notes, counted, damaged
from tmnf.cloud.columns import cloud_of, exactly_as, scalar_columns
from tmnf.cloud.las_grid import choose_grid, quantise
from tmnf.cloud.las_header import Description, describe, pack, unpack
from tmnf.cloud.records import left_out, pieces, portable

# The parallel backend would take every core, whatever the user has allowed.
_BACKEND = laspy.LazBackend.Lazrs
_READ_BYTES = 1 << 24
# These are the signature, the offset of the points and the number of VLRs.
_HEADER_START = struct.Struct("<4s92xII")
_VLR_HEADER_BYTES = 54
_EVLR_HEADER_BYTES = 60
_CREATION_DATE_AT = 90
_FORMATS_WITHOUT_WAVEFORMS = (0, 1, 2, 3, 6, 7, 8)
# One record describes them all, in 192 bytes each.
_MAX_EXTRA_DIMENSIONS = 0xFFFF // 192


@contextmanager
def _opened(path: Path) -> Iterator[laspy.LasReader]:
    """Open a file, and hold its counts to its size first, since laspy believes them."""
    size = path.stat().st_size
    with path.open("rb") as file:
        try:
            signature, points_at, records = _HEADER_START.unpack(file.read(_HEADER_START.size))
            if signature != b"LASF":
                raise ValueError("it does not start with 'LASF'")
            if not records * _VLR_HEADER_BYTES <= points_at <= size:
                raise ValueError("its header declares more than the file holds")
            file.seek(0)
            reader = laspy.LasReader(file, laz_backend=_BACKEND, read_evlrs=False)
            header = reader.header
            if header.number_of_evlrs:
                if header.start_of_first_evlr + header.number_of_evlrs * _EVLR_HEADER_BYTES > size:
                    raise ValueError("the file ends before its extended records do")
                reader.read_evlrs()
            if not header.are_points_compressed and _spare_bytes(header, size) < 0:
                raise ValueError(f"the file ends within its {counted(header.point_count, 'point')}")
            yield reader
        except FormatError, MemoryError:
            raise
        except Exception as error:  # laspy and lazrs report bad data with errors of many types.
            raise damaged("LAS", error) from error


def _spare_bytes(header: laspy.LasHeader, size: int) -> int:
    """Count the bytes between the declared points of an uncompressed file and whatever is declared after them."""
    following = (header.start_of_waveform_data_packet_record, header.number_of_evlrs and header.start_of_first_evlr)
    end = min([size, *(start for start in following if start > header.offset_to_point_data)])
    return int(end - header.offset_to_point_data - header.point_count * header.point_format.size)


def _count(path: Path) -> int:
    with _opened(path) as reader:
        return int(reader.header.point_count)


def _read(path: Path) -> Cloud:
    with _opened(path) as reader:
        header = reader.header
        if not header.point_count:
            raise FormatError("the cloud is empty")
        description = describe(header)
        # In pieces, so that a false count in a LAZ file fails where the data end, and claims no memory.
        data = bytearray()
        for piece in reader.chunk_iterator(_READ_BYTES // header.point_format.size):
            data += piece.memoryview()
        records = laspy.PackedPointRecord.from_buffer(data, header.point_format)
        columns: dict[str, Array] = {}
        with np.errstate(over="ignore", invalid="ignore"):
            for name in header.point_format.dimension_names:
                if name not in ("X", "Y", "Z"):
                    columns |= scalar_columns(name, np.asarray(records[name]))
            for axis, scale, offset in zip(AXES, header.scales, header.offsets, strict=True):
                columns[axis] = records[axis.upper()] * scale + offset
    notes = []
    spare = 0 if header.are_points_compressed else _spare_bytes(header, path.stat().st_size)
    if spare >= header.point_format.size:
        notes.append(f"{spare:,} bytes follow the declared points, so their count may be off")
    scaling = (description.scale, description.offset)
    return replace(cloud_of(columns, notes), scaling=scaling, las_header=pack(description))


def _write(file: BinaryIO, cloud: Cloud, is_compressed: bool) -> Notes:
    attributes, notes = portable(cloud.attributes)
    if cloud.las_header is not None:
        description = unpack(cloud.las_header)
    else:
        if all(name in attributes and attributes[name].dtype == np.uint8 for name in COLOURS):
            attributes |= {name: attributes[name].astype(np.uint16) << 8 for name in COLOURS}
            notes += ("multiplied the 8-bit colours by 256, as LAS asks",)
        description = _new_description(cloud.points, attributes)
    header = description.header()
    dimensions, dimension_notes = _add_dimensions(header, attributes)
    moved = 0.0
    with laspy.LasWriter(file, header, is_compressed, _BACKEND, closefd=False) as writer:
        for rows in pieces(len(cloud.points)):
            points = cloud.points[rows]
            records = laspy.PackedPointRecord.zeros(len(points), header.point_format)
            for axis, values, scale, offset in zip("XYZ", points.T, description.scale, description.offset, strict=True):
                steps, error = quantise(values, scale, offset)
                if math.isinf(error):
                    raise FormatError("a point lies beyond what the stored LAS scale and offset reach: write PLY")
                records[axis] = steps
                moved = max(moved, error)
            # Returns count from 1, so a point with no such attributes is its pulse's only return.
            records["return_number"] = records["number_of_returns"] = np.ones(len(points), np.uint8)
            for name, values in dimensions.items():
                records[name] = values[rows]
            writer.write_points(records)
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
    # laspy writes today's date, which would make equal clouds differ. Zeros stand for no date.
    file.seek(_CREATION_DATE_AT)
    file.write(bytes(4))
    if moved:
        notes += (f"the LAS grid moved coordinates by up to {moved:.3g}",)
    return notes + dimension_notes


def _new_description(points: Array, attributes: Mapping[str, Array]) -> Description:
    """Choose a grid, and the first point format among those that hold the most attributes."""
    if not np.isfinite(points).all():
        raise FormatError("LAS cannot hold a coordinate that is not finite")
    point_format = max(
        _FORMATS_WITHOUT_WAVEFORMS, key=lambda number: len(_standard_dimensions(laspy.PointFormat(number), attributes))
    )
    scale, offset = zip(*map(choose_grid, points.T), strict=True)
    return Description(preferred_file_version_for_point_format(point_format), point_format, scale, offset)


def _standard_dimensions(point_format: laspy.PointFormat, attributes: Mapping[str, Array]) -> dict[str, Array]:
    """Return the attributes that a dimension of the same name holds exactly, in that dimension's type."""
    held = {}
    for dimension in point_format.standard_dimensions:
        if dimension.name in attributes:
            is_bit_field = dimension.kind == laspy.DimensionKind.BitField
            values = exactly_as(attributes[dimension.name], "u1" if is_bit_field else dimension.dtype)
            if values is not None and not (is_bit_field and values.max(initial=0) > dimension.max):
                held[dimension.name] = values
    return held


def _add_dimensions(header: laspy.LasHeader, attributes: Mapping[str, Array]) -> tuple[dict[str, Array], Notes]:
    """Declare extra bytes for the attributes that the point format lacks, and return all by their names in the file."""
    standard = _standard_dimensions(header.point_format, attributes)
    reserved = {*header.point_format.dimension_names, *header.point_format.dtype().names, *OLD_LASPY_NAMES}
    names = {name: f"extra_{name}" if name in reserved else name for name in attributes if name not in standard}
    free = [name for name, new in names.items() if new == name or new not in attributes][:_MAX_EXTRA_DIMENSIONS]
    header.add_extra_dims([laspy.ExtraBytesParams(names[name], attributes[name].dtype.str[1:]) for name in free])
    for record in header.vlrs.get("ExtraBytesVlr"):
        for extra in record.extra_bytes_structs:
            # laspy would take the optional bounds of a scalar from its first value alone.
            extra.options &= ~(extra.MIN_BIT_MASK | extra.MAX_BIT_MASK)
    notes = tuple(f"wrote {name} as {names[name]}, since LAS's own cannot hold it" for name in free if name in reserved)
    return standard | {names[name]: attributes[name] for name in free}, notes + left_out("LAS", names, free)


LAS = Format(_read, _count, partial(_write, is_compressed=False))
LAZ = Format(_read, _count, partial(_write, is_compressed=True))
