"""Rate-distortion curves and bit budgets as pictures."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator

from tmnf.errors import TmnfError
from tmnf.report.bd import EVERYWHERE, Range
from tmnf.report.metrics import METRICS
from tmnf.report.results import Point, codec_names

# Okabe and Ito's colours, which stay apart for colour-blind readers; the markers keep curves apart in grey.
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_MARKERS = "os^DvPX<>"


def draw_curves(
    points: Sequence[Point],
    sequences: Sequence[str],
    kind: str,
    metric: str = "D1",
    psnr_range: Range = EVERYWHERE,
    log_rate: bool = True,
) -> bytes:
    """A panel for each sequence and a curve for each codec, as a file of `kind`: "png", "svg" or "pdf".

    In each panel the first codec sets the peak and the normals. Curves measured otherwise are left out.
    """
    codecs = codec_names(points)
    panels = {name: drawn for name in sequences if (drawn := _comparable(points, name, metric))}
    if not panels:
        raise TmnfError(f"nothing to plot: no lossy point has a rate and a PSNR for {metric}")
    channel, bits = METRICS[metric]
    rate_label = f"{bits.capitalize()} rate" if any(point.has_attributes for point in points) else "Rate"
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    with _style():
        figure = Figure((max(3.9 * columns, 5.4), 3.4 * rows + 0.5), layout="constrained")
        handles: dict[int, Line2D] = {}
        for place, (name, drawn) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(rows, columns, place)
            for codec in codec_names(drawn):
                index = codecs.index(codec)
                curve = {pair for point in drawn if point.codec == codec and (pair := point.on_curve(metric))}
                handles[index] = _draw_curve(axes, np.array(sorted(curve), float), psnr_range, index)
            peak = next((f", peak {point.peak:g}" for point in drawn if point.peak and bits == "geometry"), "")
            axes.set(title=name, xlabel=f"{rate_label} (bits per input point)", ylabel=f"{channel} PSNR (dB{peak})")
            if log_rate:
                axes.set_xscale("log")
                low, high = axes.get_xlim()
                steps = (1,) if high > 1000 * low else (1, 3) if high > 100 * low else (1, 2, 5)
                axes.xaxis.set_major_locator(LogLocator(subs=steps))
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter(NullFormatter())
            axes.grid(color="0.9", linewidth=0.6)
        order = sorted(handles)
        figure.legend(
            [handles[index] for index in order],
            [codecs[index] for index in order],
            loc="outside lower center",
            ncols=min(len(order), 1 + 2 * columns),
        )
        return _save(figure, kind)


def draw_shares(budgets: Mapping[str, Mapping[str, int]], parts: Sequence[str], kind: str) -> bytes:
    """A bar for each stream in `budgets`, divided by the share of its bytes that each of `parts` takes."""
    sizes = np.array([[budget.get(part, 0) for part in parts] for budget in budgets.values()], float)
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    starts = shares.cumsum(axis=1) - shares
    with _style():
        figure = Figure((9, 0.9 + 0.24 * len(budgets)), layout="constrained")
        axes = figure.add_subplot()
        bars = [
            axes.barh(
                range(len(budgets)),
                shares[:, index],
                left=starts[:, index],
                color=_COLOURS[index % len(_COLOURS)],
                hatch="//" * (index // len(_COLOURS)),
            )
            for index in range(len(parts))
        ]
        axes.set_yticks(range(len(budgets)), list(budgets))
        axes.set(xlim=(0, 1), ylim=(len(budgets) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        figure.legend([bar[0] for bar in bars], parts, loc="outside lower center", ncols=min(len(parts), 8))
        return _save(figure, kind)


def _comparable(points: Sequence[Point], sequence: str, metric: str) -> list[Point]:
    found = [point for point in points if point.sequence == sequence and point.on_curve(metric)]
    if METRICS[metric].bits != "geometry":
        return found
    peak = next((point.peak for point in found if point.peak), None)
    return [p for p in found if p.peak in (None, peak) and (metric == "D1" or p.normals == found[0].normals)]


def _draw_curve(axes: Axes, curve: NDArray[np.float64], psnr_range: Range, index: int) -> Line2D:
    """`curve` has rows of rate and PSNR, in order of rate."""
    rate, psnr = curve.T
    if len(curve) > 1 and (np.diff(curve, axis=0) > 0).all():
        # The line is the interpolation that BD-rate integrates.
        low, high = np.clip(psnr_range, psnr[0], psnr[-1])
        fine = np.union1d(psnr, np.linspace(low, high, 100))
        rate, psnr = 10 ** PchipInterpolator(psnr, np.log10(rate))(fine), fine
    shown = (psnr_range[0] <= psnr) & (psnr <= psnr_range[1])
    marked = np.flatnonzero(np.isin(psnr[shown], curve[:, 1])).tolist()
    (line,) = axes.plot(
        rate[shown],
        psnr[shown],
        color=_COLOURS[index % len(_COLOURS)],
        marker=_MARKERS[index % len(_MARKERS)],
        markevery=marked,
        markersize=4,
        linewidth=1.2 if index else 1.8,
        zorder=2 if index else 3,
    )
    return line


@contextmanager
def _style() -> Iterator[None]:
    """Names are never read as mathematics, PDF fonts are of a type that publishers take, and files are repeatable."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        matplotlib.rcdefaults()
        matplotlib.rc("text", parse_math=False)
        matplotlib.rc("font", size=9)
        matplotlib.rc("axes", titlesize=10, axisbelow=True)
        matplotlib.rc("figure.constrained_layout", hspace=0.06, wspace=0.04)
        matplotlib.rc("legend", frameon=False)
        matplotlib.rc("pdf", fonttype=42)
        matplotlib.rc("svg", hashsalt="tmnf")
        yield


def _save(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=200, metadata={"CreationDate" if kind == "pdf" else "Date": None})
    return file.getvalue()
