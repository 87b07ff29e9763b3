"""Comparisons and rate points as tables, and comparisons as CSV or JSON."""

import re
from collections.abc import Sequence

import msgspec

from tmnf.report.bd import Figure
from tmnf.report.comparison import Comparison, Figures, mean_rows
from tmnf.report.metrics import METRICS
from tmnf.report.names import listed
from tmnf.report.points import Point, grouped
from tmnf.report.results import FORMAT_VERSION
from tmnf.report.sheets import format_sheet
from tmnf.report.typeset import Table, format_section

METHOD_NAMES = {"pchip": "PCHIP", "cubic": "cubic"}


class _Column(msgspec.Struct, frozen=True):
    field: str
    title: str
    style: str
    overlap_unit: str = ""
    overlap_style: str = ""


def _bd_rate(name: str) -> _Column:
    return _Column(f"{METRICS[name].key}_bd_rate", f"{name} BD-rate", "{:+z.2f} %", "dB", "{:.1f} to {:.1f}")


def _deltas(*names: str) -> tuple[_Column, ...]:
    return tuple(
        column
        for name in names
        for column in (
            _bd_rate(name),
            _Column(f"{METRICS[name].key}_bd_psnr", f"{name} BD-PSNR", "{:+z.2f} dB", "bpp", "{:.3f} to {:.3f}"),
        )
    )


_GAPS = (
    _Column("d1_mean_gap", "Mean D1 gap", "{:+z.2f} dB"),
    _Column("d1_least_gap", "Least D1 gap", "{:+z.2f} dB"),
)
_RATIOS = (
    _Column("enc_time_ratio", "Enc time", "{:.0%}"),
    _Column("dec_time_ratio", "Dec time", "{:.0%}"),
    _Column("lossless_ratio", "Lossless size", "{:.2%}"),
    _Column("lossless_enc_time_ratio", "Lossless enc time", "{:.0%}"),
    _Column("lossless_dec_time_ratio", "Lossless dec time", "{:.0%}"),
)
_LOSSLESS_GEOMETRY = _Column("lossless_ratio", "Lossless geometry", "{:.2%}")
_ATTRIBUTE_RATIOS = (
    _Column("lossless_colour_ratio", "Lossless colour", "{:.2%}"),
    _Column("lossless_reflectance_ratio", "Lossless reflectance", "{:.2%}"),
    _Column("lossless_total_ratio", "Lossless total", "{:.2%}"),
)
_TABLES = (
    _deltas("D1", "D2"),
    _deltas("Y", "YUV"),
    (_bd_rate("U"), _bd_rate("V")),
    _deltas("Reflectance"),
    (_bd_rate("Y-total"), _bd_rate("YUV-total"), _bd_rate("Reflectance-total"), *_GAPS),
    _ATTRIBUTE_RATIOS,
    _RATIOS,
)
_CSV_COLUMNS = (*_deltas("D1", "D2"), *_RATIOS)
_ATTRIBUTE_CSV_COLUMNS = (
    *_deltas(*(name for name, metric in METRICS.items() if metric.bits != "geometry")),
    *_GAPS,
    *_ATTRIBUTE_RATIOS,
)
COLUMNS = {column.field: column for column in (*_CSV_COLUMNS, *_ATTRIBUTE_CSV_COLUMNS)}
_POINT_COLUMNS = {
    "bytes": ("Bytes", ","),
    "bpp": ("bpp", ".4f"),
    "d1_psnr": ("D1 (dB)", ".2f"),
    "d2_psnr": ("D2 (dB)", ".2f"),
    "see_through": ("See-through", ".2%"),
    "geometry_bpp": ("Geometry bpp", ".4f"),
    "colour_bpp": ("Colour bpp", ".4f"),
    "reflectance_bpp": ("Reflectance bpp", ".4f"),
    **{f"{name.lower()}_psnr": (f"{name} (dB)", ".2f") for name in ("Y", "U", "V", "YUV", "Reflectance")},
    "peak": ("Peak", ".10g"),
    "decoded_points": ("Points out", ","),
    "enc_s": ("Enc CPU s", ".2f"),
    "dec_s": ("Dec CPU s", ".2f"),
    "enc_peak_mb": ("Enc MB", ".0f"),
    "dec_peak_mb": ("Dec MB", ".0f"),
    "weights": ("Weights", ","),
    "macs_per_point": ("MACs a point", ",.0f"),
}


def title(comparison: Comparison) -> str:
    return f"{comparison.test} against {comparison.anchor} ({METHOD_NAMES[comparison.method]})"


def tables(comparison: Comparison) -> list[Table]:
    """The tables of deltas and of ratios, each with only the columns that the results allow."""
    made = []
    for group in _TABLES:
        if not (columns := [column for column in group if getattr(comparison.mean, column.field)]):
            continue
        if any(getattr(comparison.mean, column.field) for column in _ATTRIBUTE_RATIOS):
            columns = [_LOSSLESS_GEOMETRY if column.field == "lossless_ratio" else column for column in columns]
        header = ["Sequence"]
        for column in columns:
            header += [column.title, f"over ({column.overlap_unit})"] if column.overlap_unit else [column.title]
        rows = [
            [name, *(cell for column in columns for cell in _cells(getattr(figures, column.field), column))]
            for name, figures in _named_rows(comparison)
        ]
        means = len(rows) - len(comparison.sequences)
        made.append(Table(header, rows, title=title(comparison), notes=comparison.notes, means=means))
    return made


def _point_table(points: Sequence[Point]) -> Table:
    """One codec's rate points, in the columns that some of them fill. Those that are absent give the cause."""
    fields = [name for name in _POINT_COLUMNS if any(getattr(point, name) is not None for point in points)]
    rows = []
    for (sequence, _, cause), found in grouped(
        points, lambda p: (p.sequence, p.absent or p.rate_point, p.absent)
    ).items():
        cells = [cause or _format_value(getattr(found[0], field), _POINT_COLUMNS[field][1]) for field in fields]
        rows.append([sequence, listed((point.rate_point for point in found), most=8), *cells])
    header = ["Sequence", "Rate point", *(_POINT_COLUMNS[field][0] for field in fields)]
    return Table(header, rows, labels=2, title=f"Rate points of {points[0].codec}")


def point_tables(points: Sequence[Point]) -> list[Table]:
    return [_point_table(found) for found in grouped(points, lambda point: point.codec).values()]


def caption(point: Point) -> str:
    """A point in one line, as under its picture."""
    return f"{point.codec} {point.rate_point}: {point.bpp:.4f} bpp, {quality(point)}"


def quality(point: Point) -> str:
    figures = [f"{name} {psnr:.2f} dB" for name in ("D1", "Y", "Reflectance") if (psnr := point.psnr(name)) is not None]
    if point.see_through is not None:
        figures.append(f"see-through {_format_value(point.see_through, '.2%')}")
    return "exact" if point.lossless else ", ".join(figures) or "exact geometry"


def _format_value(value: float | None, style: str) -> str:
    return "" if value is None else _spaced(format(value, style))


def figure_text(figure: Figure, field: str) -> str:
    """A figure of that field of `Figures` with its marks, or else the reason why there is none."""
    if figure.value is None:
        return figure.remark
    return _spaced(COLUMNS[field].style.format(figure.value)) + (f" ({figure.remark})" if figure.remark else "")


def format_comparisons(comparisons: Sequence[Comparison], style: str) -> str:
    """`style` is "text", "markdown", "latex", "csv" or "json"."""
    if style == "json":
        document = msgspec.json.encode({"format_version": FORMAT_VERSION, "comparisons": comparisons})
        return msgspec.json.format(document).decode() + "\n"
    if style == "csv":
        return _csv(comparisons)
    return "\n".join(format_section(title(each), tables(each), each.notes, style) for each in comparisons)


def _spaced(number: str) -> str:
    return re.sub(r"(?<=\d)%", " %", number)


def _named_rows(comparison: Comparison) -> list[tuple[str, Figures]]:
    means = zip(
        mean_rows(comparison.sequence_classes), [*comparison.class_means.values(), comparison.mean], strict=True
    )
    return [*comparison.sequences.items(), *means]


def _cells(figure: Figure, column: _Column) -> list[str]:
    text = figure_text(figure, column.field)
    if not column.overlap_unit:
        return [text]
    return [text, column.overlap_style.format(*figure.overlap) if figure.overlap else ""]


def _csv(comparisons: Sequence[Comparison]) -> str:
    header = ["anchor", "test", "method", "sequence"]
    columns = [*_CSV_COLUMNS]
    columns += [column for column in _ATTRIBUTE_CSV_COLUMNS if any(getattr(c.mean, column.field) for c in comparisons)]
    for column in columns:
        header += [column.field, *(f"{column.field}_{end}" for end in ("from", "to") if column.overlap_unit)]
    rows = []
    for comparison in comparisons:
        for name, figures in _named_rows(comparison):
            row: list[object] = [comparison.anchor, comparison.test, comparison.method, name]
            remarks = list(comparison.notes) if figures is comparison.mean else []
            for column in columns:
                figure = getattr(figures, column.field) or Figure()
                row.append(figure.remark if figure.value is None else round(figure.value, 6))
                if column.overlap_unit:
                    row += [round(end, 6) for end in figure.overlap] if figure.overlap else [None, None]
                if figure.value is not None and figure.remark:
                    remarks.append(f"{column.field}: {figure.remark}.")
            rows.append([*row, " ".join(remarks), FORMAT_VERSION])
    return format_sheet([*header, "notes", "format_version"], rows)
