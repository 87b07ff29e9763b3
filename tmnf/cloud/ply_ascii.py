"""The data of an ASCII PLY file, held to what its header declares."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from tmnf.cloud.cloud import FormatError, Notes, counted
from tmnf.cloud.ply_body import FEWEST_CORNERS, Table, walk_rows
from tmnf.cloud.ply_header import Element, Header
from tmnf.cloud.text_rows import first_fault, is_number, number_type, parse_columns, with_standard_nan

_COMMENT = re.compile(rb"comment\b[^\r\n]*")


def read_ascii(data: bytes, header: Header, names: Collection[str]) -> tuple[dict[str, Table], Notes]:
    """Read the named elements. A fault in the others is only noted, if it leaves no doubt where these lie."""
    body, comments = _COMMENT.subn(b"", with_standard_nan(data[header.size :]).rstrip(b"\0\x1a"))
    notes = [f"skipped {counted(comments, 'comment')} among the data"] if comments else []
    lines = list(filter(bytes.strip, body.splitlines()))
    elements = [element for element in header.elements if element.count and element.properties]
    declared = sum(element.count for element in elements)
    sizes = f"the header declares {declared:,} lines of data and the file has {len(lines):,}"

    tables = {}
    first = 0
    for index, element in enumerate(elements):
        end = first + element.count
        if element.name in names:
            # If more should follow and the last line has no end, its last number may have been cut.
            if end > len(lines) or (end == len(lines) < declared and not body[-1:].isspace()):
                raise FormatError(f"truncated, or a count in the header is too large: {sizes}")
            try:
                tables[element.name] = _ascii_table(lines[first:end], element, number_type(body))
            except (ValueError, IndexError, OverflowError) as error:
                header_lines = len(data[: header.size].splitlines())
                raise FormatError(_describe_fault(body, header_lines, element, first) or str(error)) from error
            before = elements[index - 1] if index else None
            after = header.after(element)
            if len(lines) != declared and (
                _is_border_in_doubt(element, lines[first], before, lines[max(first - 1, 0) : first])
                or _is_border_in_doubt(element, lines[end - 1], after, lines[end : end + 1])
            ):
                cause = "truncated, or a count is too large" if len(lines) < declared else "a count is too small"
                raise FormatError(f"{cause}: {sizes}")
        first = end
    if len(lines) != declared:
        others = [element.name for element in header.elements if element.properties and element.name not in names]
        extra = f"skipped {counted(len(lines) - declared, 'line')} after the data"
        notes.append(f"the {' or '.join(others)} count is off" if others else extra)
    return tables, tuple(notes)


def _is_border_in_doubt(element: Element, inside: bytes, neighbour: Element | None, outside: Sequence[bytes]) -> bool:
    """Tell whether the element's outermost line could be its neighbour's, or the line beyond it could be its own."""
    if neighbour and _is_row_of(neighbour, inside):
        return True
    return any(_is_row_of(element, line) and not (neighbour and _is_row_of(neighbour, line)) for line in outside)


def _is_row_of(element: Element, line: bytes) -> bool:
    words = line.split()
    is_too_short = element.name == "face" and len(words) <= FEWEST_CORNERS
    return all(map(is_number, words)) and len(words) == _values_needed(element, words) and not is_too_short


def _values_needed(element: Element, words: Sequence[bytes]) -> int:
    needed = 0
    for column in element.properties:
        if column.length_type and needed < len(words) and 0 <= float(words[needed]) < 2**32:
            needed += int(float(words[needed]))
        needed += 1
    return needed


def _ascii_table(rows: list[bytes], element: Element, number: type[np.number[Any]]) -> Table:
    if element.has_lists:
        words = np.array(b" ".join(rows).split(), number)
        sizes = np.array([len(row.split()) for row in rows])
        table, ends = walk_rows(element, np.cumsum(sizes) - sizes, lambda _: words, lambda _: 1)
        if not np.array_equal(ends, np.cumsum(sizes)):
            raise ValueError(f"a {element.name} does not have the declared number of values")
        return table
    columns = parse_columns(rows, number)
    return Table({column.name: values for column, values in zip(element.properties, columns, strict=True)})


def _describe_fault(body: bytes, header_lines: int, element: Element, first: int) -> str | None:
    """Describe the first bad line of an element, whose rows start at the `first` line of data."""
    rows = [(number, line) for number, line in enumerate(body.splitlines(), header_lines + 1) if line.strip()]
    numbered = ((number, line.split()) for number, line in rows[first : first + element.count])
    hint = "PLY has decimal points, and spaces between values"
    return first_fault(numbered, partial(_values_needed, element), element.name, hint)
