"""This module turns a cell's error, normal and colour into a pixel. `shading.glsl` does the same in a browser."""

import functools
import math
from typing import Literal, get_args

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.render.camera import unit
from tmnf.render.pictures import as_bytes

View = Literal["colour", "geometry-error", "colour-error", "plain"]
VIEWS: tuple[View, ...] = get_args(View)
BACKGROUND = (1.0, 1.0, 1.0)
LIGHT = tuple(unit(np.array([-0.35, 0.45, 0.82])).tolist())
"""This is the direction to the light, which moves with the camera, as right, up and back."""
AMBIENT = 0.22
POINT_BRIGHTNESS = 0.7
"""Separate points are lit less than a surface, since light grey dots would vanish against the background."""
CODES_PER_OCTAVE = 12
CODE_OF_TOP = 160
"""An error as large as its legend's first top has this code. Codes are logarithmic, so a page can change the top."""
_PALETTE_STOPS = ((0.84, 0.84, 0.84), (0.45, 0.78, 0.98), (0.15, 0.4, 0.98), (0.65, 0.1, 0.85), (1.0, 0.0, 0.2))
"""None of these has more green than blue, so no shade of them is brown."""


@functools.cache
def palette() -> Floats:
    """Give 256 colours, from no error to the top of a legend."""
    stops = np.linspace(0, 255, len(_PALETTE_STOPS))
    return np.column_stack([np.interp(np.arange(256), stops, channel) for channel in np.transpose(_PALETTE_STOPS)])


@functools.cache
def normals() -> Floats:
    """Give 256 directions on a golden spiral over half the sphere, since a normal's sign does not matter."""
    heights = 1 - np.arange(256) / 255.5
    angles = np.arange(256) * math.pi * (3 - math.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])


def error_codes(fractions: Floats) -> Array:
    """Code errors that are fractions of their legend's top. 1 stands for no error, and 0 is kept for empty space."""
    with np.errstate(divide="ignore"):
        codes = CODE_OF_TOP + np.rint(CODES_PER_OCTAVE * np.log2(fractions))
    return np.asarray(codes.clip(1, 255), np.uint8)


def shades(axes: Floats, brightness: float) -> Array:
    """Give the bytes of a pixel for each error's code and each normal, seen by a camera with these axes.

    Shading fades as the error grows, so that a large error has the legend's colour whichever way its surface faces.
    """
    fractions = np.minimum(2.0 ** ((np.arange(256) - CODE_OF_TOP) / CODES_PER_OCTAVE), 1)
    lit = brightness * (AMBIENT + (1 - AMBIENT) * np.abs(normals() @ (axes @ LIGHT)))
    faded = 1 - np.square(1 - fractions)[:, None] * (1 - lit)
    return as_bytes(palette()[np.rint(255 * fractions).astype(np.intp), None] * faded[..., None])
