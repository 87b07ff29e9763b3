"""Bjøntegaard deltas between two rate-distortion curves."""

import math
from collections.abc import Iterable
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
    """One cell of a table: a value, or in `remark` the reason why there is none."""

    value: float | None = None
    overlap: Range | None = None
    remark: str = ""


def bd_figures(
    anchor: Curve, test: Curve, method: Method = "pchip", psnr_range: Range = EVERYWHERE
) -> tuple[Figure, Figure]:
    """BD-rate in percent and BD-PSNR in dB, over the parts of the curves that lie in `psnr_range`."""
    curves = []
    for role, curve in (("anchor", anchor), ("test", test)):
        rate, psnr = np.array(sorted(set(curve)), np.float64).reshape(-1, 2).T
        if len(rate) < _FEWEST_POINTS[method]:
            return (Figure(remark=f"too few points in {role}"),) * 2
        if (np.diff(rate) <= 0).any() or (np.diff(psnr) <= 0).any():
            return (Figure(remark=f"{role} not monotonic"),) * 2
        curves.append((np.log10(rate), psnr))

    spans = [(max(psnr[0], psnr_range[0]), min(psnr[-1], psnr_range[1])) for _, psnr in curves]
    rate_spans = [
        tuple(PchipInterpolator(psnr, rate)(span)) if span[0] < span[1] else (math.inf, -math.inf)
        for (rate, psnr), span in zip(curves, spans, strict=True)
    ]
    bd_rate = bd_psnr = Figure(remark="no overlap")
    if shared := _shared(spans):
        anchor_rate, test_rate = (_mean(psnr, rate, shared, method) for rate, psnr in curves)
        bd_rate = Figure(100 * (10 ** (test_rate - anchor_rate) - 1), shared)
    if shared := _shared(rate_spans):
        anchor_psnr, test_psnr = (_mean(rate, psnr, shared, method) for rate, psnr in curves)
        bd_psnr = Figure(test_psnr - anchor_psnr, (10 ** shared[0], 10 ** shared[1]))
    return bd_rate, bd_psnr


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


def _mean(x: _Array, y: _Array, span: Range, method: Method) -> float:
    """The mean of y(x) over `span`."""
    integral = PchipInterpolator(x, y).antiderivative() if method == "pchip" else Polynomial.fit(x, y, 3).integ()
    return float(integral(span[1]) - integral(span[0])) / (span[1] - span[0])
