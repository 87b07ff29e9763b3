"""The order in which pc_error comes upon equally near points.

Where it takes one of several (for reflectance, for instance), it takes the first that its k-d tree visits. The order
follows from the tree's shape, which is derived here for all nodes of a depth at once.
"""

from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Ints
from tmnf.geometry.points import sorted_order

_LEAF_SIZE = 10
# Sides of a box that are within this ratio of the longest may all be cut.
_NEARLY_LONGEST = 1 - 1e-5


@dataclass(frozen=True)
class _Cuts:
    """The nodes of one depth. Each divides the slots from `start` to `end` at `middle`."""

    start: Ints
    middle: Ints
    end: Ints
    axis: Ints
    top_of_lower: Array
    bottom_of_upper: Array


def visit_ranks(queries: Array, reference: Array, candidates: Ints) -> Ints:
    """For each query and its candidate row, a number that sorts the candidates of one query in visiting order."""
    wanted = np.zeros(len(reference), bool)
    wanted[candidates] = True
    occupants, depths = _arrange(reference, wanted)
    slots = np.argsort(occupants)[candidates]
    # Slots are visited in rising order, except that a query nearer to a node's upper half swaps its halves.
    ranks = slots.copy()
    for cuts in depths:
        node = np.searchsorted(cuts.start, slots, side="right") - 1
        start, middle, end = cuts.start[node], cuts.middle[node], cuts.end[node]
        value = queries[np.arange(len(queries)), cuts.axis[node]]
        is_swapped = value - cuts.top_of_lower[node] >= cuts.bottom_of_upper[node] - value
        ranks += (is_swapped & (start <= slots) & (slots < end)) * np.where(
            slots < middle, end - middle, start - middle
        )
    return ranks


def _arrange(points: Array, wanted: Array) -> tuple[Ints, list[_Cuts]]:
    """The row that ends up in each slot of the tree, and its cuts. Branches without a wanted row are left uncut."""
    occupants = sorted_order(points)
    start, end = np.array([0]), np.array([len(points)])
    low, high = points.min(axis=0)[None], points.max(axis=0)[None]
    depths: list[_Cuts] = []
    while True:
        wanted_before = np.concatenate([[0], np.cumsum(wanted[occupants])])
        live = (end - start > _LEAF_SIZE) & (wanted_before[end] > wanted_before[start])
        if not live.any():
            return occupants, depths
        start, end, low, high = start[live], end[live], low[live], high[live]
        cuts, planes = _cut(points, occupants, start, end, low, high)
        depths.append(cuts)
        start, end = np.column_stack([start, cuts.middle]).ravel(), np.column_stack([cuts.middle, end]).ravel()
        low, high = np.repeat(low, 2, axis=0), np.repeat(high, 2, axis=0)
        lower_child = 2 * np.arange(len(planes))
        high[lower_child, cuts.axis] = low[lower_child + 1, cuts.axis] = planes


def _cut(points: Array, occupants: Ints, start: Ints, end: Ints, low: Array, high: Array) -> tuple[_Cuts, Array]:
    """Halve each box from `low` to `high`, reordering `occupants` in place. Also gives where the planes lie."""
    sizes = end - start
    nodes, first = np.arange(len(sizes)), np.cumsum(sizes) - sizes
    node = np.repeat(nodes, sizes)
    place = np.arange(len(node)) - first[node]
    slots = start[node] + place
    rows = occupants[slots]

    members = points.take(rows, axis=0)
    least, most = np.minimum.reduceat(members, first), np.maximum.reduceat(members, first)
    sides = (high - low).astype(np.float64)
    axis = np.where(sides > _NEARLY_LONGEST * sides.max(axis=1, keepdims=True), most - least, -1).argmax(axis=1)
    planes = np.clip((low + high) / 2, least, most)[nodes, axis]
    values = points[rows, axis[node]]

    # Points below the plane move to the front, then those on it. Each time the first point that is out of place
    # changes places with the last, the second with the last but one, and so on.
    moved = []
    for belongs_in_front in (np.less, np.less_equal):
        in_front = belongs_in_front(values, planes[node])
        moved.append(np.add.reduceat(in_front, first, dtype=np.intp))
        is_front_slot = place < moved[-1][node]
        early, late = np.flatnonzero(is_front_slot & ~in_front), np.flatnonzero(~is_front_slot & in_front)[::-1]
        late = late[np.argsort(node[late], kind="stable")]
        for array in (rows, values):
            array[early], array[late] = array[late], array[early]
    occupants[slots] = rows

    lower_size = np.clip(sizes // 2, moved[0], moved[1])
    halves = np.column_stack([first, first + lower_size]).ravel()
    top, bottom = np.maximum.reduceat(values, halves)[::2], np.minimum.reduceat(values, halves)[1::2]
    return _Cuts(start, start + lower_size, end, axis, top, bottom), planes
