"""The data of a PLY file, held to what its header declares."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tmnf.arrays import Array, Ints
from tmnf.cloud.ply_header import Element, Header
from tmnf.errors import TmnfError


@dataclass(frozen=True)
class Table:
    """An element's values by property name. A list property is each row's length, and all items end to end."""

    scalars: dict[str, Array]
    lists: dict[str, tuple[Ints, Array]] = field(default_factory=dict)


def read_tables(data: bytes, header: Header, names: Collection[str]) -> dict[str, Table]:
    """The named elements of a whole file. The others are only checked for their size."""
    return (_ascii_tables if header.is_ascii else _binary_tables)(data, header, names)


def ragged_range(lengths: Ints) -> Ints:
    """0 .. n-1 for each n of `lengths`, end to end."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _walk_rows(
    element: Element, starts: Ints, values: Callable[[str], Array], width: Callable[[str], int]
) -> tuple[Table, Ints]:
    """Read rows of varying size, all at once, and say where each ends.

    `values(type)[position]` is the value at a position, and it takes up `width(type)` positions. Rows that leave
    the data raise IndexError.
    """
    table, at = Table({}), starts
    for column in element.properties:
        items, step = values(column.value_type), width(column.value_type)
        if column.length_type is None:
            table.scalars[column.name] = items[at]
            at = at + step
            continue
        declared = values(column.length_type)[at]
        if not (declared.min() >= 0 and declared.sum(dtype=np.float64) <= len(items)):
            raise IndexError(column.name)
        lengths = declared.astype(np.int64)
        at = at + width(column.length_type)
        table.lists[column.name] = lengths, items[np.repeat(at, lengths) + step * ragged_range(lengths)]
        at = at + step * lengths
    return table, at


def _ascii_tables(data: bytes, header: Header, names: Collection[str]) -> dict[str, Table]:
    body = data[header.size :]
    lines = list(filter(bytes.strip, body.splitlines()))
    elements = [element for element in header.elements if element.count and element.properties]
    declared = sum(element.count for element in elements)
    if len(lines) != declared:
        cause = "truncated, or a count in the header is too large" if len(lines) < declared else "a count is too small"
        raise TmnfError(f"{cause}: the header declares {declared:,} lines of data and the file has {len(lines):,}")
    # Numpy parses integers five times faster than floats, and voxelised clouds hold nothing else.
    number = np.float64 if body.translate(None, b"0123456789- \t\r\n") else np.int64

    tables, first = {}, 0
    for element in elements:
        if element.name in names:
            rows = lines[first : first + element.count]
            try:
                tables[element.name] = _ascii_table(rows, element, number)
            except (ValueError, IndexError, OverflowError) as error:
                raise TmnfError(_first_fault(data, header, element, first) or str(error)) from error
        first += element.count
    return tables


def _ascii_table(rows: list[bytes], element: Element, number: type[np.number[Any]]) -> Table:
    if element.has_lists:
        words = np.array(b" ".join(rows).split(), number)
        sizes = np.array([len(row.split()) for row in rows])
        table, ends = _walk_rows(element, np.cumsum(sizes) - sizes, lambda _: words, lambda _: 1)
        if not np.array_equal(ends, np.cumsum(sizes)):
            raise ValueError(f"a {element.name} does not have the declared number of values")
        return table
    columns = np.loadtxt(rows, number, comments=None, ndmin=2, encoding="latin-1").T
    return Table({column.name: values for column, values in zip(element.properties, columns, strict=True)})


def _first_fault(data: bytes, header: Header, element: Element, first: int) -> str | None:
    """Describe the first bad line of an element, whose rows start at the `first` line of data."""
    numbered = enumerate(data[header.size :].splitlines(), len(data[: header.size].splitlines()) + 1)
    rows = [(number, line) for number, line in numbered if line.strip()]
    for number, line in rows[first : first + element.count]:
        values = []
        for word in line.split():
            try:
                values.append(float(word))
            except ValueError:
                hint = " (PLY has decimal points, and spaces between values)" if b"," in word or b";" in word else ""
                return f"line {number}: {word[:40].decode(errors='replace')!r} is not a number{hint}"
        expected = 0
        for column in element.properties:
            if column.length_type and expected < len(values) and 0 <= values[expected] < 2**32:
                expected += int(values[expected])
            expected += 1
        if len(values) != expected:
            cut = "truncated: " if number == rows[-1][0] and len(values) < expected else ""
            return f"{cut}line {number} has {len(values)} values where a {element.name} needs {expected}"
    return None


def _binary_tables(data: bytes, header: Header, names: Collection[str]) -> dict[str, Table]:
    tables, at = {}, header.size
    for element in header.elements:
        if not (element.count and element.properties):
            continue
        try:
            table, at = _binary_table(data, at, element)
        except IndexError as error:
            raise TmnfError(
                f"truncated, or a count in the header is too large: the file ends within its {element.count:,} "
                f"rows of '{element.name}'"
            ) from error
        if element.name in names:
            tables[element.name] = table
    # Some writers end a binary file with a line break.
    if data[at:] not in (b"", b"\n", b"\r\n"):
        raise TmnfError(f"a count is too small or a type is wrong: {len(data) - at:,} bytes follow the declared data")
    return tables


def _binary_table(data: bytes, start: int, element: Element) -> tuple[Table, int]:
    """An element and where it ends. One that leaves the data raises IndexError."""
    smallest = np.dtype([(column.name, column.length_type or column.value_type) for column in element.properties])
    end = start + element.count * smallest.itemsize
    if end > len(data):
        raise IndexError(element.name)
    if not element.has_lists:
        rows = np.frombuffer(data, smallest, element.count, start)
        return Table({column.name: rows[column.name] for column in element.properties}), end

    def width(code: str) -> int:
        return np.dtype(code).itemsize

    def at_every_byte(code: str) -> Array:
        return np.ndarray((len(data) - width(code) + 1,), code, data, strides=(1,))

    table, ends = _walk_rows(element, _row_starts(data, start, element, at_every_byte), at_every_byte, width)
    return table, int(ends[-1])


def _row_starts(data: bytes, start: int, element: Element, values: Callable[[str], Array]) -> Ints:
    """Where each binary row starts, which depends on the lengths of all lists before it."""
    # For each property: the lengths (None for a scalar), the size of a length, the size of a value.
    layout = [
        (
            values(column.length_type) if column.length_type else None,
            np.dtype(column.length_type).itemsize if column.length_type else 0,
            np.dtype(column.value_type).itemsize,
        )
        for column in element.properties
    ]

    def row_end(at: int) -> int:
        for lengths, length_size, size in layout:
            at += size if lengths is None else length_size + size * abs(lengths.item(at))
        if at > len(data):
            raise IndexError(element.name)
        return at

    # Most meshes are all triangles or all quadrilaterals, so first try rows that are all like the first.
    stride = row_end(start) - start
    if start + stride * element.count <= len(data):
        starts, offset = start + stride * np.arange(element.count), 0
        for lengths, length_size, size in layout:
            if lengths is not None and (lengths[starts + offset] != lengths[start + offset]).any():
                break
            offset += size if lengths is None else length_size + size * abs(lengths.item(start + offset))
        else:
            return starts
    starts = np.empty(element.count, np.int64)
    for row in range(element.count):
        starts[row], start = start, row_end(start)
    return starts
