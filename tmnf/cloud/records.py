"""Laying a cloud out as the rows of a file, in pieces so that a large cloud is never copied whole."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from typing import BinaryIO

import numpy as np

from tmnf.arrays import Array
from tmnf.cloud.cloud import AXES, Notes
from tmnf.cloud.columns import exactly_as

_PIECE_ROWS = 1 << 16
_FLOAT32_EXACT = 1 << 24
_WIDENED = {"b1": "u1", "f2": "f4"}
# This is the limit in LAS.
_MAX_NAME = 32


def pieces(count: int) -> Iterator[slice]:
    """Yield slices that cover `count` rows."""
    return (slice(first, first + _PIECE_ROWS) for first in range(0, count, _PIECE_ROWS))


def position_type(points: Array) -> str:
    """Return float32's code, or float64's if float32 would change a coordinate."""
    if points.dtype.kind in "iu" and max(-int(points.min(initial=0)), int(points.max(initial=0))) <= _FLOAT32_EXACT:
        return "<f4"
    return "<f8" if any(exactly_as(points[rows], "<f4") is None for rows in pieces(len(points))) else "<f4"


def row_type(points: Array, attributes: Mapping[str, Array]) -> np.dtype[np.void]:
    """Return the little-endian record of x, y, z and the attributes, which keep their types."""
    position = position_type(points)
    fields = [(name, "<" + values.dtype.str[1:]) for name, values in attributes.items()]
    return np.dtype([*((axis, position) for axis in AXES), *fields])


def write_rows(file: BinaryIO, layout: np.dtype[np.void], points: Array, attributes: Mapping[str, Array]) -> None:
    """Write each point as a binary record."""
    columns = dict(zip(AXES, points.T, strict=True)) | dict(attributes)
    for rows in pieces(len(points)):
        records = np.empty(len(points[rows]), layout)
        for name, values in columns.items():
            records[name] = values[rows]
        file.write(records.data)


def portable(attributes: Mapping[str, Array]) -> tuple[dict[str, Array], Notes]:
    """Give attributes the names and types that every format's header can declare."""
    kept: dict[str, Array] = {}
    notes = []
    for name, values in attributes.items():
        plain = re.sub(r"\W+", "_", name.removesuffix("]"), flags=re.ASCII)[:_MAX_NAME]
        spare_names = (f"attribute_{number}" for number in itertools.count(len(kept)))
        while plain.lower() in (*AXES, "", "_") or plain in kept or (plain != name and plain in attributes):
            plain = next(spare_names)
        if plain != name:
            notes.append(f"wrote the attribute {name!r} as {plain}")
        kept[plain] = values.astype(_WIDENED.get(values.dtype.str[1:], values.dtype), copy=False)
    return kept, tuple(notes)


def left_out(format_name: str, attributes: Collection[str], kept: Collection[str]) -> Notes:
    """Return a note on the attributes that a format has no place for, if there are any."""
    lost = [name for name in attributes if name not in kept]
    return (f"{format_name} cannot hold {', '.join(lost)}",) if lost else ()
