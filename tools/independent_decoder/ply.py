"""The output file, which is binary little-endian PLY."""

import re
import sys
from pathlib import Path

import numpy as np

from independent_decoder.attributes import Values
from independent_decoder.decoder import DecodedFrame

PLY_TYPES = {
    "u1": "uchar",
    "i1": "char",
    "u2": "uint16",
    "i2": "int16",
    "u4": "uint32",
    "i4": "int32",
    "u8": "uint64",
    "i8": "int64",
    "f4": "float",
    "f8": "float64",
}
# PLY has no binary16 and no truth value. These types hold all their values.
WIDER_TYPES = {"f2": "f4", "b1": "u1"}


def write_ply(path: Path, frame: DecodedFrame) -> None:
    """Write double x, y and z, and then a property for each column."""
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(frame.points)}"]
    lines += [f"property double {axis}" for axis in "xyz"]
    fields = list(frame.points.astype("<f8").T)
    for name, values in _properties(frame).items():
        own_type = f"{values.dtype.kind}{values.dtype.itemsize}"
        written_type = WIDER_TYPES.get(own_type, own_type)
        lines.append(f"property {PLY_TYPES[written_type]} {name}")
        fields.append(values.astype(f"<{written_type}"))
    path.write_bytes("\n".join([*lines, "end_header", ""]).encode("ascii") + np.rec.fromarrays(fields).tobytes())


def _properties(frame: DecodedFrame) -> dict[str, Values]:
    """The columns by their names in PLY, which are words of ASCII. One is left out if its changed name is taken."""
    taken = {column.name for column in frame.columns}
    properties = {}
    for column in frame.columns:
        name = re.sub(r"\W+", "_", column.name.removesuffix("]"), flags=re.ASCII) or "_"
        if name == column.name or name not in taken:
            properties[name] = column.values
            taken.add(name)
        else:
            print(f"independent_decoder: left out {column.name!r}, since the name {name} is taken", file=sys.stderr)
    return properties
