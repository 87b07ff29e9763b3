"""The lossy settings in order of rate, which rate control searches.

A *place* in the table is a real number: the index of a segment, plus the share of that segment that lies before it.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import structs

from tmnf.profiles.main.settings import MainSettings

LOG_BPP = 0
PSNR = 1
"""These are the table's two axes."""
PEAK = 1023


class _Entry(NamedTuple):
    """An entry gives the settings at one point of a segment. The settings between entries are interpolated."""

    bpp: float
    psnr: float
    """These two are what a smooth scan usually gives. They only steer the trials."""
    lagrangian: float
    latent_quality: int = 0


class Segment(NamedTuple):
    """A segment is a range of settings with one leaf size, within which rate and D1 change smoothly.

    Each segment reaches past the start of the next.
    """

    leaf_size_log2: int
    latents: bool
    entries: tuple[_Entry, ...]

    @property
    def shares(self) -> list[float]:
        """These are the entries' positions in the segment, from 0 to 1."""
        return [index / (len(self.entries) - 1) for index in range(len(self.entries))]

    def usual(self, axis: int) -> list[float]:
        """Return the entries' usual values on one of the two axes."""
        return [(math.log(entry.bpp), entry.psnr)[axis] for entry in self.entries]


RATE_TABLE = (
    Segment(5, True, (_Entry(0.0014, 51.5, 4e5), _Entry(0.0023, 55, 2e4), _Entry(0.0051, 58.6, 1000, 255))),
    Segment(4, False, (_Entry(0.0027, 57.2, 1e5), _Entry(0.003, 59.2, 6000), _Entry(0.004, 60.6, 1800))),
    Segment(4, True, (_Entry(0.0037, 60, 6000), _Entry(0.0049, 61.7, 1600), _Entry(0.0138, 65.2, 60, 255))),
    Segment(3, False, (_Entry(0.0081, 64.1, 2500), _Entry(0.0093, 65.6, 400), _Entry(0.0121, 66.9, 120))),
    Segment(3, True, (_Entry(0.0117, 66.4, 350), _Entry(0.0155, 68.2, 100), _Entry(0.032, 70.4, 10, 170))),
    Segment(2, False, (_Entry(0.0265, 69.5, 150), _Entry(0.0315, 71.1, 20), _Entry(0.037, 71.7, 8))),
    Segment(2, True, (_Entry(0.034, 71.3, 26), _Entry(0.0465, 72.6, 7, 20), _Entry(0.115, 74.9, 0.9, 220))),
    Segment(
        1,
        True,
        (
            _Entry(0.102, 73.9, 7),
            _Entry(0.122, 75.5, 1.6),
            _Entry(0.175, 76.8, 0.65, 60),
            _Entry(0.33, 78.5, 0.16, 240),
        ),
    ),
    Segment(
        0,
        False,
        (
            _Entry(0.3, 77.4, 4),
            _Entry(0.34, 79.8, 1),
            _Entry(0.41, 82, 0.6),
            _Entry(0.465, 87, 0.3),
            _Entry(0.51, 99, 0.12),
        ),
    ),
)
_WHOLE = 1 - 1e-6
"""This share is the end of a segment, just below the start of the next."""
TOP = len(RATE_TABLE) - 1 + _WHOLE


def settings_at(place: float, base: MainSettings) -> MainSettings:
    """Return `base` with the settings at a place of the table, and without its target."""
    segment = RATE_TABLE[int(place)]
    share = place % 1
    _, _, lagrangians, qualities = np.array(segment.entries).T
    return structs.replace(
        base,
        leaf_size_log2=segment.leaf_size_log2,
        latents=segment.latents,
        lagrangian=float(f"{np.exp(np.interp(share, segment.shares, np.log(lagrangians))):.4g}"),
        latent_quality=round(np.interp(share, segment.shares, qualities)),
        stretch=0,
        simplify=not segment.leaf_size_log2,
        target_bpp=None,
        target_psnr=None,
    )


def usual_at(place: float, axis: int) -> float:
    """Return the usual log rate or D1 at a place of the table."""
    segment = RATE_TABLE[int(place)]
    return float(np.interp(place % 1, segment.shares, segment.usual(axis)))


def place_of(value: float, axis: int, preferred: int | None = None) -> float:
    """Return where a value is usual: on the preferred segment if that reaches it, or else furthest inside one."""
    outside = [max(segment.usual(axis)[0] - value, value - segment.usual(axis)[-1]) for segment in RATE_TABLE]
    index = preferred if preferred is not None and outside[preferred] <= 0 else int(np.argmin(outside))
    return index + min(float(np.interp(value, RATE_TABLE[index].usual(axis), RATE_TABLE[index].shares)), _WHOLE)
