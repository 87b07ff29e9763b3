"""Meeting a target rate or D1, by encoding again with settings further up or down the ladder."""

import math
from collections.abc import Callable
from typing import NamedTuple

from msgspec import structs

from tmnf.encoder.config import Config
from tmnf.encoder.stream import Encoded, encode_once
from tmnf.encoder.summary import measure_frames, psnr_of
from tmnf.encoder.voxelise import Sources
from tmnf.errors import TmnfError
from tmnf.profiles.main.encoding import rate_table as ladder
from tmnf.progress import Progress, prefixed, silent

TOLERANCES = {ladder.LOG_BPP: math.log(1.03), ladder.PSNR: 0.1}
_MAX_TRIALS = 16
_NARROW = 0.005
"""Between places this close, a miss comes from a step of the stretch or from chance, and not from the slope."""


class _Trial(NamedTuple):
    place: float
    miss: float


def encode_frames(sources: Sources, config: Config, progress: Progress = silent) -> Encoded:
    """With a target, the result's config has the settings that met it."""
    if config.target_bpp:
        axis, target = ladder.LOG_BPP, math.log(config.target_bpp)
    elif config.target_psnr:
        axis, target = ladder.PSNR, config.target_psnr + 20 * math.log10(ladder.PEAK / sources.peak)
    else:
        return encode_once(sources, config, progress)
    results: list[Encoded] = []

    def miss_of(settings: Config) -> float:
        results.append(encode_once(sources, settings, prefixed(progress, f"trial {len(results) + 1}, ")))
        if axis == ladder.LOG_BPP:
            return math.log(8 * len(results[-1].data) / sources.point_count) - target
        return psnr_of([frame for frame, _ in measure_frames(results[-1], sources)], ladder.PEAK) - target

    miss = climb(miss_of, config, axis, target)
    if abs(miss) <= TOLERANCES[axis]:
        return results[-1]
    nearest = f"{config.target_psnr + miss:.2f} dB" if config.target_psnr else f"{math.exp(target + miss):.4g} bpp"
    raise TmnfError(f"no lossy setting meets the target on this cloud; the nearest gave {nearest}")


def climb(miss_of: Callable[[Config], float], base: Config, axis: int, target: float) -> float:
    """Try settings until one is within the tolerance, and give the smallest miss.

    Flights overlap, so a value only ever jumps down between them. A place below the target and a higher one above it
    therefore have one between them that meets it.
    """
    trials: list[_Trial] = []
    place, factor, nudge = ladder.place_of(target, axis), 1.0, 0.0
    for _ in range(_MAX_TRIALS):
        settings = ladder.settings_at(place, base)
        miss = miss_of(structs.replace(settings, lagrangian=float(f"{settings.lagrangian * factor:.4g}")))
        trials.append(_Trial(place, miss))
        if abs(miss) <= TOLERANCES[axis] or place == (ladder.TOP if miss < 0 else 0):
            break
        low = max((trial for trial in trials if trial.miss < 0), default=None)
        high = min((trial for trial in trials if trial.miss > 0), default=None)
        if nudge or (low and high and high.place - low.place < _NARROW):
            if not nudge:  # from here on only lambda moves, starting from the nearest trial
                place, miss = min(trials, key=lambda trial: abs(trial.miss))
            nudge = nudge * (1.5 if nudge * miss > 0 else -0.4) or math.copysign(0.1, miss)
            factor *= math.exp(nudge)
        else:
            place = _next_place(trials, low, high, axis)
    return min((trial.miss for trial in trials), key=abs)


def _next_place(trials: list[_Trial], low: _Trial | None, high: _Trial | None, axis: int) -> float:
    if low and high and int(low.place) == int(high.place):
        return low.place + (high.place - low.place) * min(max(low.miss / (low.miss - high.miss), 0.15), 0.85)
    last, slope = trials[-1], 1.0
    if len(trials) > 1 and (run := ladder.usual_at(last.place, axis) - ladder.usual_at(trials[-2].place, axis)):
        slope = min(max((last.miss - trials[-2].miss) / run, 0.4), 3)
    place = ladder.place_of(ladder.usual_at(last.place, axis) - last.miss / slope, axis, int(last.place))
    if (low and place <= low.place) or (high and place >= high.place):
        return ((low.place if low else 0) + (high.place if high else ladder.TOP)) / 2
    return place
