"""What ASCII and binary PLY data share: tables, and rows whose lists vary in length."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tmnf.arrays import Array, Ints
from tmnf.cloud.ply_header import Element

FEWEST_CORNERS = 3


@dataclass(frozen=True)
class Table:
    """An element's values by property name. A list property is each row's length, and all items end to end."""

    scalars: dict[str, Array]
    lists: dict[str, tuple[Ints, Array]] = field(default_factory=dict)


def ragged_range(lengths: Ints) -> Ints:
    """0 .. n-1 for each n of `lengths`, end to end."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def walk_rows(
    element: Element, starts: Ints, values: Callable[[str], Array], width: Callable[[str], int]
) -> tuple[Table, Ints]:
    """Read rows of varying size, all at once, and say where each ends.

    `values(type)[position]` is the value at a position, and it takes up `width(type)` positions. Rows that leave
    the data raise IndexError.
    """
    table, at = Table({}), starts
    for column in element.properties:
        items, step = values(column.value_type), width(column.value_type)
        if column.length_type is None:
            table.scalars[column.name] = items[at]
            at = at + step
            continue
        declared = values(column.length_type)[at]
        if not (declared.min() >= 0 and declared.sum(dtype=np.float64) <= len(items)):
            raise IndexError(column.name)
        lengths = declared.astype(np.int64)
        at = at + width(column.length_type)
        table.lists[column.name] = lengths, items[np.repeat(at, lengths) + step * ragged_range(lengths)]
        at = at + step * lengths
    return table, at
