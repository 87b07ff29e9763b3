"""This module loads photographs, and draws rays from them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from tmnf.arrays import Array, Bools, Floats, Ints
from tmnf.errors import TmnfError
from tmnf.nerf.photos import Header, Photo, have_one_shape, opened
from tmnf.parallel import Workers
from tmnf.render.camera import Camera, Vector, lens_directions, vector
from tmnf.render.pictures import as_bytes

MAX_PIXELS = 10**9
"""The photographs of a split may have this many pixels in all, after downscaling."""
_BACKGROUND_PHOTOS = 8
_PLAIN_LEVELS = 6
_PLAIN_SHARE = 0.75
"""A background is plain if this share of the edges' pixels is within that many levels of their median."""
_TRANSPARENT_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Views:
    """Views are loaded photographs with their cameras."""

    cameras: list[Camera]
    images: Array
    """The axes are view, row, column and channel, which is red, green or blue. Smaller images fill the top left."""
    usable: Bools | None = None
    """This marks the pixels that are in their image, have a ray and are not masked. It is None if all are."""

    def picture(self, index: int) -> tuple[Array, Bools]:
        """Give an image at its own size, and its usable pixels."""
        camera = self.cameras[index]
        place = index, slice(camera.height), slice(camera.width)
        return self.images[place], np.ones(camera.size[::-1], bool) if self.usable is None else self.usable[place]

    def rays(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """Give the origins, unit directions and colours of random usable pixels."""
        view, row, column = self._pixels(count, rng).T
        matrices = np.array([camera.matrix for camera in self.cameras]).take(view, axis=0)
        directions = np.einsum("nij,jn->ni", matrices, [column + 0.5, row + 0.5, np.ones(count)])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        tables, lenses, axes, sizes = self._lenses
        if len(rows := np.flatnonzero(lenses[view] >= 0)):
            own = view[rows]
            places = (np.column_stack([column[rows], row[rows]]) + 0.5) / sizes[own]
            directions[rows] = np.einsum("nij,nj->ni", axes[own], lens_directions(tables, lenses[own], places))
        origins = np.array([camera.position for camera in self.cameras]).take(view, axis=0)
        return origins, directions.astype(np.float32), self.images[view, row, column] / np.float32(255)

    def _pixels(self, count: int, rng: np.random.Generator) -> Ints:
        pixels = rng.integers(self.images.shape[:3], size=(count, 3))
        while self.usable is not None and len(pixels := pixels[self.usable[*pixels.T]]) < count:
            pixels = np.vstack([pixels, rng.integers(self.images.shape[:3], size=(count, 3))])
        return pixels[:count]

    @functools.cached_property
    def _lenses(self) -> tuple[Floats, Ints, Floats, Ints]:
        """These are the distinct lens tables, and each view's index among them or -1, its axes and its size."""
        tables = {id(camera.lens): camera.lens for camera in self.cameras if camera.lens is not None}
        indices = {key: index for index, key in enumerate(tables)}
        return (
            np.array(list(tables.values())),
            np.array([indices.get(id(camera.lens), -1) for camera in self.cameras]),
            np.array([camera.axes for camera in self.cameras]),
            np.array([camera.size for camera in self.cameras]),
        )


def blank_views(cameras: Sequence[Camera]) -> tuple[Array, Bools]:
    """Give the `images` and the `usable` of views that have yet to be filled in."""
    width, height = np.max([camera.size for camera in cameras], axis=0).tolist()
    if (pixels := len(cameras) * width * height) > MAX_PIXELS:
        raise TmnfError(f"the photographs have {pixels:,} pixels and the limit is {MAX_PIXELS:,}; use --downscale")
    return np.zeros((len(cameras), height, width, 3), np.uint8), np.zeros((len(cameras), height, width), bool)


def load_views(photos: Sequence[Photo], downscale: int, background: Sequence[float], workers: Workers) -> Views:
    """Put each photograph on the background, and then average squares of `downscale` pixels a side."""
    cameras = [photo.camera for photo in photos]
    images, usable = blank_views(cameras)
    colour = tuple(as_bytes(np.array(background)))

    def load(index: int) -> None:
        photo = photos[index]
        width, height = photo.camera.size
        box = 0, 0, width * downscale, height * downscale
        with opened(photo.path) as image:
            flat = Image.alpha_composite(Image.new("RGBA", image.size, colour), image.convert("RGBA")).convert("RGB")
        flat = flat if photo.turn is None else flat.transpose(photo.turn)
        images[index, :height, :width] = np.asarray(flat.reduce(downscale, box))
        usable[index, :height, :width] = photo.camera.has_rays
        if photo.mask:
            usable[index, :height, :width] &= np.asarray(_shown(photo, flat.size).reduce(downscale, box)) == 255

    workers.map(load, range(len(photos)))
    return Views(cameras, images, None if usable.all() else usable)


def _shown(photo: Photo, size: tuple[int, int]) -> Image.Image:
    """Give a photograph's mask at this size, with 255 for a pixel that is used and 0 for one that is not."""
    assert photo.mask
    with opened(photo.mask.path, is_a_mask=True) as image:
        own_turn = Header.of(image).turn
        if len(image.getbands()) > 1 or image.mode == "P":
            image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert("RGB")
        values = np.atleast_3d(np.asarray(image)).max(axis=2)
    # Masks hold 0 and 1, or 0 and 255 with any noise of a JPEG.
    mask = Image.fromarray(np.uint8(255) * ((values > values.max() / 2) == photo.mask.hides_black))
    # A mask is drawn over the upright photograph, unless its own EXIF data or its shape says otherwise.
    if photo.turn is not None and (own_turn is not None or not have_one_shape(mask.size, size)):
        mask = mask.transpose(photo.turn if own_turn is None else own_turn)
    if not have_one_shape(mask.size, size):
        shapes = f"{mask.width} x {mask.height}, and its photograph {size[0]} x {size[1]}"
        raise TmnfError(f"{photo.mask.path}: the mask is {shapes}")
    return mask.resize(size, Image.Resampling.NEAREST)


def find_background(photos: Sequence[Photo], downscale: int, workers: Workers) -> tuple[Vector, bool]:
    """Give the median colour around the edges of some of the photographs, and whether they have a plain background.

    Transparent edges give white.
    """
    some = photos[:: len(photos) // _BACKGROUND_PHOTOS + 1]
    on_white, on_black = (_edges(load_views(some, downscale, [level] * 3, workers)) for level in (1, 0))
    if not len(on_white):
        return (1.0, 1.0, 1.0), False
    median = np.median(on_white, axis=0)
    is_even = (np.abs(on_white - median).max(axis=1) <= _PLAIN_LEVELS).mean() >= _PLAIN_SHARE
    is_transparent = (on_white != on_black).any(axis=1).mean() >= _TRANSPARENT_SHARE
    return vector(median / 255), bool(is_even or is_transparent)


def _edges(views: Views) -> Array:
    pictures = map(views.picture, range(len(views.cameras)))
    sides = np.s_[[0, -1]], np.s_[:, [0, -1]]
    return np.concatenate([image[side][usable[side]] for image, usable in pictures for side in sides])
