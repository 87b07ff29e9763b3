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


def frame_paths(name: str | Path, numbers: Sequence[int] | None) -> list[Path]:
    """Where frames have numbers, `%04d` and its like stand for them and `%%` for a percent sign, as in tmc3."""
    if numbers is None:
        return [Path(name)]
    paths = [Path(numbered(str(name), number)) for number in numbers]
    if len(set(paths)) < len(paths):
        raise TmnfError(f"{name}: {len(paths)} frames need a name with their number in it, such as frame_%04d.ply")
    return paths
