"""Numpy's .npy files: an N x 3 or wider table, or N records with fields x, y and z."""

from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy_format

from tmnf.arrays import Array
from tmnf.cloud.cloud import COLOURS, Cloud, Format, FormatError, Notes, damaged
from tmnf.cloud.columns import cloud_of, guess_names, scalar_columns
from tmnf.cloud.records import portable, row_type, write_rows


def _mapped(path: Path) -> Array:
    """Mapping reads no data and never unpickles, and it holds the header to the file's size."""
    try:
        array: Array = npy_format.open_memmap(path, "r")
    except (ValueError, OverflowError, TypeError, SyntaxError, TokenError) as error:
        raise damaged("a .npy file of plain numbers", error) from error
    if array.dtype.names:
        return array.reshape(-1)
    if not _holds_numbers(array):
        raise FormatError(f"it holds {array.dtype}, where a cloud has integers or floats of up to 64 bits")
    if array.ndim != 2:
        raise FormatError(f"its shape is {array.shape}, not N x 3: save one cloud, with array.reshape(-1, 3)")
    if 3 <= len(array) < array.shape[1]:
        raise FormatError(f"its shape is {array.shape}, not N x 3: if its columns are the points, save array.T")
    return array


def _holds_numbers(array: Array) -> bool:
    return array.dtype.kind in "iufb" and array.itemsize <= 8


def _read(path: Path) -> Cloud:
    array = np.array(_mapped(path))
    if not array.size:
        raise FormatError("the cloud is empty")
    if array.dtype.names is None:
        names, notes = guess_names(list(array.T))
        cloud = cloud_of(dict(zip(names, array.T, strict=True)), notes)
        colours = {name: cloud.attributes[name].astype(np.uint8) for name in COLOURS if name in names}
        return replace(cloud, attributes=cloud.attributes | colours)
    columns: dict[str, Array] = {}
    dropped = []
    for name in array.dtype.names:
        values = array[name]
        if not _holds_numbers(values):
            dropped.append(f"dropped the field {name!r}, which holds no plain numbers")
        elif name in ("rgb", "color", "colour") and values.shape[1:] == (3,):
            columns |= dict(zip(COLOURS, values.T, strict=True))
        else:
            columns |= scalar_columns(name, values)
    return cloud_of(columns, dropped)


def _write(file: BinaryIO, cloud: Cloud) -> Notes:
    attributes, notes = portable(cloud.attributes)
    layout = row_type(cloud.points, attributes)
    if attributes:
        header = {"descr": layout.descr, "shape": (len(cloud.points),)}
    else:
        header = {"descr": layout["x"].str, "shape": cloud.points.shape}
    npy_format.write_array_header_1_0(file, header | {"fortran_order": False})
    write_rows(file, layout, cloud.points, attributes)
    return notes


NPY = Format(_read, lambda path: len(_mapped(path)), _write)
