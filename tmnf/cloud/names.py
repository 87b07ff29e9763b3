"""The file names of numbered frames."""

import re
from collections.abc import Sequence
from pathlib import Path

from tmnf.errors import TmnfError

_FIELD = re.compile(r"%%|%\d{0,3}d")


def numbered(name: str, number: int) -> str:
    return _FIELD.sub(lambda field: "%" if field[0] == "%%" else field[0] % number, name)


def number_field(name: str) -> str | None:
    """The first `%04d`, or its like, in a name."""
    return next((field for field in _FIELD.findall(name) if field != "%%"), None)


def as_printf(name: str) -> str:
    """With each stray percent sign doubled, for programs that hand the name to printf."""
    return re.sub(f"{_FIELD.pattern}|%", lambda field: "%%" if field[0] == "%" else field[0], name)


def frame_path(name: str | Path, number: int, numbers: Sequence[int] | None) -> Path:
    """Return the file of one of these frames. `%04d` and its like stand for its number and `%%` for a percent sign."""
    if numbers is None:
        return Path(name)
    if len(numbers) > 1 and not number_field(str(name)):
        raise TmnfError(f"{name}: {len(numbers)} frames need a name with their number in it, such as frame_%04d.ply")
    return Path(numbered(str(name), number))


def frame_paths(name: str | Path, numbers: Sequence[int] | None) -> list[Path]:
    """Return the files of these frames. Without numbers, the name is taken as it is."""
    return [frame_path(name, number, numbers) for number in numbers or [0]]


def frame_numbers(first: int | None, count: int) -> range | None:
    """Return the frames' numbers, or None for a single cloud whose file name is taken as it is."""
    return None if first is None and count == 1 else range(first or 0, (first or 0) + count)
