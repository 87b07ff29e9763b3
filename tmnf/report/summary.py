"""One table for a paper: sequences down, codecs across, and the best of each row in bold."""

from collections.abc import Iterator, Mapping, Sequence

from tmnf.errors import TmnfError
from tmnf.report.bd import Figure
from tmnf.report.comparison import NOTE_SUBJECTS, Comparison, mean_of, mean_rows, shipped_notes
from tmnf.report.metrics import SUMMARY_FIGURES
from tmnf.report.points import grouped
from tmnf.report.tables import COLUMNS, METHOD_NAMES, figure_text
from tmnf.report.typeset import Table, format_latex_float, format_section

_Column = Mapping[str, Figure]  # by sequence


def format_summary(comparisons: Sequence[Comparison], figures: Sequence[str], style: str) -> str:
    """`style` is "text", "markdown" or "latex"."""
    if not (tables := summary_tables(comparisons, figures)):
        raise TmnfError(f"these results give no figure for {', '.join(figures) or 'a summary'}")
    if style == "latex":
        return "\n".join(map(format_latex_float, tables))
    return "\n".join(format_section(table.title, [table], table.notes, style) for table in tables)


def summary_tables(comparisons: Sequence[Comparison], figures: Sequence[str] = ()) -> list[Table]:
    """A table for each anchor. `figures` are keys of `SUMMARY_FIGURES`; the default is the first that has a value."""
    tables = []
    for group in grouped(comparisons, lambda comparison: comparison.anchor).values():
        available = [name for name in figures or SUMMARY_FIGURES if _has_value(group, SUMMARY_FIGURES[name])]
        if available:
            tables.append(_table(group, [SUMMARY_FIGURES[name] for name in figures or available[:1]]))
    return tables


def _has_value(comparisons: Sequence[Comparison], field: str) -> bool:
    return any((getattr(each.mean, field) or Figure()).value is not None for each in comparisons)


def _table(comparisons: Sequence[Comparison], fields: Sequence[str]) -> Table:
    classes: dict[str, str] = {}
    for comparison in comparisons:
        classes |= {name: classes.get(name) or found for name, found in comparison.sequence_classes.items()}
    means = mean_rows(classes)
    members = [*([name] for name in classes), *means.values()]
    header = ["Sequence"]
    rows = [[label] for label in (*classes, *means)]
    bold = set()
    for field in fields:
        columns = [
            {name: getattr(each.sequences.get(name), field, None) or Figure(remark="not in test") for name in classes}
            for each in comparisons
        ]
        for row, names in enumerate(members):
            is_mean = row >= len(classes)
            figures = [
                mean_of([each[name] for name in names], field) if is_mean else each[names[0]] for each in columns
            ]
            bold |= {(row, len(header) + index) for index in _best(figures, columns, names, field)}
            rows[row] += [figure_text(figure, field) for figure in figures]
        header += [each.test + f", {COLUMNS[field].title}" * (len(fields) > 1) for each in comparisons]

    first = comparisons[0]
    title = f"{', '.join(COLUMNS[field].title for field in fields)} against {first.anchor}"
    if any("_bd_" in field for field in fields):
        title += f" ({METHOD_NAMES[first.method]}), each over the range of PSNR that the two curves share"
    notes = list(_notes(comparisons, fields))
    return Table(header, rows, title=title, notes=notes, means=len(means), bold=frozenset(bold))


def _notes(comparisons: Sequence[Comparison], fields: Sequence[str]) -> Iterator[str]:
    """Each note that concerns these fields, once. One that is not true of all columns names its own."""
    for note in dict.fromkeys(note for each in comparisons for note in each.notes):
        tests = [each.test for each in comparisons if note in each.notes and note not in shipped_notes(each.shipped)]
        if tests and any(NOTE_SUBJECTS.get(note, "") in field for field in fields):
            is_clear = len(tests) == len(comparisons) or all(test in note for test in tests)
            yield note if is_clear else f"{', '.join(tests)}: {note}"
    yield from shipped_notes(side for each in comparisons for side in each.shipped)


def _best(figures: Sequence[Figure], columns: Sequence[_Column], names: Sequence[str], field: str) -> list[int]:
    """Only figures compete that cover the same sequences, and none of them with a mark. The lowest is the best."""
    covered = [{name for name in names if column[name].value is not None} for column in columns]
    values = {
        index: figure.value
        for index, figure in enumerate(figures)
        if figure.value is not None
        and covered[index] == set().union(*covered)
        and not any(columns[index][name].remark for name in covered[index])
    }
    if len(values) < 2:
        return []
    lowest = figure_text(Figure(min(values.values())), field)
    return [index for index, value in values.items() if figure_text(Figure(value), field) == lowest]
