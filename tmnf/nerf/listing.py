"""A listing is what a scene's files say about its photographs, in any layout, before the images are looked at."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tmnf.arrays import Floats
from tmnf.errors import TmnfError
from tmnf.nerf.lenses import Lens, Size

_MAX_NAMED = 3


class Mask(NamedTuple):
    """A mask is a picture that marks pixels of a photograph as not to be used."""

    path: Path
    hides_black: bool


class Entry(NamedTuple):
    """An entry is one listed photograph."""

    name: str
    path: Path
    """The file may be absent."""
    mask: Mask | None
    pose: Floats
    """This takes camera to world coordinates. The camera looks along its -z, with y up."""
    lens: Callable[[Size], Lens]
    """This gives the lens for the image's size, since a listing need not state one."""
    is_from_colmap: bool
    """COLMAP finds poses for the pixels as they are stored, whatever rotation EXIF asks for."""


def some_of(names: Sequence[str]) -> str:
    return "; ".join(names[:_MAX_NAMED]) + f" and {len(names) - _MAX_NAMED} more" * (len(names) > _MAX_NAMED)


def refuse(path: Path, what: str, faults: Sequence[str]) -> None:
    """Name the first few faults of a listing, if it has any."""
    if faults:
        raise TmnfError(f"{path}: {what}: {some_of(faults)}")
