"""Bjøntegaard deltas between two rate-distortion curves."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator

Method = Literal["pchip", "cubic"]
Curve = Iterable[tuple[float, float]]  # (bits per point, PSNR in dB), in any order
Range = tuple[float, float]
EVERYWHERE: Range = (-math.inf, math.inf)

_Array = NDArray[np.float64]
_FEWEST_POINTS = {"pchip": 2, "cubic": 4}


class Figure(msgspec.Struct, frozen=True):
    """One cell of a table. `remark` says why it has no value, or else what its value lacks."""

    value: float | None = None
    overlap: Range | None = None
    remark: str = ""


def bd_figures(
    anchor: Curve, test: Curve, method: Method = "pchip", psnr_range: Range = EVERYWHERE
) -> tuple[Figure, Figure]:
    """BD-rate in percent and BD-PSNR in dB, over the parts of the curves that lie in `psnr_range`."""
    curves = []
    for role, curve in (("anchor", anchor), ("test", test)):
        points = np.array(sorted(set(curve)), np.float64).reshape(-1, 2)
        rising = rising_part(points, psnr_range)
        if rising is None:
            return (Figure(remark=f"{role} not monotonic"),) * 2
        if len(rising) < _FEWEST_POINTS[method]:
            return (Figure(remark=f"too few points in {role}"),) * 2
        curves.append((np.log10(rising[:, 0]), rising[:, 1]))

    spans = [(max(psnr[0], psnr_range[0]), min(psnr[-1], psnr_range[1])) for _, psnr in curves]
    rate_spans = [
        tuple(PchipInterpolator(psnr, rate)(span)) if span[0] < span[1] else (math.inf, -math.inf)
        for (rate, psnr), span in zip(curves, spans, strict=True)
    ]
    bd_rate = _mean_difference([(psnr, rate) for rate, psnr in curves], _shared(spans), method)
    if bd_rate.value is not None:
        bd_rate = Figure(100 * (10**bd_rate.value - 1), bd_rate.overlap)
    bd_psnr = _mean_difference(curves, _shared(rate_spans), method)
    if bd_psnr.overlap:
        bd_psnr = Figure(bd_psnr.value, (10 ** bd_psnr.overlap[0], 10 ** bd_psnr.overlap[1]))
    return bd_rate, bd_psnr


def rising_part(curve: _Array, psnr_range: Range) -> _Array | None:
    """The rows of rate and PSNR, given in order of rate, that rise through `psnr_range`; None if they dip inside it.

    The curve is cut at each dip outside the range, since that cannot change what lies inside.
    """
    low, high = psnr_range
    cuts = np.flatnonzero((np.diff(curve, axis=0) <= 0).any(axis=1)) + 1
    if any(min(ends) < high and max(ends) > low for ends in (curve[cut - 1 : cut + 1, 1] for cut in cuts)):
        return None
    parts = np.split(curve, cuts)
    return next((part for part in parts if len(part) and part[0, 1] < high and part[-1, 1] > low), max(parts, key=len))


def gaps(anchor: Iterable[tuple[float, float]], test: Iterable[tuple[float, float]]) -> tuple[Figure, Figure]:
    """The mean and the least of test(x) - anchor(x), over the shared range of two PCHIP curves."""
    curves = []
    for role, curve in (("anchor", anchor), ("test", test)):
        x, y = np.array(sorted(set(curve)), np.float64).reshape(-1, 2).T
        if len(x) < _FEWEST_POINTS["pchip"]:
            return (Figure(remark=f"too few points in {role}"),) * 2
        if (np.diff(x) <= 0).any():
            return (Figure(remark=f"{role} not monotonic"),) * 2
        curves.append(PchipInterpolator(x, y))
    if not (shared := _shared((curve.x[0], curve.x[-1]) for curve in curves)):
        return (Figure(remark="no overlap"),) * 2
    knots = np.concatenate([curve.x for curve in curves]).clip(*shared)
    places = np.union1d(knots, np.linspace(*shared, 1000))
    mean = (curves[1].integrate(*shared) - curves[0].integrate(*shared)) / (shared[1] - shared[0])
    return Figure(float(mean), shared), Figure(float((curves[1](places) - curves[0](places)).min()), shared)


def _shared(spans: Iterable[tuple[float, ...]]) -> Range | None:
    lows, highs = zip(*spans, strict=True)
    return (float(max(lows)), float(min(highs))) if max(lows) < min(highs) else None


def _mean_difference(curves: Sequence[tuple[_Array, _Array]], span: Range | None, method: Method) -> Figure:
    """The mean of the test's y(x) less the anchor's, over `span`."""
    if span is None:
        return Figure(remark="no overlap")
    areas: list[float] = []
    for role, (x, y) in zip(("anchor", "test"), curves, strict=True):
        if method == "pchip":
            areas.append(float(PchipInterpolator(x, y).integrate(*span)))
            continue
        cubic = Polynomial.fit(x, y, 3)
        # A cubic through points that lie close together can swing far away from all of them.
        if (np.diff(cubic(np.linspace(*span, 200))) < 0).any():
            return Figure(remark=f"cubic of {role} not monotonic")
        areas.append(float(cubic.integ()(span[1]) - cubic.integ()(span[0])))
    return Figure((areas[1] - areas[0]) / (span[1] - span[0]), span)
