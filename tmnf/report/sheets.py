"""CSV files, as spreadsheets save them and so that spreadsheets open them safely."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec

from tmnf.errors import TmnfError

# A spreadsheet would run such text as a formula; a leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*[=+\-@]")


class Row(msgspec.Struct, frozen=True):
    """The filled cells of one line, by column."""

    where: str
    cells: dict[str, str]
    columns: Sequence[str]


def read_sheet(path: Path, layouts: Sequence[Collection[str]]) -> list[Row]:
    """The rows under a header that has all the columns of one of `layouts`.

    Column names are in lower case with `_` between words: `D1 PSNR (dB)` is `d1_psnr`. Titles, footnotes, comments
    and empty rows are passed over, and a further header starts a new table, as in files that were joined.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise TmnfError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error

    def is_header(cells: list[str]) -> bool:
        names = set(map(_column_name, cells))
        return any(names.issuperset(layout) for layout in layouts)

    readings = [_split(text, delimiter, path) for delimiter in ",;\t|"]
    lines = next((lines for lines in readings if any(is_header(cells) for _, cells in lines)), None)
    if lines is None:
        headers = (set(map(_column_name, cells)) for lines in readings for _, cells in lines)
        nearest = max(headers, key=lambda names: len(names.intersection(layouts[0])), default=set())
        absent = ", ".join(name for name in layouts[0] if name not in nearest)
        raise TmnfError(f"{path}: the header needs the columns {', '.join(layouts[0])}; not found: {absent}")

    header: list[str] = []
    rows = []
    for number, cells in lines:
        where = f"{path}: line {number}"
        if is_header(cells):
            header = list(map(_column_name, cells))
            if twice := [name for name in header if name and header.count(name) > 1]:
                raise TmnfError(f"{where}: the column '{twice[0]}' is given twice")
        elif header and sum(map(bool, cells)) > 1 and not cells[0].startswith("# "):
            if any(cells[len(header) :]):
                raise TmnfError(f"{where}: more cells than the header has; put quotes round a cell with a comma")
            rows.append(Row(where, {name: cell for name, cell in zip(header, cells, strict=False) if cell}, header))
    return rows


def _split(text: str, delimiter: str, path: Path) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return [(reader.line_num, [_cell_text(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise TmnfError(f"{path}: line {reader.line_num}: not CSV: {error}") from error


def _cell_text(cell: str) -> str:
    text = " ".join(cell.split())
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _column_name(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"[(\[].*", "", cell).lower()).strip("_")


def format_sheet(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV text. `None` gives an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
    return text.getvalue()
