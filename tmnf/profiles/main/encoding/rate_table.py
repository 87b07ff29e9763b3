"""The lossy settings in order of rate. A *place* on the ladder is a flight's index plus the share of it climbed."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import structs

from tmnf.encoder.config import Config

LOG_BPP, PSNR = 0, 1
"""The ladder's two axes."""
PEAK = 1023


class _Rung(NamedTuple):
    bpp: float
    psnr: float
    """These two are what a smooth scan usually gives. They only steer the trials."""
    lagrangian: float
    latent_quality: int = 0
    stretch: int = 0


class Flight(NamedTuple):
    """Settings between which rate and D1 change smoothly. Each flight reaches past the start of the next."""

    leaf_size_log2: int
    latents: bool
    rungs: tuple[_Rung, ...]

    @property
    def shares(self) -> list[float]:
        return [index / (len(self.rungs) - 1) for index in range(len(self.rungs))]

    def usual(self, axis: int) -> list[float]:
        return [(math.log(rung.bpp), rung.psnr)[axis] for rung in self.rungs]


LADDER = (
    Flight(
        3,
        False,
        (
            _Rung(0.0028, 51.1, 400, stretch=128),
            _Rung(0.0099, 63.9, 260, stretch=7),
            _Rung(0.011, 65.2, 240),
            _Rung(0.013, 66.4, 100),
        ),
    ),
    Flight(
        3,
        True,
        (_Rung(0.0123, 65.5, 300), _Rung(0.0155, 66.9, 110), _Rung(0.0176, 67.4, 80, 20), _Rung(0.0377, 69.9, 12, 255)),
    ),
    Flight(
        2, False, (_Rung(0.0305, 69.3, 200), _Rung(0.034, 70.6, 30), _Rung(0.0377, 71.3, 14), _Rung(0.04, 71.45, 8))
    ),
    Flight(2, True, (_Rung(0.0365, 70.8, 24), _Rung(0.0519, 72.5, 8, 40), _Rung(0.123, 74.6, 1.2, 255))),
    Flight(1, False, (_Rung(0.103, 74, 8), _Rung(0.121, 75.3, 2), _Rung(0.13, 75.5, 1.2))),
    Flight(1, True, (_Rung(0.122, 75.2, 2.6), _Rung(0.19, 77, 0.65, 160), _Rung(0.315, 78.1, 0.2, 255))),
)
_WHOLE = 1 - 1e-6
"""The top of a flight, just below the next one's foot."""
TOP = len(LADDER) - 1 + _WHOLE


def settings_at(place: float, base: Config) -> Config:
    flight, share = LADDER[int(place)], place % 1
    _, _, lagrangians, qualities, stretches = np.array(flight.rungs).T
    return structs.replace(
        base,
        leaf_size_log2=flight.leaf_size_log2,
        latents=flight.latents,
        lagrangian=float(f"{np.exp(np.interp(share, flight.shares, np.log(lagrangians))):.4g}"),
        latent_quality=round(np.interp(share, flight.shares, qualities)),
        stretch=round(np.interp(share, flight.shares, stretches)),
        target_bpp=None,
        target_psnr=None,
    )


def usual_at(place: float, axis: int) -> float:
    flight = LADDER[int(place)]
    return float(np.interp(place % 1, flight.shares, flight.usual(axis)))


def place_of(value: float, axis: int, preferred: int | None = None) -> float:
    """Where a value is usual: on the preferred flight if that reaches it, or else furthest inside one."""
    outside = [max(flight.usual(axis)[0] - value, value - flight.usual(axis)[-1]) for flight in LADDER]
    index = preferred if preferred is not None and outside[preferred] <= 0 else int(np.argmin(outside))
    return index + min(float(np.interp(value, LADDER[index].usual(axis), LADDER[index].shares)), _WHOLE)
