"""XYZ and PTS text: a point on each line, and in PTS a count above each scan."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tmnf.arrays import Array
from tmnf.cloud.cloud import AXES, COLOURS, Cloud, Format, FormatError, Notes, counted
from tmnf.cloud.columns import cloud_of, exactly_as, guess_names
from tmnf.cloud.records import left_out, pieces, portable
from tmnf.cloud.xyz_text import COMMENT_MARKS, Text, parse_text, split

_AXIS_NAMES = {
    "x": ("x", "easting", "east", "longitude", "lon"),
    "y": ("y", "northing", "north", "latitude", "lat"),
    "z": ("z", "elevation", "elev", "height", "altitude", "alt"),
}
_UNIT = re.compile(rb"\s*(?:\([^)]*\)|\[[^\]\d]*\])")
_PTS_NAMES = {4: (*AXES, "intensity"), 7: (*AXES, "intensity", *COLOURS)}
_INTEGER_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "i8")


def _read(path: Path, is_pts: bool) -> Cloud:
    text = parse_text(path.read_bytes())
    names = _declared_names(text)
    notes = text.notes
    prose = [line for line in text.titles[: -1 if names else None] if not line.startswith(COMMENT_MARKS)]
    if prose:
        notes += (f"skipped {counted(len(prose), 'line')} of text above the points",)
    if names is None:
        names, guesses = _undeclared_names(text, is_pts)
        notes += guesses
    columns = {name: values for name, values in zip(names, text.columns, strict=True) if values is not None}
    notes += tuple(f"dropped the column {name!r}, which holds no numbers" for name in names if name not in columns)
    cloud = cloud_of(columns, notes)
    return replace(cloud, attributes={name: _narrowest(values) for name, values in cloud.attributes.items()})


def _declared_names(text: Text) -> list[str] | None:
    """Return the columns' names from the last title that names x, y and z, if there is one."""
    width = len(text.columns)
    for line in reversed(text.titles):
        names = _names_in(line)
        if set(AXES) <= set(names):
            if len(names) == width and len(set(names)) == width:
                return [name or f"column_{number}" for number, name in enumerate(names, 1)]
            if not line.startswith(COMMENT_MARKS):
                raise FormatError(f"its header does not give each of the {width} columns a name of its own")
    last = text.titles[-1] if text.titles else COMMENT_MARKS[0]
    if width > 3 and not last.startswith(COMMENT_MARKS) and len(_names_in(last)) == width:
        raise FormatError(f"its header does not say which of the {width} columns are x, y and z: name them so")
    return None


def _undeclared_names(text: Text, is_pts: bool) -> tuple[list[str], Notes]:
    columns = [values for values in text.columns if values is not None]
    if len(columns) < len(text.columns):
        raise FormatError("a column holds no numbers: add a header line that names all, such as 'x y z label'")
    if is_pts and len(columns) in _PTS_NAMES:
        return list(_PTS_NAMES[len(columns)]), ()
    first = columns[0]
    if len(columns) > 3 and len(first) > 2 and np.array_equal(first[1:], first[:-1] + 1):
        raise FormatError("its first column seems to number the points: add a header line, such as 'id x y z'")
    return guess_names(columns)


def _names_in(line: bytes) -> list[str]:
    line = _UNIT.sub(b"", line.lstrip(b"#/% "))
    separator = next((mark for mark in ";,\t" if mark.encode() in line), None)
    names = [word.decode(errors="replace") for word in split(line, separator)]
    lower = [name.lower() for name in names]
    for axis, synonyms in _AXIS_NAMES.items():
        if found := next((name for name in synonyms if name in lower), None):
            names[lower.index(found)] = axis
    return names


def _narrowest(values: Array) -> Array:
    """Text declares no types, so a column of whole numbers gets the smallest integer type that holds it."""
    narrowed = (exactly_as(values, code) for code in _INTEGER_TYPES)
    return next((narrow for narrow in narrowed if narrow is not None), values.copy())


def _write_xyz(file: BinaryIO, cloud: Cloud, delimiter: str) -> Notes:
    attributes, notes = portable(cloud.attributes)
    names = delimiter.join([*AXES, *attributes])
    if delimiter == ",":
        file.write(f"{names}\n".encode())
    elif attributes:
        file.write(f"# {names}\n".encode())
    _write_rows(file, cloud.points, attributes.values(), delimiter)
    return notes


def _write_pts(file: BinaryIO, cloud: Cloud) -> Notes:
    """PTS knows its columns by their number: x y z, then intensity, then red, green and blue."""
    intensity = [name for name in ("intensity", "reflectance") if name in cloud.attributes][:1]
    colours = list(COLOURS) if set(COLOURS) <= set(cloud.attributes) else []
    columns = [cloud.attributes[name] for name in intensity + colours]
    notes = left_out("PTS", cloud.attributes, intensity + colours)
    if colours and not intensity:
        columns.insert(0, np.zeros(len(cloud.points), np.uint8))
        notes += ("wrote an intensity of 0, since PTS has it before the colour",)
    file.write(b"%d\n" % len(cloud.points))
    _write_rows(file, cloud.points, columns, " ")
    return notes


def _write_rows(file: BinaryIO, points: Array, attributes: Iterable[Array], delimiter: str) -> None:
    columns = [*points.T, *attributes]
    for rows in pieces(len(points)):
        words = [_shortest_digits(values[rows]) for values in columns]
        file.write("".join(f"{delimiter.join(row)}\n" for row in zip(*words, strict=True)).encode())


def _shortest_digits(values: Array) -> list[str]:
    """Spell each value with the fewest digits that give the same float64 again."""
    numbers = values.astype(np.uint8) if values.dtype == bool else values
    return [repr(number).removesuffix(".0") for number in numbers.tolist()]


XYZ = Format(partial(_read, is_pts=False), lambda _: None, partial(_write_xyz, delimiter=" "))
CSV = replace(XYZ, write=partial(_write_xyz, delimiter=","))
# A count line tells only of the first scan.
PTS = Format(partial(_read, is_pts=True), lambda _: None, _write_pts)
