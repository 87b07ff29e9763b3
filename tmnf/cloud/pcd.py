"""The Point Cloud Library's PCD files, through pypcd4."""

import io
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pypcd4.pypcd4 import Encoding, MetaData, PointCloud

from tmnf.arrays import Array
from tmnf.cloud.cloud import AXES, COLOURS, NORMALS, Cloud, Format, FormatError, Notes, counted, damaged
from tmnf.cloud.columns import PCL_NORMALS, cloud_of, scalar_columns
from tmnf.cloud.records import portable, row_type, write_rows
from tmnf.cloud.text_rows import as_declared, first_fault, number_type, parse_columns, with_standard_nan

_MAX_HEADER_BYTES = 1 << 16
_MAX_VALUES_IN_A_ROW = 1 << 16
# pypcd4 renames PCL's padding, which is called "_", to this and some random letters.
_PADDING = "#$%&~~"
_OPAQUE = 0xFF000000
_LZF_SIZES = struct.Struct("<II")
# Three bytes of LZF give at most 264.
_MAX_LZF_RATIO = 88


def _read_header(file: BinaryIO) -> tuple[MetaData, int]:
    """Read the header and count its lines. Versions before 0.7, which pypcd4 refuses, only lack some lines."""
    lines: list[str] = []
    while not lines or not lines[-1].startswith("DATA"):
        line = file.readline(_MAX_HEADER_BYTES)
        if not line or file.tell() > _MAX_HEADER_BYTES:
            raise FormatError("truncated, damaged or not PCD: it has no header that ends with a DATA line")
        lines.append(line.decode("utf-8-sig", errors="replace").strip())
    fields = next((line.split()[1:] for line in lines if line.startswith("FIELDS")), [])
    try:
        header = MetaData.parse_header(["COUNT" + " 1" * max(len(fields), 1), *lines, "VERSION 0.7"])
        if not len(header.fields) == len(header.size) == len(header.type) == len(header.count):
            raise ValueError("FIELDS, SIZE, TYPE and COUNT differ in length")
        if sum(header.count) > _MAX_VALUES_IN_A_ROW:
            raise ValueError("COUNT is too large")
        header.build_dtype()
    except (ValueError, KeyError, IndexError) as error:
        raise damaged("PCD", error) from error
    return header, len(lines)


def _count(path: Path) -> int:
    with path.open("rb") as file:
        return _read_header(file)[0].points


def _read(path: Path) -> Cloud:
    with path.open("rb") as file:
        header, header_lines = _read_header(file)
        body = file.read()
    if not header.points:
        raise FormatError("the cloud is empty")
    is_ascii = header.data == Encoding.ASCII
    values = _ascii_columns(header, body, header_lines) if is_ascii else _binary_columns(header, body)
    columns: dict[str, Array] = {}
    for name, count in zip(header.fields, header.count, strict=True):
        field, values = values[:count], values[count:]
        if name.startswith(_PADDING):
            continue
        if count == 1:
            columns[name] = field[0]
        elif header.data in (Encoding.ASCII, Encoding.BINARY):
            columns |= scalar_columns(name, np.column_stack(field))
        else:
            # Compressed data keep a point's values of one field together, and pypcd4 cuts them into columns.
            columns |= scalar_columns(name, np.concatenate(field).reshape(-1, count))
    notes = []
    if header.width * header.height != header.points:
        notes.append(f"WIDTH x HEIGHT is not the {header.points:,} of POINTS")
    return cloud_of(columns, notes)


def _ascii_columns(header: MetaData, body: bytes, header_lines: int) -> list[Array]:
    """pypcd4 would take only single spaces, and would round the digits of a UTM coordinate to float32."""
    body = with_standard_nan(body)
    lines = body.splitlines()
    rows = list(filter(bytes.strip, lines))
    if len(rows) != header.points:
        cause = "truncated, or POINTS is too large" if len(rows) < header.points else "POINTS is too small"
        raise FormatError(f"{cause}: the header declares {counted(header.points, 'row')} and there are {len(rows):,}")
    layout = header.build_dtype()
    try:
        parsed = dict(zip(layout.names or (), parse_columns(rows, number_type(body)), strict=True))
    except ValueError as error:
        numbered = ((number, line.split()) for number, line in enumerate(lines, header_lines + 1) if line.strip())
        hint = "PCD has decimal points, and spaces between values"
        raise FormatError(first_fault(numbered, lambda _: sum(header.count), "point", hint) or str(error)) from error
    return [
        (_packed_colour if name in ("rgb", "rgba") else as_declared)(values, layout[name])
        for name, values in parsed.items()
    ]


def _packed_colour(values: Array, code: np.dtype[np.generic]) -> Array:
    """The digits stand for the bits of the declared type, unless a float field plainly holds opaque integer colours."""
    is_integer = values.min() >= _OPAQUE and values.max() < 2**32
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(np.uint32 if is_integer else code)


def _binary_columns(header: MetaData, body: bytes) -> list[Array]:
    layout = header.build_dtype()
    size = header.points * layout.itemsize
    if header.data == Encoding.BINARY:
        is_whole = size <= len(body)
    else:
        packed, unpacked = _LZF_SIZES.unpack_from(body.ljust(_LZF_SIZES.size))
        is_whole = _LZF_SIZES.size + packed <= len(body) and size == unpacked <= _MAX_LZF_RATIO * packed
    if not is_whole:
        raise FormatError(f"truncated, or POINTS is wrong: the data do not hold {counted(header.points, 'point')}")
    # PCL pads a file with zeros.
    if header.data == Encoding.BINARY and body[size:].strip(b"\0\r\n"):
        raise FormatError(f"POINTS is too small or a SIZE is wrong: {len(body) - size:,} bytes follow the points")
    try:
        source: io.BufferedReader = io.BufferedReader(io.BytesIO(header.compose_header().encode() + body))
        rows = PointCloud.from_fileobj(source).pc_data
    except (ValueError, TypeError, RuntimeError) as error:
        raise damaged("PCD", error) from error
    return [rows[name] for name in rows.dtype.names or ()]


def _write(file: BinaryIO, cloud: Cloud) -> Notes:
    attributes, notes = portable(cloud.attributes)
    attributes = _as_pcl_has_them(attributes)
    layout = row_type(cloud.points, attributes)
    names = (*AXES, *attributes)
    types = [layout[name] for name in names]
    header = PointCloud.from_points(np.empty((0, len(names))), names, types).metadata
    header = header.derive(points=len(cloud.points), width=len(cloud.points))
    file.write(header.compose_header(Encoding.BINARY).encode())
    write_rows(file, layout, cloud.points, attributes)
    return notes


def _as_pcl_has_them(attributes: dict[str, Array]) -> dict[str, Array]:
    """Pack 8-bit colour and rename normals, since PCL's point types know them in no other form."""
    if set(NORMALS) <= set(attributes) and not set(PCL_NORMALS) & set(attributes):
        renamed = dict(zip(NORMALS, PCL_NORMALS, strict=True))
        attributes = {renamed.get(name, name): values for name, values in attributes.items()}
    channels = [name for name in (*COLOURS, "alpha") if name in attributes]
    is_packable = channels[:3] == list(COLOURS) and all(attributes[name].dtype == np.uint8 for name in channels)
    if not is_packable or {"rgb", "rgba"} & set(attributes):
        return attributes
    others = {name: values for name, values in attributes.items() if name not in channels}
    rgb = PointCloud.encode_rgb([attributes[name] for name in COLOURS])
    if "alpha" in channels:
        return others | {"rgba": rgb.view(np.uint32) | attributes["alpha"].astype(np.uint32) << 24}
    return others | {"rgb": rgb}


PCD = Format(_read, _count, _write)
