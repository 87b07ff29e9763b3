"""Taking XYZ and PTS text apart into titles, count lines and a table of numbers."""

import codecs
import csv
import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tmnf.arrays import Array
from tmnf.cloud.cloud import FormatError, Notes, counted
from tmnf.cloud.text_rows import first_fault, parse_columns, with_standard_nan

COMMENT_MARKS = (b"#", b"//", b"%")
_STARTS_WITH_NUMBER = re.compile(rb'[",;\s]*(?:[-+]?[.,]?\d|[-+]?(?:nan|inf)\b)', re.IGNORECASE)
_TRAILING_COMMENT = re.compile(rb"(?<=[\d.])[ \t]+(?:#|//)[^\r\n]*")
_THOUSANDS = re.compile(rb"(?<![\d,])[1-9]\d{0,2},\d{3}(?![\d,eE])")
_MAX_COUNT_DIGITS = 18


@dataclass(frozen=True)
class Text:
    """A file's numbers as columns x rows, and the lines above them, of which the last may name the columns."""

    columns: Array
    titles: tuple[bytes, ...]
    notes: Notes


def parse_text(data: bytes) -> Text:
    """Parse a file whose values are separated by blanks, commas or semicolons."""
    data = with_standard_nan(data.removeprefix(codecs.BOM_UTF8)).rstrip(b"\x1a")
    if b"\0" in data:
        raise FormatError("it is binary or UTF-16, where plain text is expected: save it as UTF-8")
    if b"#" in data or b"//" in data:
        data = _TRAILING_COMMENT.sub(b"", data)
    # Spreadsheets fill short rows with delimiters. Empty lines stay, so that an index gives the line's number.
    lines = [line.strip().rstrip(b",; \t") for line in data.splitlines()]
    first = next((at for at, line in enumerate(lines) if _is_row(line)), None)
    if first is None:
        raise FormatError("no line starts with the x, y and z of a point")
    titles = tuple(line for line in lines[:first] if line and not _is_count(line))
    # Files that were joined end to end repeat their titles.
    repeated = {b"", *titles}
    kept = [at for at, line in enumerate(lines) if line not in repeated and not line.startswith(COMMENT_MARKS)]
    kept, notes = _without_count_lines(lines, kept)
    delimiter = _delimiter(lines[first])
    rows = [lines[at] for at in kept]
    if delimiter != "," and any(b"," in row for row in rows):
        rows = _with_decimal_points(rows, kept, delimiter)
        notes += ("read commas as decimal marks",)
    try:
        return Text(parse_columns(rows, np.float64, delimiter), titles, notes)
    except ValueError as error:
        numbered = [(at + 1, split(row, delimiter)) for at, row in zip(kept, rows, strict=True)]
        hint = "use decimal points, and one kind of delimiter"
        raise FormatError(first_fault(numbered, lambda _: len(numbered[0][1]), "point", hint) or str(error)) from error


def split(line: bytes, delimiter: str | None) -> list[bytes]:
    """Cut a line into its values, without their quotes."""
    text = (line if delimiter else b" ".join(line.split())).decode("latin-1")[: csv.field_size_limit()]
    words = next(csv.reader([text], delimiter=delimiter or " ", skipinitialspace=True))
    return [word.encode("latin-1").strip() for word in words]


def _is_count(line: bytes) -> bool:
    return line.isdigit() and len(line) <= _MAX_COUNT_DIGITS


def _is_row(line: bytes) -> bool:
    """A title such as "3D scan" starts with a digit too, but a row has a second number, even if it is damaged."""
    words = re.split(rb"[,;\s]+", line)
    return bool(_STARTS_WITH_NUMBER.match(line)) and sum(bool(_STARTS_WITH_NUMBER.match(word)) for word in words) > 1


def _delimiter(row: bytes) -> str | None:
    """Commas separate the values unless semicolons or blanks do. None stands for blanks."""
    if b";" in row:
        return ";"
    return "," if b"," in row and all(len(value.split()) <= 1 for value in row.split(b",")) else None


def _without_count_lines(lines: list[bytes], kept: list[int]) -> tuple[list[int], Notes]:
    """Hold each scan to the count on the line above it. `kept` indexes the lines that hold numbers."""
    if not _is_count(lines[kept[0]]):
        return kept, ()
    starts = [index for index, at in enumerate(kept) if _is_count(lines[at])]
    notes = [f"joined {len(starts):,} scans"] if len(starts) > 1 else []
    for start, end in pairwise([*starts, len(kept)]):
        declared = int(lines[kept[start]])
        found = end - start - 1
        mismatch = f"line {kept[start] + 1} declares {counted(declared, 'point')} and {found:,} follow"
        if found < declared:
            raise FormatError(f"truncated, or a count is too large: {mismatch}")
        if found > declared:
            notes.append(mismatch)
    return [at for at in kept if not _is_count(lines[at])], tuple(notes)


def _with_decimal_points(rows: list[bytes], kept: list[int], delimiter: str | None) -> list[bytes]:
    """Replace decimal commas, unless they could separate thousands. Semicolons between values rule that out."""
    text = b"\n".join(rows)
    if b"." in text or (delimiter is None and len(_THOUSANDS.findall(text)) == text.count(b",")):
        at, row = next((at, row) for at, row in zip(kept, rows, strict=True) if b"," in row)
        value = next(word for word in re.split(rb"[;\s]+", row) if b"," in word)[:40].decode(errors="replace")
        raise FormatError(
            f"line {at + 1}: the comma in {value!r} is ambiguous: "
            "use decimal points, one kind of delimiter and no thousands separators"
        )
    return text.replace(b",", b".").split(b"\n")
