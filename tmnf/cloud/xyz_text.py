"""Taking XYZ and PTS text apart into titles, count lines and a table of numbers."""

import codecs
import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tmnf.arrays import Array
from tmnf.cloud.cloud import FormatError, Notes, counted
from tmnf.cloud.text_rows import first_fault, is_number, parse_columns, with_standard_nan

COMMENT_MARKS = (b"#", b"//", b"%")
_NUMBER = re.compile(r"[-+]?(?:\.?\d[\d.]*(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(rb"#(?:N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!)")
_TRAILING_COMMENT = re.compile(rb"(?<=[\d.])[ \t]+(?:#|//)[^\r\n]*")
_THOUSANDS = re.compile(rb"(?<![\d,])[1-9]\d{0,2},\d{3}(?![\d,eE])")
_GROUPED_DIGITS = re.compile(rb"[-+]?\d[\d.,' \x80-\xff]*")
_MAX_COUNT_DIGITS = 18


@dataclass(frozen=True)
class Text:
    """A file's columns, and the lines above them, of which the last may name the columns."""

    columns: list[Array | None]
    """None stands for a column without any number, such as one of labels."""
    titles: tuple[bytes, ...]
    notes: Notes


def parse_text(data: bytes) -> Text:
    """Parse a file whose values are separated by blanks, commas or semicolons."""
    data = with_standard_nan(data.removeprefix(codecs.BOM_UTF8)).rstrip(b"\x1a")
    if b"\0" in data:
        raise FormatError("it is binary or UTF-16, where plain text is expected: save it as UTF-8")
    if b"#" in data or b"//" in data:
        data = _TRAILING_COMMENT.sub(b"", _SPREADSHEET_ERROR.sub(b"nan", data))
    # Spreadsheets fill short rows with delimiters. Empty lines stay, so that an index gives the line's number.
    lines = [line.strip().rstrip(b",; \t") for line in data.splitlines()]
    first = next((at for at, line in enumerate(lines) if _is_row(line)), None)
    if first is None:
        raise FormatError("no line holds the x, y and z of a point")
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
    return Text(_columns(rows, kept, delimiter), titles, notes)


def _columns(rows: list[bytes], kept: list[int], delimiter: str | None) -> list[Array | None]:
    with suppress(ValueError):
        return list(parse_columns(rows, np.float64, delimiter))
    # Rows are taken apart one by one only to find labels or a fault, since it is many times slower.
    table = [split(row, delimiter) for row in rows]
    width = len(table[0])
    labels = {at for at in range(width) if all(_is_label(words[at]) for words in table if at < len(words))}
    if width - len(labels) < 3:
        labels = set()
    table = [[b"0" if at in labels else word for at, word in enumerate(words)] for words in table]
    numbered = zip((at + 1 for at in kept), table, strict=True)
    if fault := first_fault(numbered, lambda _: width, "point", "use decimal points, and one kind of delimiter"):
        raise FormatError(fault)
    return [None if at in labels else np.array([float(words[at]) for words in table]) for at in range(width)]


def split(line: bytes, delimiter: str | None) -> list[bytes]:
    """Cut a line into its values, without their quotes."""
    text = (line if delimiter else b" ".join(line.split())).decode("latin-1")[: csv.field_size_limit()]
    words = next(csv.reader([text], delimiter=delimiter or " ", skipinitialspace=True))
    return [word.encode("latin-1").strip() for word in words]


def _is_label(word: bytes) -> bool:
    """Digits in groups, as in 1'000, are a number that is misspelt."""
    return not (is_number(word) or _GROUPED_DIGITS.fullmatch(word))


def _is_count(line: bytes) -> bool:
    return line.isdigit() and len(line) <= _MAX_COUNT_DIGITS


def _is_row(line: bytes) -> bool:
    """Three numbers, or two among few words, are no title. A damaged row must be reported, not skipped."""
    words = re.findall(r'[^,;"\s]+', line.decode(errors="replace"))
    numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words)
    return (numbers > 2 or (numbers == 2 and len(words) <= 4)) and not line.startswith(COMMENT_MARKS)


def _delimiter(row: bytes) -> str | None:
    """Commas separate the values unless semicolons or blanks do. None stands for blanks."""
    if b";" in row:
        return ";"
    has_blank_between_numbers = re.search(rb"[\d.]\s+[-+.\d]", re.sub(rb'"[^"]*"', b"", row))
    return "," if b"," in row and not has_blank_between_numbers else None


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
