"""Meeting a target rate or D1, by encoding again with settings further up or down a ladder."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import structs

from tmnf.encoder.config import Config
from tmnf.encoder.stream import Encoded, encode_once
from tmnf.encoder.summary import measure_frames, psnr_of
from tmnf.encoder.voxelise import Sources
from tmnf.errors import TmnfError
from tmnf.progress import Progress, prefixed, silent

BPP_TOLERANCE, PSNR_TOLERANCE = 0.03, 0.1
_MAX_TRIALS, _LADDER_PEAK = 10, 1023


class _Rung(NamedTuple):
    bpp: float
    psnr: float
    """These two are what a smooth scan usually gives. They only steer the trials."""
    lagrangian: float
    latent_quality: int = 0
    stretch: int = 0


class _Flight(NamedTuple):
    """Settings between which rate and D1 change smoothly. Each flight reaches past the start of the next."""

    leaf_size_log2: int
    latents: bool
    rungs: tuple[_Rung, ...]

    def config(self, base: Config, axis: int, at: float) -> Config:
        places = self.places(axis)
        _, _, lagrangians, qualities, stretches = np.array(self.rungs).T
        return structs.replace(
            base,
            leaf_size_log2=self.leaf_size_log2,
            latents=self.latents,
            lagrangian=float(f"{np.exp(np.interp(at, places, np.log(lagrangians))):.4g}"),
            latent_quality=round(np.interp(at, places, qualities)),
            stretch=round(np.interp(at, places, stretches)),
            target_bpp=None,
            target_psnr=None,
        )

    def places(self, axis: int) -> list[float]:
        return [(math.log(rung.bpp), rung.psnr)[axis] for rung in self.rungs]


_LADDER = (
    _Flight(
        3, False, (_Rung(0.0015, 55, 400, stretch=128), _Rung(0.0094, 63.5, 260, stretch=7), _Rung(0.012, 65.5, 80))
    ),
    _Flight(3, True, (_Rung(0.011, 65, 300), _Rung(0.019, 67.2, 80, 20), _Rung(0.036, 69.8, 12, 255))),
    _Flight(2, False, (_Rung(0.031, 69, 80), _Rung(0.0388, 71, 14), _Rung(0.042, 71.3, 6))),
    _Flight(2, True, (_Rung(0.037, 70.8, 24), _Rung(0.055, 72.3, 8, 40), _Rung(0.12, 74.6, 1.2, 255))),
    _Flight(1, False, (_Rung(0.1, 73.5, 8), _Rung(0.124, 74.9, 2), _Rung(0.135, 75.1, 1))),
    _Flight(1, True, (_Rung(0.12, 74.7, 2.6), _Rung(0.21, 76.8, 0.65, 160), _Rung(0.32, 78.5, 0.2, 255))),
)


def encode_frames(sources: Sources, config: Config, progress: Progress = silent) -> Encoded:
    """With a target, the result's config has the settings that met it."""
    if config.target_bpp:
        axis, target, tolerance = 0, math.log(config.target_bpp), math.log(1 + BPP_TOLERANCE)
    elif config.target_psnr:
        axis, target, tolerance = 1, config.target_psnr + 20 * math.log10(_LADDER_PEAK / sources.peak), PSNR_TOLERANCE
    else:
        return encode_once(sources, config, progress)
    misses: dict[Config, float] = {}
    at, flight, last = target, None, (math.nan, math.nan)
    for trial in range(1, _MAX_TRIALS + 1):
        before, flight = flight, _flight_at(axis, at, flight)
        at = min(max(at, flight.places(axis)[0]), flight.places(axis)[-1])
        if (settings := flight.config(config, axis, at)) in misses:
            break
        encoded = encode_once(sources, settings, prefixed(progress, f"trial {trial}, "))
        miss = misses[settings] = _reached(encoded, sources, axis) - target
        if abs(miss) <= tolerance:
            return encoded
        slope = min(max((miss - last[1]) / (at - last[0]), 0.3), 4) if flight is before else 1
        at, last = at - miss / slope, (at, miss)
    miss = min(misses.values(), key=abs)
    nearest = (
        f"{config.target_bpp * math.exp(miss):.4g} bpp"
        if config.target_bpp
        else f"{(config.target_psnr or 0) + miss:.2f} dB"
    )
    raise TmnfError(f"no lossy setting meets the target on this cloud; the nearest gave {nearest}")


def _flight_at(axis: int, at: float, present: _Flight | None) -> _Flight:
    """The present flight while it reaches this far, or else the one whose middle is nearest."""

    def outside(flight: _Flight) -> float:
        return max(flight.places(axis)[0] - at, at - flight.places(axis)[-1])

    return present if present and outside(present) <= 0 else min(_LADDER, key=outside)


def _reached(encoded: Encoded, sources: Sources, axis: int) -> float:
    if axis == 0:
        return math.log(8 * len(encoded.data) / sources.point_count)
    return psnr_of([frame for frame, _ in measure_frames(encoded, sources)], _LADDER_PEAK)
