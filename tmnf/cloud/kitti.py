"""KITTI's Velodyne scans: rows of x, y, z and reflectance in float32, with no header."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from tmnf.arrays import Array
from tmnf.cloud.cloud import AXES, Cloud, Format, FormatError, Notes
from tmnf.cloud.columns import cloud_of, exactly_as
from tmnf.cloud.records import left_out, pieces, write_rows

_NAMES = (*AXES, "reflectance")
_ROW = np.dtype([(name, "<f4") for name in _NAMES])
# Other data read as float32 have exponents from all over its range, and measurements do not.
_SMALLEST = 1e-30
_LARGEST = 1e12
# This many values are examined. It is a whole number of rows at each width that is tried.
_SAMPLE_VALUES = 420 * 256
_OTHER_WIDTHS = (5, 3, 6, 7)
_FEWEST_ROWS_TO_COMPARE = 64


def _count(path: Path) -> int:
    size = path.stat().st_size
    sample = np.fromfile(path, "<f4", min(size // 4, _SAMPLE_VALUES))
    magnitudes = np.abs(sample[np.isfinite(sample) & (sample != 0)])
    if size % 4 or (magnitudes < _SMALLEST).any() or (magnitudes > _LARGEST).any():
        raise FormatError(
            "a .bin cloud must be a KITTI scan, with rows of four float32, and this is not: "
            "decode or export it to PLY with the program that made it"
        )
    if width := _other_width(np.nan_to_num(sample, posinf=0, neginf=0), size // 4):
        raise FormatError(
            f"it has {width} columns{', as in nuScenes,' * (width == 5)} where KITTI has 4: convert it with "
            f"numpy.save('out.npy', numpy.fromfile(IN, 'float32').reshape(-1, {width}))"
        )
    if size % _ROW.itemsize:
        raise FormatError(f"truncated, or not a KITTI scan: {size:,} bytes are no whole number of 16-byte points")
    return size // _ROW.itemsize


def _other_width(sample: Array, total: int) -> int | None:
    """Find a row length other than 4 that the values show. The size cannot, since it often suits several."""
    widths = [width for width in _OTHER_WIDTHS if total % width == 0]
    if 5 in widths:
        # The fifth column of nuScenes is the laser's number. In rows of 4, every fifth value is mostly a coordinate.
        is_whole = (sample == np.rint(sample)).reshape(-1, 5)
        if is_whole[:, 4].all() and is_whole[:, :3].mean() < 0.5:
            return 5
    if len(sample) < 4 * _FEWEST_ROWS_TO_COMPARE:
        return None
    # A value is most like the one that lies a whole row further on.
    change = {width: np.abs(sample[width:] - sample[:-width]).mean() for width in (4, *widths)}
    best = min(change, key=lambda width: change[width])
    return best if 2 * change[best] < change[4] else None


def _read(path: Path) -> Cloud:
    rows = np.fromfile(path, _ROW, _count(path))
    return cloud_of({name: rows[name] for name in _NAMES})


def _write(file: BinaryIO, cloud: Cloud) -> Notes:
    points = cloud.points
    if max(-float(points.min(initial=0)), float(points.max(initial=0))) > _LARGEST:
        raise FormatError(f"a KITTI scan cannot hold coordinates beyond {_LARGEST:g}: write a PLY file")
    source = next((name for name in ("reflectance", "intensity") if name in cloud.attributes), "")
    reflectance = cloud.attributes.get(source, np.broadcast_to(np.float32(0), len(points)))
    write_rows(file, _ROW, points, {"reflectance": reflectance})
    notes = left_out("KITTI", cloud.attributes, [source])
    moves = (np.abs(points[rows].astype(np.float32) - points[rows]).max() for rows in pieces(len(points)))
    if moved := max(moves, default=0):
        notes += (f"KITTI's float32 moved coordinates by up to {moved:.3g}",)
    if exactly_as(reflectance, "<f4") is None:
        notes += (f"KITTI's float32 rounded the {source}",)
    return notes


KITTI = Format(_read, _count, _write)
