"""Turning a file's columns into a cloud, so that all formats treat names and missing points alike."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from tmnf.arrays import Array, Bools
from tmnf.cloud.cloud import AXES, COLOURS, NORMALS, Cloud, FormatError, Notes, counted

PCL_NORMALS = ("normal_x", "normal_y", "normal_z")
_SYNONYMS = {
    COLOURS: (COLOURS, ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue")),
    NORMALS: (NORMALS, PCL_NORMALS, ("normalx", "normaly", "normalz")),
}
_FLOAT64_EXACT = 1 << 53
# A wider table without names is an image or a raster.
_MAX_UNNAMED_COLUMNS = 32
# Normals that were printed with two decimals still have a length of 1 to this tolerance.
_UNIT_TOLERANCE = 0.02


def cloud_of(columns: Mapping[str, Array], notes: Sequence[str] = ()) -> Cloud:
    """Make a cloud of named columns. Rows with NaN in a coordinate are no points, and are skipped."""
    names = _by_lower_case(columns)
    if missing := [axis for axis in AXES if axis not in names]:
        raise FormatError(f"its points have no {', '.join(missing)} coordinate")
    axes = [columns[names[axis]] for axis in AXES]
    if not len(axes[0]):
        raise FormatError("the cloud is empty")
    is_point = _rows_with_positions(axes)
    count = int(np.count_nonzero(is_point))
    skipped = len(is_point) - count
    kept = is_point if skipped else slice(None)
    points = np.empty((count, 3), order="F")  # The metrics search axis by axis.
    for index, values in enumerate(axes):
        points[:, index] = values[kept]
    attributes = {
        name: values[kept].astype(values.dtype.newbyteorder("="), copy=False)
        for name, values in columns.items()
        if name not in [names[axis] for axis in AXES]
    }
    if skipped:
        notes = [*notes, f"skipped {counted(skipped, 'row')} of NaN"]
    return Cloud(points, _with_common_names(attributes), tuple(notes), skipped)


def scalar_columns(name: str, values: Array) -> dict[str, Array]:
    """Split a field that has several values for each point into `name[0]`, `name[1]` and so on."""
    if values.ndim == 1:
        return {name: values}
    return {f"{name}[{index}]": column for index, column in enumerate(values.reshape(len(values), -1).T)}


def guess_names(columns: Sequence[Array]) -> tuple[list[str], Notes]:
    """Name a table's columns: x, y, z, and then normals and colour where only one run of three columns can be them."""
    if not 3 <= len(columns) <= _MAX_UNNAMED_COLUMNS:
        raise FormatError(f"it has {counted(len(columns), 'column')}, where a cloud has x, y, z and a few attributes")
    names = [*AXES, *(f"column_{number}" for number in range(4, len(columns) + 1))]
    notes = []
    for triple, is_like in ((NORMALS, _are_unit_vectors), (COLOURS, _are_bytes)):
        free = [at for at in range(3, len(columns) - 2) if not set(names[at : at + 3]) & set(NORMALS)]
        found = [at for at in free if is_like(np.stack(columns[at : at + 3], dtype=np.float64))]
        if len(found) > 1:  # A constant column beside a colour is an alpha, or an unused intensity.
            found = [at for at in found if all(column.min() < column.max() for column in columns[at : at + 3])]
        if len(found) == 1:
            names[found[0] : found[0] + 3] = triple
            notes.append(f"took columns {found[0] + 1} to {found[0] + 3} for {', '.join(triple)}")
    return names, tuple(notes)


def exactly_as(values: Array, code: np.dtype[np.generic] | str) -> Array | None:
    """Return the values in another type, or None if that would change one."""
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(code, copy=False)
        return converted if converted is values or np.array_equal(converted, values, equal_nan=True) else None


def _by_lower_case(columns: Mapping[str, Array]) -> dict[str, str]:
    """Map names in lower case to the file's spelling. Of `x` and `X`, the first is meant."""
    return {name.lower(): name for name in columns} | {name: name for name in columns if name.islower()}


def _rows_with_positions(axes: Sequence[Array]) -> Bools:
    is_point = np.ones(len(axes[0]), bool)
    for values in axes:
        if values.dtype.kind == "f":
            is_point[np.isnan(values)] = False
        elif values.itemsize == 8 and max(-int(values.min()), int(values.max())) > _FLOAT64_EXACT:
            raise FormatError("a coordinate is beyond 2^53, where float64 would round it: subtract an offset")
    if not is_point.any():
        raise FormatError(f"the cloud is empty: it has only NaN in its {counted(len(is_point), 'row')}")
    for values in axes:
        if len(rows := np.flatnonzero(np.isinf(values) & is_point)):
            raise FormatError(f"point {rows[0] + 1:,} has a coordinate that is not finite")
    return is_point


def _with_common_names(attributes: dict[str, Array]) -> dict[str, Array]:
    """Call colour red, green and blue, and normals nx, ny and nz, whatever the file calls them."""
    names = _by_lower_case(attributes)
    renamed: dict[str, str] = {}
    for common, spellings in _SYNONYMS.items():
        found = next((spelling for spelling in spellings if all(name in names for name in spelling)), None)
        if found and not set(common) - set(found) & set(names):
            renamed |= {names[name]: new for name, new in zip(found, common, strict=True)}
    attributes = {renamed.get(name, name): values for name, values in attributes.items()}
    packed = next((name for name in attributes if re.fullmatch("rgba?", name, re.IGNORECASE)), None)
    if packed and attributes[packed].itemsize == 4 and not {*COLOURS, "alpha"} & set(attributes):
        # PCL and ROS pack a colour as 0xAARRGGBB, and often declare those bits a float.
        bits = attributes.pop(packed).view(np.uint32)
        shifts = {"red": 16, "green": 8, "blue": 0} | ({"alpha": 24} if packed.lower() == "rgba" else {})
        attributes |= {name: (bits >> shift).astype(np.uint8) for name, shift in shifts.items()}
    return attributes


def _are_unit_vectors(vectors: Array) -> bool:
    """Tools give a normal that they could not estimate as zeros or NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.linalg.norm(vectors, axis=0)
    known = lengths[lengths > 0]
    return bool(len(known) and (np.abs(known - 1) < _UNIT_TOLERANCE).all())


def _are_bytes(values: Array) -> bool:
    return exactly_as(values, "u1") is not None
