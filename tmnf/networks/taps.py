"""Gathering a stage's input: the values of each tap at a node and around it (specification, clause 7.2).

The float models take their taps of the reference from here too.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Ints
from tmnf.geometry import morton
from tmnf.geometry.neighbours import Grid
from tmnf.networks.network import OF_THE_REFERENCE, Tap, Tensor
from tmnf.networks.reference import LIMIT, ReferenceLod

Gather = Callable[[Ints], Array]
"""A gather gives one tap's values for any rows of an LoD. It may be called from several threads."""


@dataclass(frozen=True, eq=False)
class Gatherer:
    """A gatherer holds what is known of one LoD before any network has run on it."""

    grid: Grid
    condition: Ints | None = None
    reference: ReferenceLod | None = None

    def knows(self, tap: Tap) -> bool:
        """Tell whether the tap can be gathered without the values of its tensor."""
        is_condition = tap.tensor == Tensor.CONDITION and self.condition is not None
        return is_condition or tap.tensor in (Tensor.OCCUPANCY, *OF_THE_REFERENCE)

    def __call__(self, tap: Tap, values: Array | None = None) -> Gather:
        """Return the gather of a tap. `values` has a row for each node."""
        window = tap.window
        if values is None:
            return self._known(tap)
        channels = values[:, : tap.channels]
        if not tap.radius_squared:
            return lambda rows: channels[rows]
        padded = np.pad(channels, ((0, 1), (0, 0)))
        return lambda rows: _side_by_side(padded, self.grid.neighbours(rows, window))

    def bound(self, tensor: int, values: Array | None = None) -> int:
        """Return the largest magnitude in a tensor that no stage computes."""
        if tensor == Tensor.OCCUPANCY:
            return 1
        if tensor in OF_THE_REFERENCE:
            return LIMIT
        values = self.condition if tensor == Tensor.CONDITION else values
        assert values is not None
        return max(-int(values.min()), int(values.max()))

    def _known(self, tap: Tap) -> Gather:
        window = tap.window
        if tap.tensor == Tensor.OCCUPANCY:
            return lambda rows: self.grid.occupied(rows, window)
        if tap.tensor == Tensor.CONDITION:
            assert self.condition is not None
            condition = self.condition[: tap.channels]
            return lambda rows: np.broadcast_to(condition, (len(rows), tap.channels))
        assert self.reference, "only the networks of predicted slices tap the reference"
        if tap.tensor == Tensor.REFERENCE_PARTS:
            return self._reference_parts(self.reference)
        neighbours = self.grid.neighbours_in(self.reference.grid)
        features = np.ascontiguousarray(self.reference.features[:, : tap.channels])
        return lambda rows: _side_by_side(features, neighbours(rows, window))

    def _reference_parts(self, reference: ReferenceLod) -> Gather:
        """Return the gather of the features in each node's 8 children."""
        below = reference.below
        assert below
        keys = self.grid.keys
        return lambda rows: _side_by_side(
            below.features, morton.find(below.grid.keys, morton.children(keys[rows]).reshape(-1, 8))
        )


def _side_by_side(values: Array, places: Ints) -> Array:
    """Return one row for each row of `places`, which joins the rows of `values` that it names."""
    return values.take(places, axis=0).reshape(len(places), -1)
