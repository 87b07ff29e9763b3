"""This module finds a scene's photographs, and checks their headers against what its listing says of them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageMode

from tmnf.cloud.cloud import counted
from tmnf.errors import TmnfError
from tmnf.nerf.colmap import find_model, read_model
from tmnf.nerf.lenses import Size
from tmnf.nerf.listing import Entry, Mask, refuse, some_of
from tmnf.nerf.transforms import read_transforms
from tmnf.render.camera import Camera

_HOLD_OUT_EVERY = 8
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""These make an image of each EXIF orientation upright."""
_SIDEWAYS = (5, 6, 7, 8)


class Photo(NamedTuple):
    path: Path
    camera: Camera
    """The camera is that of the downscaled image."""
    turn: Image.Transpose | None
    """This turns the stored pixels into those that the camera describes."""
    mask: Mask | None


class Photos(NamedTuple):
    training: list[Photo]
    held_out: list[Photo]
    files: list[Path]
    """These are all the scene's files, which no output may replace."""
    notes: list[str]


class Header(NamedTuple):
    """A header has an image's size as it is stored, and the turn that its EXIF data asks for."""

    size: Size
    turn: Image.Transpose | None

    @classmethod
    def of(cls, image: Image.Image) -> Header:
        # A PNG's own `getexif` would decode the whole image. Pillow turns a TIFF itself.
        orientation = 1 if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        return cls(image.size, _TURNS.get(orientation))

    @property
    def turned_size(self) -> Size:
        return (self.size[1], self.size[0]) if self.turn in [_TURNS[n] for n in _SIDEWAYS] else self.size


@contextmanager
def opened(path: Path, is_a_mask: bool = False) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if ImageMode.getmode(image.mode).typestr[-1] != "1" and not is_a_mask:
                raise TmnfError(f"{path}: save it with 8 bits a channel")
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise TmnfError(f"{path}: cannot be read as an image: {error}") from error


def have_one_shape(size: Sequence[float], other: Sequence[float]) -> bool:
    """Tell whether one size could be the other, resized and rounded to whole pixels."""
    return abs(size[0] * other[1] - size[1] * other[0]) <= max(*size, *other)


def find_photos(scene: Path, downscale: int, held_out_views: int) -> Photos:
    """List a scene's photographs without loading them, and report every fault that the files' headers show."""
    folder = scene.parent if scene.is_file() else scene
    train, test, val, single = (folder / f"transforms{name}.json" for name in ("_train", "_test", "_val", ""))
    is_in_a_model = scene.is_file() and scene.suffix in (".bin", ".txt")
    if not scene.is_file() or scene in (test, val):
        scene = train if train.exists() else single
    if scene.exists() and not is_in_a_model:
        entries = read_transforms(scene)
        files = [train, test, val, scene]
    elif model := find_model(folder):
        scene = model
        entries = read_model(model)
        files = [*model.glob("*.bin"), *model.glob("*.txt")]
    else:
        raise TmnfError(f"{folder}: expected a folder with {train.name}, {single.name} or a COLMAP model in sparse/0")
    absent = [entry.name for entry in entries if not entry.path.is_file()]
    refuse(scene, "missing images", absent if 2 * len(absent) > len(entries) else [])
    training, notes = _photos_of(scene, entries, downscale)
    held_out: list[Photo] = []
    for other in (test, val):
        if scene == train and other.exists() and not held_out:
            held_out, more = _photos_of(other, read_transforms(other), downscale)
            notes += more
    if not held_out:
        held_out = training[::_HOLD_OUT_EVERY]
        training = [photo for index, photo in enumerate(training) if index % _HOLD_OUT_EVERY]
    if len(training) < 2:
        raise TmnfError(f"{scene}: a fit needs at least two photographs besides the held-out ones")
    for photo in (*training, *held_out):
        files += [photo.path, photo.mask.path] if photo.mask else [photo.path]
    return Photos(training, held_out[:: math.ceil(len(held_out) / held_out_views)], files, notes)


def _photos_of(listing: Path, listed: Sequence[Entry], downscale: int) -> tuple[list[Photo], list[str]]:
    """Give the photographs that are there, and notes on what the listing's owner might not expect."""
    entries = [entry for entry in listed if entry.path.is_file()]
    notes = []
    if not entries:
        notes.append(f"{listing.name} has poses without pictures, so it is not used")
    elif absent := [entry.name for entry in listed if not entry.path.is_file()]:
        notes.append(f"{listing.name} lists {counted(len(absent), 'absent photograph')}: {some_of(absent)}")
    refuse(listing, "missing masks", [str(e.mask.path) for e in entries if e.mask and not e.mask.path.is_file()])
    stored = [_header(entry.path) for entry in entries]
    headers = _as_posed(entries, stored)
    if unturned := sum(before != after for before, after in zip(stored, headers, strict=True)):
        notes.append(f"the poses are taken to ignore the EXIF rotation of {counted(unturned, 'photograph')}")
    photos = []
    odd = []
    for entry, header in zip(entries, headers, strict=True):
        size = header.turned_size
        lens = entry.lens(size)
        if min(size) < downscale:
            raise TmnfError(f"downscale: {downscale} is more than the size of {entry.name}, {size[0]} x {size[1]}")
        if not have_one_shape(size, lens.size):
            odd.append(f"{entry.name} is {size[0]} x {size[1]}, not {lens.size[0]:g} x {lens.size[1]:g}")
        photos.append(Photo(entry.path, lens.camera(entry.pose, size, downscale), header.turn, entry.mask))
    refuse(listing, "images with another aspect ratio than their cameras", odd)
    folded = [photo.path.name for photo in photos if _is_mostly_blind(photo.camera)]
    refuse(listing, "lens distortion that leaves most pixels without a ray", folded)
    return photos, notes


def _is_mostly_blind(camera: Camera) -> bool:
    return camera.lens is not None and bool(np.isnan(camera.lens).mean() > 0.75)


def _header(path: Path) -> Header:
    with opened(path) as image:
        return Header.of(image)


def _as_posed(entries: Sequence[Entry], headers: Sequence[Header]) -> list[Header]:
    """Drop the EXIF rotations that the poses ignore.

    The shape of an image's camera tells whether it is turned. Where it cannot, as for half a turn, the image goes with
    those for which it can. Failing that, only COLMAP is known to ignore EXIF.
    """

    def is_turned(entry: Entry, header: Header) -> bool | None:
        stored, turned = (have_one_shape(size, entry.lens(size).size) for size in (header.size, header.turned_size))
        return None if stored == turned else turned

    told = [is_turned(*pair) for pair in zip(entries, headers, strict=True)]
    usual = next((each for each in told if each is not None), not any(entry.is_from_colmap for entry in entries))
    return [
        header if (usual if own is None else own) else header._replace(turn=None)
        for header, own in zip(headers, told, strict=True)
    ]
