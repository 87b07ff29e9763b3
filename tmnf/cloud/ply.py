"""Reading and writing point clouds and meshes as PLY files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tmnf.arrays import Array
from tmnf.cloud.ply_body import Table, ragged_range, read_tables
from tmnf.cloud.ply_header import MAX_HEADER_BYTES, TYPE_NAMES, parse_header
from tmnf.errors import TmnfError
from tmnf.files import atomic_write

_AXES = ("x", "y", "z")
_FLOAT32_EXACT = 1 << 24


@dataclass(frozen=True)
class Cloud:
    """N x 3 positions, and the other scalar vertex properties by name, row for row."""

    points: NDArray[np.float64]
    attributes: dict[str, Array] = field(default_factory=dict)


def read_ply(path: Path) -> Cloud:
    """Read the vertices of an ASCII or binary PLY file, in file order and with any duplicates."""
    with _naming(path):
        data = Path(path).read_bytes()
        header = parse_header(data)
        vertex = header.element("vertex")
        table = read_tables(data, header, ["vertex"]).get("vertex", Table({}))
        attributes = {
            column.name: _as_declared(table.scalars[column.name], column.value_type)
            for column in vertex.properties
            if column.length_type is None and column.name.lower() not in _AXES
        }
        return Cloud(_positions(table), attributes)


def read_mesh(path: Path) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Read N x 3 vertices and M x 3 triangles. A polygon becomes a fan around its first corner."""
    with _naming(path):
        data = Path(path).read_bytes()
        header = parse_header(data)
        tables = read_tables(data, header, [header.element(name).name for name in ("vertex", "face")])
        vertices = _positions(tables.get("vertex", Table({})))
        lists = tables.get("face", Table({})).lists
        polygons = lists.get("vertex_indices") or lists.get("vertex_index")
        if polygons is None or polygons[0].max() < 3:
            raise TmnfError("its faces have no 'vertex_indices' list of three or more corners")
        lengths, corners = polygons
        if not (corners.min() >= 0 and corners.max() < len(vertices)):
            raise TmnfError(f"a face names a vertex outside 0 to {len(vertices) - 1:,}")
        fan_sizes = np.maximum(lengths - 2, 0)
        apex = np.repeat(np.cumsum(lengths) - lengths, fan_sizes)
        second = apex + 1 + ragged_range(fan_sizes)
        return vertices, corners[np.stack([apex, second, second + 1], axis=1)].astype(np.int64)


def count_points(path: Path) -> int:
    """The number of vertices that the header declares. The data are not read."""
    with _naming(path), Path(path).open("rb") as file:
        return parse_header(file.read(MAX_HEADER_BYTES)).element("vertex").count


def write_ply(path: Path, points: Array, attributes: Mapping[str, Array] | None = None) -> None:
    """Write a binary little-endian PLY file, atomically. The same values always give the same bytes.

    Positions are `float` unless that would change one of them; attributes keep their types.
    """
    positions = _narrowest_float(points)
    extra = {name: np.asarray(values) for name, values in (attributes or {}).items()}
    columns = dict(zip(_AXES, positions.T, strict=True)) | extra
    layout = [(name, values.dtype.str[1:]) for name, values in columns.items()]
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(positions)}"]
    lines += [f"property {TYPE_NAMES[code][0]} {name}" for name, code in layout]
    rows = positions
    if extra:
        rows = np.empty(len(positions), [(name, "<" + code) for name, code in layout])
        for name, values in columns.items():
            rows[name] = values
    with atomic_write(Path(path)) as file:
        file.write("\n".join([*lines, "end_header\n"]).encode())
        file.write(rows.data)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the file's name before the cause of a failure."""
    try:
        yield
    except TmnfError as error:
        raise TmnfError(f"{path}: {error}") from error
    except OSError as error:
        raise TmnfError(f"{path}: {error.strerror}") from error


def _positions(vertices: Table) -> NDArray[np.float64]:
    columns = {name.lower(): values for name, values in vertices.scalars.items()}
    if missing := [axis for axis in _AXES if axis not in columns]:
        raise TmnfError(f"its vertices have no {', '.join(missing)} coordinate")
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN warns; it is refused below.
        points = np.stack([columns[axis] for axis in _AXES], dtype=np.float64).T  # as the metrics want it, uncopied
    if not np.isfinite(points).all():
        bad = np.flatnonzero(~np.isfinite(points).all(axis=1))
        raise TmnfError(f"vertex {bad[0] + 1:,} has a coordinate that is not finite ({len(bad):,} in all)")
    return points


def _as_declared(values: Array, code: str) -> Array:
    """`values` in their declared type, unless an ASCII file holds more than that type can."""
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = values.astype(code[1:])
    return narrow if values.dtype == code or np.array_equal(narrow, values) else values.astype(np.float64)


def _narrowest_float(points: Array) -> Array:
    with np.errstate(over="ignore"):
        narrow = np.ascontiguousarray(points, "<f4")
    small_integers = points.dtype.kind in "iu" and max(-narrow.min(initial=0), narrow.max(initial=0)) < _FLOAT32_EXACT
    return narrow if small_integers or np.array_equal(narrow, points) else np.ascontiguousarray(points, "<f8")
