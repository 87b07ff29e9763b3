"""The data of a binary PLY file, held to what its header declares."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from tmnf.arrays import Array, Ints
from tmnf.cloud.cloud import FormatError, Notes
from tmnf.cloud.ply_body import FEWEST_CORNERS, Table, walk_rows
from tmnf.cloud.ply_header import Element, Header

# A few zeros are no padding: they could be the end of data that were shifted.
_PADDING = re.compile(rb"\s*|[\0\s]{8,}|\s*comment[ -~\s]*")
_USUAL_CORNERS = (3, 4)


def read_binary(data: bytes, header: Header, names: Collection[str]) -> tuple[dict[str, Table], Notes]:
    """Read the named elements. A fault in later ones is only noted, if it leaves no doubt where these end."""
    elements = [element for element in header.elements if element.count and element.properties]
    last = max(index for index, element in enumerate(elements) if element.name in names)
    tables = {}
    at = header.size
    for element in elements[: last + 1]:
        try:
            tables[element.name], at = _table(data, at, element)
        except IndexError as error:
            raise FormatError(
                f"truncated, or a count in the header is too large: the file ends within its {element.count:,} "
                f"rows of '{element.name}'"
            ) from error
    following = header.after(elements[last])
    vertex = header.element("vertex")
    if following and following.count and data[at : at + 1] == b"\0":
        # A surplus vertex takes 12 of a triangle's 13 bytes. The last reads as an empty face, so the sizes agree.
        earlier = at - _shortest_row(vertex).itemsize
        if data[earlier] == FEWEST_CORNERS and _starts_at(data, earlier, following, vertex.count, is_cut=False):
            raise FormatError("the vertex count is too large: the last vertex lies among the faces")
    spare = _spare_bytes(data, at, elements[last + 1 :])
    if spare is not None and _PADDING.fullmatch(data, len(data) - spare):
        # Some writers end a binary file with a line break.
        return tables, (f"skipped {spare:,} bytes after the data",) if data[len(data) - spare :].strip() else ()
    if following and _starts_at(data, at, following, vertex.count, spare is None):
        return tables, (f"the {following.name} count is off",)
    if spare is None:
        raise FormatError(f"a count or a type is wrong: no {elements[last + 1].name} starts where the first should")
    raise FormatError(f"a count is too small or a type is wrong: {spare:,} bytes follow the declared data")


def _starts_at(data: bytes, at: int, element: Element, vertex_count: int, is_cut: bool) -> bool:
    """Tell whether a damaged element starts where it should. If not, the rows before it were misread."""
    try:
        first_row = _table(data, at, replace(element, count=1))[0]
    except IndexError:
        # The file ends within the row, so only the length of a face can be checked.
        return is_cut and (at == len(data) or element.name != "face" or data[at] in _USUAL_CORNERS)
    if element.name != "face" or not first_row.lists:
        return is_cut
    corners = next(iter(first_row.lists.values()))[1]
    return bool(len(np.unique(corners)) >= FEWEST_CORNERS and corners.min() >= 0 and corners.max() < vertex_count)


def _spare_bytes(data: bytes, at: int, elements: list[Element]) -> int | None:
    """Count the bytes after the elements, or return None if the file ends within them."""
    try:
        for element in elements:
            end = _shortest_end(data, at, element)
            if element.has_lists:
                last_row = int(_row_starts(data, at, element, partial(_at_every_byte, data))[-1])
                end = _table(data, last_row, replace(element, count=1))[1]
            at = end
    except IndexError:
        return None
    return len(data) - at


def _shortest_row(element: Element) -> np.dtype[np.void]:
    return np.dtype([(column.name, column.length_type or column.value_type) for column in element.properties])


def _shortest_end(data: bytes, start: int, element: Element) -> int:
    """Return where an element ends if its lists are empty. One that leaves the data raises IndexError."""
    end = start + element.count * _shortest_row(element).itemsize
    if end > len(data):
        raise IndexError(element.name)
    return end


def _table(data: bytes, start: int, element: Element) -> tuple[Table, int]:
    """Return an element and where it ends. One that leaves the data raises IndexError."""
    end = _shortest_end(data, start, element)
    if not element.has_lists:
        rows = np.frombuffer(data, _shortest_row(element), element.count, start)
        return Table({column.name: rows[column.name] for column in element.properties}), end
    values = partial(_at_every_byte, data)
    table, ends = walk_rows(element, _row_starts(data, start, element, values), values, _width)
    return table, int(ends[-1])


def _width(code: str) -> int:
    return np.dtype(code).itemsize


def _at_every_byte(data: bytes, code: str) -> Array:
    return np.ndarray((len(data) - _width(code) + 1,), code, data, strides=(1,))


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
