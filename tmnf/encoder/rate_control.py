"""Meeting a target rate or D1, by encoding again with settings further up or down the rate table."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import structs

from tmnf.encoder.checks import decode_again
from tmnf.encoder.groups import EncodedGroup, attribute_coder, encode_groups
from tmnf.encoder.plan import plan_frame
from tmnf.encoder.sources import Sources
from tmnf.encoder.summary import Tally
from tmnf.errors import TmnfError
from tmnf.profiles.main.encoding import rate_table
from tmnf.profiles.main.settings import MainSettings
from tmnf.profiles.shared.settings import Settings
from tmnf.progress import Progress, prefixed, silent

TOLERANCES = {rate_table.LOG_BPP: math.log(1.03), rate_table.PSNR: 0.1}
_MAX_TRIALS = 16
_EXACT_MISS = 6.0
"""An exact stream steers the search as one that is this many decibels too good."""
_NARROW = 0.005
"""Between places this close, a miss comes from chance, and not from the slope."""


class _Trial(NamedTuple):
    place: float
    miss: float


def encode_frames(
    sources: Sources, settings: Settings, progress: Progress = silent
) -> tuple[Settings, Iterable[EncodedGroup]]:
    """Return the groups and their settings, which for a target are those that met it.

    Without a target, each group is coded when it is asked for.
    """
    if not isinstance(settings, MainSettings) or not (settings.target_bpp or settings.target_psnr):
        return settings, encode_groups(sources, settings, progress)
    if settings.target_bpp:
        axis = rate_table.LOG_BPP
        target = start = math.log(settings.target_bpp)
    else:
        assert settings.target_psnr
        axis = rate_table.PSNR
        target = settings.target_psnr
        start = target + 20 * math.log10(rate_table.PEAK / plan_frame(sources[0], settings, None, None).yardstick.peak)
    trials: list[tuple[Settings, list[EncodedGroup]]] = []
    exact: list[tuple[Settings, list[EncodedGroup]]] = []

    def miss_of(tried: MainSettings) -> float:
        geometry = structs.replace(tried, geometry_only=True)
        groups = list(encode_groups(sources, geometry, prefixed(progress, f"trial {len(trials) + 1}, ")))
        trials.append((tried, groups))
        tally = Tally(sources, geometry)
        for group in groups:
            for _ in tally.measure(group, decode_again(group, tried)):
                pass
        summary = tally.summary()
        if summary.d1_psnr is None and (axis == rate_table.PSNR or math.log(summary.bpp) < target):
            exact.append(trials[-1])
        if axis == rate_table.LOG_BPP:
            return math.log(summary.bpp) - target
        return summary.d1_psnr - target if summary.d1_psnr else _EXACT_MISS

    miss = search_rate_table(miss_of, settings, axis, start)
    is_met = abs(miss) <= TOLERANCES[axis]
    # Nothing is better than an exact stream, so one that is within the rate serves where no lossy one does.
    if is_met or exact:
        met, groups = (trials if is_met else exact)[-1]
        # The target is the geometry's, so the trials leave the attributes out.
        has_attributes = attribute_coder(met).kept(sources[0].attributes)
        return met, encode_groups(sources, met, progress) if has_attributes else groups
    nearest = f"{target + miss:.2f} dB" if settings.target_psnr else f"{math.exp(target + miss):.4g} bpp"
    raise TmnfError(f"no lossy setting meets the target on this cloud; the nearest gave {nearest}")


def search_rate_table(miss_of: Callable[[MainSettings], float], base: MainSettings, axis: int, target: float) -> float:
    """Try settings until one is within the tolerance, and give the smallest miss.

    Segments overlap, so a value only ever jumps down between them. A place below the target and a higher one above it
    therefore have one between them that meets it.
    """
    trials: list[_Trial] = []
    place, factor, nudge = rate_table.place_of(target, axis), 1.0, 0.0
    for _ in range(_MAX_TRIALS):
        settings = rate_table.settings_at(place, base)
        miss = miss_of(structs.replace(settings, lagrangian=float(f"{settings.lagrangian * factor:.4g}")))
        trials.append(_Trial(place, miss))
        if abs(miss) <= TOLERANCES[axis] or place == (rate_table.TOP if miss < 0 else 0):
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
    if len(trials) > 1 and (run := rate_table.usual_at(last.place, axis) - rate_table.usual_at(trials[-2].place, axis)):
        slope = min(max((last.miss - trials[-2].miss) / run, 0.4), 3)
    place = rate_table.place_of(rate_table.usual_at(last.place, axis) - last.miss / slope, axis, int(last.place))
    if (low and place <= low.place) or (high and place >= high.place):
        return ((low.place if low else 0) + (high.place if high else rate_table.TOP)) / 2
    return place
