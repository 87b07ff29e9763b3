"""Comparisons as text, Markdown, LaTeX, CSV or JSON."""

import re
from collections.abc import Callable, Sequence

import msgspec
from tabulate import tabulate

from tmnf.report.bd import Figure
from tmnf.report.comparison import Comparison, Figures
from tmnf.report.metrics import METRICS
from tmnf.report.results import FORMAT_VERSION, Point
from tmnf.report.sheets import format_sheet


class Table(msgspec.Struct, frozen=True):
    """Plain text in rows. The first `labels` columns name the row; the others hold figures."""

    header: list[str]
    rows: list[list[str]]
    labels: int = 1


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
_ATTRIBUTE_POINT_COLUMNS = {
    "geometry_bpp": ("Geometry bpp", ".4f"),
    "colour_bpp": ("Colour bpp", ".4f"),
    "reflectance_bpp": ("Reflectance bpp", ".4f"),
    **{f"{name.lower()}_psnr": (f"{name} (dB)", ".2f") for name in ("Y", "U", "V", "YUV", "Reflectance")},
}
_POINT_COLUMNS = {
    "codec": ("Codec", ""),
    "sequence": ("Sequence", ""),
    "rate_point": ("Rate point", ""),
    "bytes": ("Bytes", ","),
    "bpp": ("bpp", ".4f"),
    "d1_psnr": ("D1 (dB)", ".2f"),
    "d2_psnr": ("D2 (dB)", ".2f"),
    **_ATTRIBUTE_POINT_COLUMNS,
    "peak": ("Peak", "g"),
    "decoded_points": ("Points out", ","),
    "enc_s": ("Enc CPU s", ".2f"),
    "dec_s": ("Dec CPU s", ".2f"),
    "enc_peak_mb": ("Enc MB", ".0f"),
    "dec_peak_mb": ("Dec MB", ".0f"),
}
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def title(comparison: Comparison) -> str:
    return f"{comparison.test} against {comparison.anchor} ({'PCHIP' if comparison.method == 'pchip' else 'cubic'})"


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
        made.append(Table(header, rows))
    return made


def point_table(points: Sequence[Point]) -> Table:
    """What was measured at each rate point. A column for attributes appears only if some point has a value in it."""
    columns = {
        field: column
        for field, column in _POINT_COLUMNS.items()
        if field not in _ATTRIBUTE_POINT_COLUMNS or any(getattr(point, field) is not None for point in points)
    }
    rows = [
        [
            "" if (value := getattr(point, field)) is None else format(value, style)
            for field, (_, style) in columns.items()
        ]
        for point in points
    ]
    return Table([heading for heading, _ in columns.values()], rows, labels=3)


def format_table(table: Table, style: str = "text") -> str:
    escape, layout, _ = _STYLES[style]
    header, *rows = ([escape(cell) for cell in row] for row in (table.header, *table.rows))
    align = ["left"] * table.labels + ["right"] * (len(header) - table.labels)
    return tabulate(rows, header, layout, colalign=align, disable_numparse=True)


def format_comparisons(comparisons: Sequence[Comparison], style: str) -> str:
    """`style` is "text", "markdown", "latex", "csv" or "json"."""
    if style == "json":
        document = msgspec.json.encode({"format_version": FORMAT_VERSION, "comparisons": comparisons})
        return msgspec.json.format(document).decode() + "\n"
    if style == "csv":
        return _csv(comparisons)
    escape, _, heading = _STYLES[style]
    blocks = []
    for comparison in comparisons:
        blocks.append(heading.format(escape(title(comparison))))
        blocks += [format_table(table, style) for table in tables(comparison)]
        if comparison.notes:
            blocks.append("\n".join(map(escape, comparison.notes)))
    return "\n\n".join(blocks) + "\n"


def _named_rows(comparison: Comparison) -> list[tuple[str, Figures]]:
    return [*comparison.sequences.items(), ("Mean", comparison.mean)]


def _cells(figure: Figure, column: _Column) -> list[str]:
    text = figure.remark
    if figure.value is not None:
        text = re.sub(r"(?<=\d)%", " %", column.style.format(figure.value)) + (f" ({text})" if text else "")
    if not column.overlap_unit:
        return [text]
    return [text, column.overlap_style.format(*figure.overlap) if figure.overlap else ""]


def _markdown(text: str) -> str:
    """An underscore between two letters or digits is not emphasis, and sequence names are full of them."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _latex(text: str) -> str:
    return re.sub(r"^-(?=\d)", "$-$", text.translate(_LATEX))


# How to escape text, tabulate's layout, and the form of a heading.
_STYLES: dict[str, tuple[Callable[[str], str], str, str]] = {
    "text": (str, "simple", "{}"),
    "markdown": (_markdown, "pipe", "**{}**"),
    "latex": (_latex, "latex_raw", r"\noindent\textbf{{{}}}"),
}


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
                    remarks.append(f"{column.field} covers {figure.remark} sequences.")
            rows.append([*row, " ".join(remarks), FORMAT_VERSION])
    return format_sheet([*header, "notes", "format_version"], rows)
