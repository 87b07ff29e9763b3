"""CSV files, as spreadsheets save them and so that spreadsheets open them safely."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec

from tmnf.errors import TmnfError

Layout = tuple[str, ...]
"""The columns by which a kind of table is known."""

# A spreadsheet would run such text as a formula; a leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*[=+\-@]")
# These stay below 1000, so a comma in them can only be the decimal mark.
_SMALL_COLUMNS = re.compile(r"(.*_)?(bpp|psnr)|d[12]t?|(luma|cb|cr|ref)t|luma|chroma_c[br]|reflectance_2")
_NO_VALUE = ("", "?", "-", "n/a", "nan")


class Row(msgspec.Struct, frozen=True):
    """The filled cells of one line, by column."""

    where: str
    cells: dict[str, str]
    columns: Collection[str]
    layout: Layout
    decimal_mark: str = "."

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def name(self, column: str) -> str:
        if not self.text(column):
            raise TmnfError(f"{self.where}: the cell '{column}' is empty")
        return self.text(column)

    def number(self, column: str) -> float | None:
        cell = self.text(column)
        if cell.lower() in _NO_VALUE:
            return None
        is_small = _SMALL_COLUMNS.fullmatch(column)
        is_psnr = is_small and "bpp" not in column
        other_mark = "," if self.decimal_mark == "." else "."
        may_be_thousands = not is_small and re.fullmatch(rf"[1-9]\d?\d?[{other_mark}]\d{{3}}", cell)
        try:
            value = math.nan if may_be_thousands else float(cell.replace(",", "."))
        except ValueError:
            value = math.nan
        is_possible = (-1000 if is_psnr else 0) <= value < (1000 if is_small else math.inf)
        if not is_possible and not (is_psnr and value == math.inf):
            raise TmnfError(
                f"{self.where}: '{cell}' is not a possible value of {column}; "
                "write a number without a unit or a separator of thousands"
            )
        return value

    def count(self, column: str) -> int | None:
        value = self.number(column)
        if value is not None and not value.is_integer():
            raise TmnfError(
                f"{self.where}: {column} needs a whole number without separators, not '{self.text(column)}'"
            )
        return None if value is None else int(value)

    def positive(self, column: str) -> float:
        if not (value := self.number(column)):
            raise TmnfError(f"{self.where}: {column} needs a number above 0")
        return value


def read_sheet(path: Path, layouts: Sequence[Layout]) -> list[Row]:
    """The rows under a header that has all the columns of one of `layouts`.

    Column names are in lower case with `_` between words: `D1 PSNR (dB)` is `d1_psnr`. Titles, footnotes and empty
    rows are passed over, and a further header starts a new table, as in files that were joined.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise TmnfError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    readings = []
    for delimiter in ",;\t":
        readings.append(_split(text, delimiter, path))
        if any(_layout_of(cells, layouts) for _, cells in readings[-1]):
            break
    else:
        headers = (set(_column_names(cells)) for lines in readings for _, cells in lines)
        nearest = max(headers, key=lambda names: len(names.intersection(layouts[0])), default=set())
        absent = ", ".join(name for name in layouts[0] if name not in nearest)
        raise TmnfError(f"{path}: the header needs the columns {', '.join(layouts[0])}; not found: {absent}")

    header: list[str] = []
    layout: Layout = ()
    rows = []
    for number, cells in readings[-1]:
        where = f"{path}: line {number}"
        if found := _layout_of(cells, layouts):
            header = _column_names(cells)
            layout = found
            if twice := [name for name in header if name and f"{name}_2" in set(header).difference(layout)]:
                raise TmnfError(f"{where}: the column '{twice[0]}' is given twice")
        elif header and sum(map(bool, cells)) > 1:
            if any(cells[len(header) :]):
                raise TmnfError(f"{where}: more cells than the header has; put quotes round a cell with a comma")
            filled = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
            rows.append(Row(where, filled, header, layout))
    if any("," in cell and _SMALL_COLUMNS.fullmatch(name) for row in rows for name, cell in row.cells.items()):
        return [msgspec.structs.replace(row, decimal_mark=",") for row in rows]
    return rows


def _layout_of(cells: list[str], layouts: Sequence[Layout]) -> Layout:
    if not any(cell.lower().startswith("sequence") for cell in cells):
        return ()
    names = set(_column_names(cells))
    return next((layout for layout in layouts if names.issuperset(layout)), ())


def _split(text: str, delimiter: str, path: Path) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return [(reader.line_num, [_cell_text(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise TmnfError(f"{path}: line {reader.line_num}: not CSV: {error}") from error


def _cell_text(cell: str) -> str:
    text = " ".join(cell.split())
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _column_names(cells: list[str]) -> list[str]:
    """A name that comes again gets `_2`, since MPEG's workbook has two columns called Reflectance."""
    names = [re.sub(r"[\W_]+", "_", re.sub(r"[(\[].*", "", cell).lower()).strip("_") for cell in cells]
    return [f"{name}_2" if name and name in names[:index] else name for index, name in enumerate(names)]


def format_sheet(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV text. `None` gives an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
    return text.getvalue()
