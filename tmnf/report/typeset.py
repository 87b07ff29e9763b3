"""A table, and its form in plain text, Markdown and LaTeX."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec.structs import replace
from tabulate import tabulate

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
LONGEST_WHOLE_LABEL = 26
"""A longer name of a row may be broken over lines."""
_CHARACTERS_IN_A_COLUMN = 60
"""About this many fit across one column of a two-column paper, in the small type of its tables."""


class Table(msgspec.Struct, frozen=True):
    """Plain text in rows. The first `labels` columns name the row; the others hold figures."""

    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    title: str = ""
    notes: Sequence[str] = ()
    means: int = 0  # how many of the last rows are means
    bold: frozenset[tuple[int, int]] = frozenset()  # by row and column


def split_columns(table: Table, characters: int) -> Iterator[Table]:
    """Divide a table into some that each have its labels, and can be wrapped into this width."""
    figures = range(table.labels, len(table.header))
    widths = {
        column: 2
        + max(len(word) for row in (table.header, *table.rows) for word in re.split(r" (?!%|dB)", row[column]))
        for column in figures
    }
    for column in range(table.labels):
        characters -= 2 + min(LONGEST_WHOLE_LABEL, max(len(row[column]) for row in (table.header, *table.rows)))
    parts = [figures]
    while len(parts[0]) > 1 and any(sum(widths[column] for column in part) > characters for part in parts):
        size = min(len(parts[0]) - 1, math.ceil(len(figures) / (len(parts) + 1)))
        parts = [figures[start : start + size] for start in range(0, len(figures), size)]
    for part in parts:
        kept = [*range(table.labels), *part]
        header, *rows = ([row[column] for column in kept] for row in (table.header, *table.rows))
        bold = frozenset((row, kept.index(column)) for row, column in table.bold if column in kept)
        yield replace(table, header=header, rows=rows, bold=bold)


def format_table(table: Table, style: str = "text") -> str:
    """The cells alone. `style` is "text", "markdown" or "latex"."""
    escape, layout, bold, _ = _STYLES[style]
    rows = [
        [(bold if (row, column) in table.bold else "{}").format(escape(cell)) for column, cell in enumerate(cells)]
        for row, cells in enumerate(table.rows)
    ]
    align = ["left"] * table.labels + ["right"] * (len(table.header) - table.labels)
    return tabulate(rows, list(map(escape, table.header)), layout, colalign=align, disable_numparse=True)


def format_section(title: str, tables: Sequence[Table], notes: Sequence[str], style: str) -> str:
    """Tables under a heading, with their notes below."""
    escape, _, _, heading = _STYLES[style]
    cells = [format_table(table, style) for table in tables]
    if style == "latex":
        parts = (part for table in tables for part in split_columns(table, _CHARACTERS_IN_A_COLUMN + 10))
        cells = [rf"{{\noindent\footnotesize{format_table(part, style)}\par\medskip}}" for part in parts]
    blocks = [heading.format(escape(title)), *cells]
    return "\n\n".join([*blocks, *(["\n".join(map(escape, notes))] if notes else [])]) + "\n"


def format_latex_float(table: Table) -> str:
    """A table for a paper, with its caption and its notes. It needs no package.

    Marks go under their figures and long headings take several lines, to keep the columns narrow.
    """
    header = [re.split(r"(?<=,) | (?=\()", cell) if len(cell) > 12 else [cell] for cell in table.header]
    body = [[[row[0]], *(re.split(r" (?=\()|(?<=[;:]) ", cell) for cell in row[1:])] for row in table.rows]
    width = sum(3 + max(len(line) for cell in column for line in cell) for column in zip(header, *body, strict=True))
    lines = []
    for row, cells in enumerate([header, *body], -1):
        if row in (0, len(body) - table.means):
            lines.append(r"\hline")
        texts = [_stacked(cell, (row, column) in table.bold) for column, cell in enumerate(cells)]
        lines.append(" & ".join(texts) + r" \\")
    kind = "table" if width <= _CHARACTERS_IN_A_COLUMN else "table*"
    notes = [rf"\par\smallskip{{\raggedright {' '.join(map(_latex, table.notes))}\par}}"] if table.notes else []
    return "\n".join(
        [
            rf"\begin{{{kind}}}",
            rf"\caption{{{_latex(table.title)}}}",
            r"\centering\footnotesize\smallskip\setlength{\tabcolsep}{4pt}",
            rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
            r"\hline",
            *lines,
            r"\hline",
            r"\end{tabular}",
            *notes,
            rf"\end{{{kind}}}",
            "",
        ]
    )


def _stacked(lines: Sequence[str], is_bold: bool) -> str:
    first, *others = map(_latex, lines)
    if is_bold:
        first = rf"\textbf{{\boldmath {first}}}"
    stack = r"\\ ".join([first, *others])
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{stack}\end{{tabular}}" if others else first


def _markdown(text: str) -> str:
    """An underscore between two letters or digits is not emphasis, and sequence names are full of them."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _latex(text: str) -> str:
    """Two hyphens, as before an option, would become a dash."""
    return re.sub(r"^-(?=\d)", "$-$", re.sub("-(?=-)", "-{}", text.translate(_LATEX)))


# How to escape text, tabulate's layout, and the forms of a best figure and of a heading.
_STYLES: dict[str, tuple[Callable[[str], str], str, str, str]] = {
    "text": (str, "simple", "* {}", "{}"),
    "markdown": (_markdown, "pipe", "**{}**", "**{}**"),
    "latex": (_latex, "latex_raw", r"\textbf{{{}}}", r"\noindent\textbf{{{}}}"),
}
