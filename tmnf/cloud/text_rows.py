"""Rows of numbers as text, as ASCII PLY, ASCII PCD, XYZ and PTS files hold them."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tmnf.arrays import Array
from tmnf.cloud.columns import exactly_as

_MSVC_NAN = re.compile(rb"1\.#(?:IND|QNAN|SNAN)0*|nan\((?:ind|snan)\)")
_MSVC_INFINITY = re.compile(rb"1\.#INF0*")


def with_standard_nan(text: bytes) -> bytes:
    """Respell NaN and infinity as printed by Microsoft's C library, such as -1.#IND."""
    if b"#" not in text and b"(" not in text:
        return text
    return _MSVC_INFINITY.sub(b"inf", _MSVC_NAN.sub(b"nan", text))


def number_type(text: bytes) -> type[np.number[Any]]:
    """Numpy parses integers five times faster than floats, and voxelised clouds hold nothing else."""
    return np.float64 if text.translate(None, b"0123456789- \t\r\n") else np.int64


def parse_columns(rows: Sequence[bytes], number: type[np.number[Any]], delimiter: str | None = None) -> Array:
    """Parse rows of equal length into a columns x rows array, or raise ValueError."""
    return np.loadtxt(rows, number, None, delimiter, ndmin=2, encoding="latin-1", quotechar='"').T


def as_declared(values: Array, code: np.dtype[np.generic] | str) -> Array:
    """Return parsed values in their declared type, unless the text holds more than that type can."""
    narrow = exactly_as(values, code)
    return values.astype(np.float64) if narrow is None else narrow


def is_number(word: bytes) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return b"_" not in word  # Python takes 1_000 for a number.


def first_fault(
    lines: Iterable[tuple[int, Sequence[bytes]]], needed: Callable[[Sequence[bytes]], int], row_name: str, hint: str
) -> str | None:
    """Describe the first bad line, given each line's number and words. The `hint` goes with a stray comma."""
    lines = list(lines)
    for number, words in lines:
        for word in words:
            if not is_number(word):
                advice = f" ({hint})" if b"," in word or b";" in word else ""
                return f"line {number}: {word[:40].decode(errors='replace')!r} is not a number{advice}"
        if len(words) != needed(words):
            cut = "truncated: " if number == lines[-1][0] and len(words) < needed(words) else ""
            return f"{cut}line {number} has {len(words)} values where a {row_name} needs {needed(words)}"
    return None
