"""The context model of a dense LoD: a network decides each child, plane by plane (specification, clause 8.3)."""

from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Bools, Floats, Ints, Keys
from tmnf.geometry import morton
from tmnf.geometry.neighbours import Grid, plane_of
from tmnf.networks.integer import Evaluation, Perceptron
from tmnf.networks.network import Layer, Network, Tensor, context_condition
from tmnf.networks.reference import LIMIT, Reference
from tmnf.networks.taps import Gather, Gatherer
from tmnf.parallel import Workers


def _child_planes(parents: Keys) -> Ints:
    """Return the plane of each candidate. Child k = 4 dx + 2 dy + dz of a parent has the row 8 x parent + k."""
    planes: Array = np.add.outer(2 * plane_of(morton.to_points(parents)), np.arange(8, dtype=np.int32))
    return planes.ravel()


def coding_order(parents: Keys) -> tuple[Ints, Ints]:
    """Return the candidates' rows in the order in which they are coded, and the planes' boundaries in that list."""
    planes = _child_planes(parents)
    order = np.argsort(planes, kind="stable")
    return order, np.append(np.flatnonzero(morton.run_starts(planes[order])), len(order))


class Context(NamedTuple):
    """A context holds what the dense LoDs of one slice are coded with."""

    network: Network
    leaf_size_log2: int
    reference: Reference
    """This is empty in an intra slice."""

    @property
    def child_layers(self) -> tuple[Layer, ...]:
        return self.network[Tensor.CHILD].layers


class DenseModel:
    """A dense model gives the child stage's inputs for the candidates below `parents`, which are 2^height wide."""

    def __init__(self, context: Context, parents: Keys, height: int, workers: Workers) -> None:
        network = context.network
        condition = context_condition(height, context.leaf_size_log2)
        above = Gatherer(Grid(parents), condition, context.reference.get(height + 1))
        self._parent_stage = Evaluation(network, above, workers).stage(Tensor.PARENT)
        self._candidates = Gatherer(Grid(morton.children(parents)), reference=context.reference.get(height))
        self._decided, self._inherited, *others = taps = network[Tensor.CHILD].taps
        self._of_the_reference = [self._candidates(tap) for tap in others]
        bounds = [1, network[Tensor.PARENT].layers[-1].bound] + [LIMIT] * len(others)
        self._bounds = np.repeat(bounds, [tap.width for tap in taps])

    def perceptron(self, layers: tuple[Layer, ...]) -> Perceptron:
        """Return the perceptron of the child stage's layers, or of the first few of them."""
        return Perceptron(layers, self._bounds)

    def earlier(self, rows: Ints) -> Ints:
        """Return the rows in each candidate's causal window, or one past the last row where there is no candidate."""
        return self._candidates.places(self._decided, rows)

    def windows(self, decisions: Bools) -> Gather:
        """Return the gather of the `decisions` at `earlier`, for an encoder that has them all."""
        return self._candidates(self._decided, decisions)

    def known(self, rows: Ints) -> Floats:
        """Return the child stage's inputs that depend on no decision: inherited features, and the reference's."""
        parents, which = np.unique(rows >> 3, return_inverse=True)
        inherited = self._parent_stage(parents).reshape(-1, self._inherited.width).take(8 * which + (rows & 7), axis=0)
        others = [tap(rows) for tap in self._of_the_reference]
        return np.concatenate([inherited, *others], axis=1) if others else inherited
