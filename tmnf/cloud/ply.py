"""Reading and writing point clouds and meshes as PLY files."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from tmnf.arrays import Array, Floats
from tmnf.cloud.cloud import AXES, Cloud, Format, FormatError, Notes, counted, naming
from tmnf.cloud.columns import cloud_of
from tmnf.cloud.foreign import SPLATS
from tmnf.cloud.ply_ascii import read_ascii
from tmnf.cloud.ply_binary import read_binary
from tmnf.cloud.ply_body import Table, ragged_range
from tmnf.cloud.ply_header import MAX_HEADER_BYTES, TYPE_NAMES, Element, Header, parse_header
from tmnf.cloud.records import portable, row_type, write_rows
from tmnf.cloud.text_rows import as_declared
from tmnf.files import atomic_write


def read_ply(path: Path) -> Cloud:
    """Read the vertices of an ASCII or binary PLY file, whatever its name."""
    with naming(path):
        return _read(Path(path))


def read_mesh(path: Path) -> tuple[Floats, NDArray[np.int64]]:
    """Read N x 3 vertices and M x 3 triangles. A polygon becomes a fan around its first corner."""
    with naming(path):
        data = Path(path).read_bytes()
        header = parse_header(data)
        tables = _tables(data, header, [_vertex(header).name, header.element("face").name])[0]
        cloud = cloud_of(tables["vertex"].scalars)
        if cloud.skipped_points:
            raise FormatError("a vertex of the mesh is NaN")
        vertices = cloud.points
        lists = tables.get("face", Table({})).lists
        polygons = lists.get("vertex_indices") or lists.get("vertex_index")
        if polygons is None or polygons[0].max() < 3:
            raise FormatError("its faces have no 'vertex_indices' list of three or more corners")
        lengths, corners = polygons
        if not (corners.min() >= 0 and corners.max() < len(vertices)):
            raise FormatError(f"a face names a vertex outside 0 to {len(vertices) - 1:,}")
        fan_sizes = np.maximum(lengths - 2, 0)
        apex = np.repeat(np.cumsum(lengths) - lengths, fan_sizes)
        second = apex + 1 + ragged_range(fan_sizes)
        return vertices, corners[np.stack([apex, second, second + 1], axis=1)].astype(np.int64)


def has_faces(path: Path) -> bool:
    """Tell whether the file is a mesh."""
    with naming(path):
        return any(
            element.name == "face" and element.count for element in parse_header(Path(path).read_bytes()).elements
        )


def count_points(path: Path) -> int:
    """Return the number of vertices that the header declares. The data are not read."""
    with naming(path), Path(path).open("rb") as file:
        return _vertex(parse_header(file.read(MAX_HEADER_BYTES))).count


def write_ply(path: Path, points: Array, attributes: Mapping[str, Array] | None = None) -> None:
    """Write a binary little-endian PLY file, whatever its name, atomically.

    Positions are `float` unless that would change one of them; attributes keep their types.
    """
    with atomic_write(Path(path)) as file:
        _write(file, Cloud(points, {name: np.asarray(values) for name, values in (attributes or {}).items()}))


def _vertex(header: Header) -> Element:
    vertex = header.element("vertex")
    names = [column.name for column in vertex.properties]
    if "packed_position" in names:
        raise FormatError(SPLATS)
    if not names:
        raise FormatError("its vertices have no properties")
    return vertex


def _tables(data: bytes, header: Header, names: Collection[str]) -> tuple[dict[str, Table], Notes]:
    return (read_ascii if header.is_ascii else read_binary)(data, header, names)


def _read(path: Path) -> Cloud:
    data = path.read_bytes()
    header = parse_header(data)
    vertex = _vertex(header)
    tables, faults = _tables(data, header, ["vertex"])
    columns = tables["vertex"].scalars
    if header.is_ascii:
        columns = columns | {
            column.name: as_declared(columns[column.name], column.value_type)
            for column in vertex.properties
            if column.name in columns and column.name.lower() not in AXES
        }
    dropped = [f"dropped the list {name!r}" for name in tables["vertex"].lists]
    for element in header.elements:
        if element.count and element is not vertex:
            is_usual = element.name in ("face", "edge")
            dropped.append(f"dropped {counted(element.count, element.name if is_usual else f'{element.name} row')}")
    return cloud_of(columns, (*header.notes, *dropped, *faults))


def _write(file: BinaryIO, cloud: Cloud) -> Notes:
    attributes, notes = portable(cloud.attributes)
    layout = row_type(cloud.points, attributes)
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud.points)}"]
    lines += [f"property {TYPE_NAMES[layout[name].str[1:]][0]} {name}" for name in (*AXES, *attributes)]
    file.write("\n".join([*lines, "end_header\n"]).encode())
    write_rows(file, layout, cloud.points, attributes)
    return notes


PLY = Format(_read, count_points, _write)
