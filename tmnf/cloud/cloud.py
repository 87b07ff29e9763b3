"""A point cloud as a file holds it, and what a file format must offer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from tmnf.arrays import Array, Floats
from tmnf.errors import TmnfError

Triple = tuple[float, float, float]
Notes = tuple[str, ...]

AXES = ("x", "y", "z")
COLOURS = ("red", "green", "blue")
NORMALS = ("nx", "ny", "nz")


@dataclass(frozen=True)
class Cloud:
    """N x 3 positions in file order and with any duplicates, and their attributes row for row."""

    points: Floats
    attributes: dict[str, Array] = field(default_factory=dict)
    """Each has its own type. To save memory, it may be a read-only, strided view of the file's data."""
    notes: Notes = ()
    """Short phrases on what was skipped or odd."""
    skipped_points: int = 0
    """The number of rows that held NaN in place of a position."""
    scaling: tuple[Triple, Triple] | None = None
    """A LAS file's scale and offset: each point is integer * scale + offset, exactly in float64."""
    las_header: bytes | None = None
    """What the LAS writer needs to restore a file's grid and coordinate system. See docs/formats.md."""


@dataclass(frozen=True)
class Format:
    """A file format's reader and writer. Their errors do not name the file, since `naming` does that."""

    read: Callable[[Path], Cloud]
    count: Callable[[Path], int | None]
    """It gives the number of rows, if the header or the size tells it."""
    write: Callable[[BinaryIO, Cloud], Notes]


class FormatError(TmnfError):
    """A file does not fit its format, or a cloud does not fit a file. The message does not name the file."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before the cause of a failure."""
    try:
        yield
    except FormatError as error:
        raise TmnfError(f"{path}: {error}") from error
    except OSError as error:
        raise TmnfError(f"{path}: {error.strerror or error}") from error


def damaged(format_name: str, error: BaseException) -> FormatError:
    """Put a library's complaint about a file into one line."""
    cause = " ".join(str(error).split())[:160] or type(error).__name__
    return FormatError(f"truncated, damaged or not {format_name}: {cause}")


def counted(count: int, noun: str) -> str:
    """Return a phrase such as "1 face" or "1,200 faces"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
