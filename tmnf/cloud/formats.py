"""Reading and writing point clouds in the format that a file's extension names."""

import pkgutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tmnf.arrays import Array
from tmnf.cloud.cloud import Cloud, Format, FormatError, Notes, naming
from tmnf.cloud.foreign import ADVICE, check_signature
from tmnf.errors import TmnfError
from tmnf.files import atomic_write, is_stream

__all__ = ["Cloud", "check_writable_format", "count_points", "is_cloud", "read_cloud", "write_cloud"]

# These are names, so that a format's library is imported only when it is used.
_FORMATS = {
    ".ply": "ply:PLY",
    ".las": "las:LAS",
    ".laz": "las:LAZ",
    ".pcd": "pcd:PCD",
    ".npy": "npy:NPY",
    ".xyz": "xyz:XYZ",
    ".txt": "xyz:XYZ",
    ".csv": "xyz:CSV",
    ".pts": "xyz:PTS",
    ".bin": "kitti:KITTI",
}


def is_cloud(path: Path) -> bool:
    """Tell whether the extension is a cloud's or a mesh's, read or not. A TMNF stream may also be named .bin."""
    return path.suffix.lower() in _FORMATS.keys() | ADVICE.keys()


def read_cloud(path: Path) -> Cloud:
    """Read a cloud's points in file order, with any duplicates."""
    with naming(path):
        return _reader(path).read(path)


def count_points(path: Path) -> int | None:
    """Return the number of rows, those of NaN included, if the header or the size tells it.

    The data are not read, so a huge file can be refused quickly. A pipe is left alone, since it can be read only once.
    """
    with naming(path):
        return None if is_stream(path) else _reader(path).count(path)


def check_writable_format(path: Path) -> None:
    """Refuse, before any work, an output whose extension promises a format that is not written."""
    _writer(path)


def write_cloud(
    path: Path, points: Array, attributes: Mapping[str, Array] | None = None, las_header: bytes | None = None
) -> Notes:
    """Write a cloud atomically, and return notes on what the file could not hold. Equal values give equal bytes."""
    columns = {name: np.asarray(values) for name, values in (attributes or {}).items()}
    write = _writer(path).write
    with atomic_write(path) as file:
        try:
            return write(file, Cloud(points, columns, las_header=las_header))
        except FormatError as error:
            raise TmnfError(f"{path}: {error}") from error


def _extension(path: Path) -> str:
    return ".ply" if is_stream(path) or not is_cloud(path) else path.suffix.lower()


def _format(extension: str) -> Format:
    found: Format = pkgutil.resolve_name(f"tmnf.cloud.{_FORMATS[extension]}")
    return found


def _reader(path: Path) -> Format:
    extension = _extension(path)
    if extension in ADVICE:
        raise FormatError(ADVICE[extension])
    if not is_stream(path):
        check_signature(path, extension)
    return _format(extension)


def _writer(path: Path) -> Format:
    extension = _extension(path)
    if extension in ADVICE:
        raise TmnfError(f"{path}: {extension} files are not written: write one of {' '.join(_FORMATS)}, and convert it")
    return _format(extension)
