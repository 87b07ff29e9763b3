"""Rate-distortion curves and bit budgets as pictures."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator

from tmnf.errors import TmnfError
from tmnf.report.bd import EVERYWHERE, Range, rising_part
from tmnf.report.likeness import is_one_content
from tmnf.report.metrics import METRICS
from tmnf.report.names import unknown_name
from tmnf.report.points import Point, codec_names

# Okabe and Ito's colours, which stay apart for colour-blind readers; the markers keep curves apart in grey.
_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_MARKERS = "os^DvPX<>"
_COLUMN_INCHES = (3.5, 2.6)
"""The size of a plot that fills one column of a two-column paper, without its legend."""
_PANEL_INCHES = (3.9, 3.4)
_NARROWEST_PANEL_INCHES = 2.2


class PlotStyle(msgspec.Struct, frozen=True, kw_only=True):
    """The look of a plot. The defaults suit a screen, or with `is_for_column` one column of a paper."""

    size: tuple[float, float] | None = None  # inches, with the legend
    is_for_column: bool = False
    font: str = "sans-serif"
    font_size: float = 9  # points
    x_label: str | None = None
    y_label: str | None = None
    log_rate: bool = True


def draw_curves(
    points: Sequence[Point],
    sequences: Sequence[str],
    kind: str,
    metric: str = "D1",
    psnr_range: Range = EVERYWHERE,
    style: PlotStyle | None = None,
) -> bytes:
    """A panel for each sequence and a curve for each codec, as a file of `kind`: "png", "svg" or "pdf".

    In each panel the first codec sets the content, the peak and the normals. Curves measured otherwise are left out.
    """
    style = style or PlotStyle()
    panels = {name: drawn for name in sequences if (drawn := comparable(points, name, metric))}
    if not panels:
        raise TmnfError(f"nothing to plot: no lossy point has a rate and a PSNR for {metric}")
    codecs = codec_names(points)
    drawn_curves = {point.curve for drawn in panels.values() for point in drawn}
    gaps = {point.codec for point in points if point.absent and not point.lossless and point.curve in drawn_curves}
    legend = {name: name + " (incomplete)" * (name in gaps) for name in codecs if name in dict(drawn_curves)}
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    if style.size:
        columns = max(1, min(columns, int(style.size[0] / _NARROWEST_PANEL_INCHES)))
    rows = math.ceil(len(panels) / columns)
    for_screen = max(_PANEL_INCHES[0] * columns, 5.4), _PANEL_INCHES[1] * rows
    width, height = style.size or (_COLUMN_INCHES if style.is_for_column else for_screen)
    channel, bits = METRICS[metric]
    rate_label = f"{bits.capitalize()} rate" if any(point.has_attributes for point in points) else "Rate"
    with _style(style):
        labels, legend_columns, legend_height = _legend_layout(list(legend.values()), width)
        figure = Figure((width, height if style.size else height + legend_height), layout="constrained")
        handles: dict[str, Line2D] = {}
        for place, (name, drawn) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(rows, columns, place)
            for codec in codec_names(drawn):
                curve = {pair for point in drawn if point.codec == codec and (pair := point.on_curve(metric))}
                handles[codec] = _draw_curve(axes, np.array(sorted(curve), float), psnr_range, codecs.index(codec))
            peak = next((f", peak {point.peak:.10g}" for point in drawn if point.peak and bits == "geometry"), "")
            axes.set(
                title=_wrapped(name, 0.7 * width / columns),
                xlabel=f"{rate_label} (bits per input point)" if style.x_label is None else style.x_label,
                ylabel=f"{channel} PSNR (dB{peak})" if style.y_label is None else style.y_label,
            )
            if style.log_rate:
                _use_log_rate(axes, width / columns * 9 / style.font_size)
            axes.grid(color="0.9", linewidth=0.6)
        figure.legend([handles[name] for name in legend], labels, loc="outside lower center", ncols=legend_columns)
        return _save(figure, kind)


def draw_shares(budgets: Mapping[str, Mapping[str, int]], parts: Sequence[str], kind: str) -> bytes:
    """A bar for each stream in `budgets`, divided by the share of its bytes that each of `parts` takes."""
    sizes = np.array([[budget.get(part, 0) for part in parts] for budget in budgets.values()], float)
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    starts = shares.cumsum(axis=1) - shares
    with _style(PlotStyle()):
        labels, legend_columns, legend_height = _legend_layout(parts, 9)
        names = [_wrapped(name, 3.5) for name in budgets]
        bar_height = 0.08 + 0.16 * max(len(name.splitlines()) for name in names)
        figure = Figure((9, 0.5 + legend_height + bar_height * len(budgets)), layout="constrained")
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
        axes.set_yticks(range(len(budgets)), names)
        axes.set(xlim=(0, 1), ylim=(len(budgets) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        figure.legend([bar[0] for bar in bars], labels, loc="outside lower center", ncols=legend_columns)
        return _save(figure, kind)


def comparable(points: Sequence[Point], sequence: str, metric: str) -> list[Point]:
    """The points of one panel."""
    found = [point for point in points if point.sequence == sequence and point.on_curve(metric)]
    found = [point for point in found if is_one_content([found[0], point])]
    if METRICS[metric].bits != "geometry":
        return found
    peak = next((point.peak for point in found if point.peak), None)
    return [p for p in found if p.peak in (None, peak) and (metric == "D1" or p.normals == found[0].normals)]


def _inches(text: str) -> float:
    """The width of the longest line, in the current font."""
    sizes = (text_to_path.get_text_width_height_descent(line, FontProperties(), False) for line in text.splitlines())
    return max((float(size[0]) for size in sizes), default=0) / 72


def _wrapped(text: str, inches: float) -> str:
    characters = len(text)
    while characters > 4 and _inches(textwrap.fill(text, characters)) > inches:
        characters = int(0.9 * characters)
    return textwrap.fill(text, max(characters, 1))


def _legend_layout(names: Sequence[str], width: float) -> tuple[list[str], int, float]:
    """The labels, the number of columns and the height in inches of a legend that fits into `width`."""
    em = FontProperties().get_size_in_points() / 72
    handle = 3.8 * em  # with the space after it and between the columns
    labels = [_wrapped(name, width - handle - em) for name in names]
    columns = max(1, min(len(labels), int(width / (max(map(_inches, labels)) + handle))))
    lines = max(len(label.splitlines()) for label in labels)
    return labels, columns, em * (1 + math.ceil(len(labels) / columns) * (0.5 + 1.1 * lines))


def _use_log_rate(axes: Axes, inches: float) -> None:
    """`inches` is the panel's width at a font of 9 points, which decides how many labels fit."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    decades = math.log10(high / low)
    room = inches / decades
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if room < 1.2 else (1, 3) if room < 1.8 else (1, 2, 5)))
    if decades < 0.7:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _draw_curve(axes: Axes, curve: NDArray[np.float64], psnr_range: Range, index: int) -> Line2D:
    """`curve` has rows of rate and PSNR, in order of rate."""
    rate, psnr = curve.T
    rising = rising_part(curve, psnr_range)
    if rising is not None and len(rising) > 1:
        # The line is the interpolation that BD-rate integrates.
        rate, psnr = rising.T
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
def _style(style: PlotStyle) -> Iterator[None]:
    """Names are never read as mathematics, PDF fonts are of a type that publishers take, and files are repeatable."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        matplotlib.rcdefaults()
        matplotlib.rc("text", parse_math=False)
        matplotlib.rc("font", family=style.font, size=style.font_size)
        try:
            findfont(FontProperties(), fallback_to_default=False)
        except ValueError as error:
            known = ["serif", "sans-serif", "monospace", *sorted(fontManager.get_font_names())]
            raise TmnfError(unknown_name("font", style.font, known)) from error
        matplotlib.rc("axes", titlesize=style.font_size + 1, axisbelow=True)
        matplotlib.rc("figure.constrained_layout", hspace=0.06, wspace=0.04)
        matplotlib.rc("legend", frameon=False, columnspacing=1.2, handletextpad=0.5)
        matplotlib.rc("pdf", fonttype=42)
        matplotlib.rc("svg", hashsalt="tmnf")
        yield


def _save(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    warnings.filterwarnings("error", "constrained_layout not applied")
    try:
        figure.savefig(file, format=kind, dpi=300, metadata={"CreationDate" if kind == "pdf" else "Date": None})
    except UserWarning as error:
        raise TmnfError("the plot is too small for its labels: give a larger size or a smaller font") from error
    return file.getvalue()
