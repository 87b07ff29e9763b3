"""All the nearest neighbours of each point, by pc_error's rules for which of them count as equally near."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmnf.arrays import Array, Floats, Ints
from tmnf.geometry.nearest import build_tree, squared_lengths
from tmnf.metrics.visit_order import visit_ranks
from tmnf.parallel import available_cores

# A neighbour ties with the one before it if their squared distances differ by less than this.
TOLERANCE = 1e-8
# pc_error looks at 10 neighbours, then at 5 more for as long as all are exactly as near, up to 30.
FEWEST_EXAMINED, EXAMINED_STEP, MOST_EXAMINED = 10, 5, 30

_SEARCH_SIZES = (3, 12, 48, 192)
_PAIRS_PER_BATCH = 1 << 19


@dataclass(frozen=True)
class Ties:
    """Pairs of a row of `points` and a row of `reference`, grouped by point, nearest first. Each point has some."""

    points: Array
    reference: Array
    rows: Ints
    neighbours: Ints
    squared: Floats

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.rows)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.counts) - self.counts

    @property
    def nearest_squared(self) -> Floats:
        return self.squared[self.starts]

    def errors(self) -> Array:
        """The vector from the neighbour to the point, for each pair."""
        return np.asarray(self.points[self.rows] - self.reference[self.neighbours])

    def mean(self, values: Array) -> Floats:
        """For each point, the mean of a value given for each pair."""
        return np.asarray(np.bincount(self.rows, values) / self.counts)

    def exact(self) -> Ties:
        """Without the neighbours that tie only within the tolerance."""
        return self._select(self.squared == self.nearest_squared[self.rows])

    def first(self, count: int | Ints = 1) -> Ties:
        """At most `count` neighbours of each point, chosen as pc_error would."""
        is_over = self.counts > count
        if not is_over.any():
            return self
        ends = self.starts + count
        return self.in_visit_order(is_over)._select(np.arange(len(self.rows)) < ends[self.rows])

    def in_visit_order(self, of_points: Array) -> Ties:
        """With the equally near neighbours of the marked points in the order in which pc_error finds them."""
        pairs = np.flatnonzero(of_points[self.rows])
        ranks = visit_ranks(self.points[self.rows[pairs]], self.reference, self.neighbours[pairs])
        order = np.arange(len(self.rows))
        order[pairs] = pairs[np.lexsort((ranks, self.squared[pairs], self.rows[pairs]))]
        return self._select(order)

    def _select(self, pairs: Array) -> Ties:
        return replace(self, rows=self.rows[pairs], neighbours=self.neighbours[pairs], squared=self.squared[pairs])


def find_ties(points: Array, reference: Array, threads: int | None = None) -> Ties:
    """The nearest reference points of each point.

    Coordinates are subtracted in the arrays' own type: what ties in float32 need not tie in float64.
    """
    points, reference = np.ascontiguousarray(points), np.ascontiguousarray(reference)
    tree = build_tree(reference)
    found: list[tuple[Ints, Ints, Floats]] = []
    pending = np.arange(len(points))
    for size in _SEARCH_SIZES:
        k = min(size, len(reference))
        unfinished = []
        for rows in np.array_split(pending, len(pending) * k // _PAIRS_PER_BATCH + 1):
            queries = points[rows]
            neighbours = np.reshape(tree.query(queries, k, workers=threads or available_cores())[1], (-1, k))
            squared = squared_lengths(queries[:, None] - reference.take(neighbours, axis=0))
            if (squared[:, 1:] < squared[:, :-1]).any():  # The tree works in float64.
                order = np.argsort(squared, axis=1, kind="stable")
                neighbours, squared = np.take_along_axis(neighbours, order, 1), np.take_along_axis(squared, order, 1)
            tied = np.ones(squared.shape, bool)
            for column in range(1, k):
                tied[:, column] = tied[:, column - 1] & (squared[:, column] - squared[:, column - 1] < TOLERANCE)
            if k < min(len(reference), _SEARCH_SIZES[-1]):
                has_more = tied[:, -1] & ((k < MOST_EXAMINED) | (squared[:, -1] == squared[:, 0]))
                unfinished.append(rows[has_more])
                tied[has_more] = False
            pairs = np.flatnonzero(tied)
            found.append((rows[pairs // k], neighbours.take(pairs), squared.take(pairs)))
        if not sum(map(len, unfinished)):
            break
        pending = np.concatenate(unfinished)

    rows, neighbours, squared = (np.concatenate(parts) for parts in zip(*found, strict=True))
    order = np.argsort(rows, kind="stable")
    ties = Ties(points, reference, rows[order], neighbours[order], squared[order])
    examined = (ties.exact().counts // EXAMINED_STEP + 1) * EXAMINED_STEP
    return ties.first(np.clip(examined, FEWEST_EXAMINED, MOST_EXAMINED))
