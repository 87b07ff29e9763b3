"""The context model of a dense LoD: a network decides each child, plane by plane (specification, clause 8.3)."""

from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Bools, Floats, Ints, Keys
from tmnf.geometry import morton
from tmnf.geometry.neighbours import Grid, child_columns, parents_window, plane_of
from tmnf.networks.integer import Evaluation, Perceptron
from tmnf.networks.network import Layer, Network, Tensor, context_condition
from tmnf.networks.reference import LIMIT, Reference
from tmnf.networks.taps import Gather, Gatherer
from tmnf.parallel import Workers


def coding_order(parents: Keys) -> tuple[Ints, Ints]:
    """Return the candidates' rows in the order in which they are coded, and the planes' boundaries in that list.

    Child k = 4 dx + 2 dy + dz of a parent has the row 8 x parent + k, and lies on twice the parent's plane + k.
    """
    planes = 2 * plane_of(morton.to_points(parents))
    planes -= planes.min()
    narrow = np.min_scalar_type(int(planes.max()) + 7)  # 16 bits are sorted in linear time
    child_planes = np.add.outer(planes.astype(narrow), np.arange(8, dtype=narrow)).ravel()
    order = np.argsort(child_planes, kind="stable")
    return order, np.append(np.flatnonzero(morton.run_starts(child_planes.take(order))), len(order))


class Context(NamedTuple):
    """A context holds what the dense LoDs of one slice are coded with."""

    network: Network
    leaf_size_log2: int
    reference: Reference
    """This is empty in an intra slice."""
    latent_quality: int | None = None

    @property
    def child_layers(self) -> tuple[Layer, ...]:
        return self.network[Tensor.CHILD].layers


class DenseModel:
    """A dense model gives the child stage's inputs for the candidates below `parents`, which are 2^height wide."""

    def __init__(self, context: Context, parents: Keys, height: int, workers: Workers) -> None:
        network = context.network
        condition = context_condition(height, context.leaf_size_log2, context.latent_quality)
        above = Gatherer(Grid(parents), condition, context.reference.get(height + 1))
        self._parent_stage = Evaluation(network, above, workers).stage(Tensor.PARENT)
        self._grid = above.grid
        self._decided, self._inherited, *others = taps = network[Tensor.CHILD].taps
        self._window = parents_window(self._decided.window)
        self._columns = child_columns(self._decided.window)
        below = Gatherer(Grid(morton.children(parents)), reference=context.reference[height]) if others else above
        self._of_the_reference = [below(tap) for tap in others]
        bounds = [1, network[Tensor.PARENT].layers[-1].bound] + [LIMIT] * len(others)
        self._bounds = np.repeat(bounds, [tap.width for tap in taps])

    def perceptron(self, layers: tuple[Layer, ...]) -> Perceptron:
        """Return the perceptron of the child stage's layers, or of the first few of them."""
        return Perceptron(layers, self._bounds)

    def earlier(self, parents: Ints) -> Ints:
        """Return the rows in the causal window of each candidate of these parents.

        Where there is no candidate, the row is one of the eight after the last.
        """
        rows = (8 * self._grid.neighbours(parents, self._window)).take(self._columns >> 3, axis=1)
        rows += (self._columns & 7).astype(rows.dtype)
        return rows.reshape(8 * len(parents), -1)

    def windows(self, decisions: Bools) -> Gather:
        """Return the gather of the decisions at `earlier`, for an encoder that has them all. It takes parents' rows."""
        flags = np.pad(decisions[: 8 * len(self._grid)], (0, 8)).reshape(-1, 8)

        def gather(parents: Ints) -> Array:
            around = flags.take(self._grid.neighbours(parents, self._window), axis=0).reshape(len(parents), -1)
            return around.take(self._columns, axis=1).reshape(8 * len(parents), -1)

        return gather

    def known(self, parents: Ints) -> Floats:
        """Return the inputs of these parents' candidates that depend on no decision: inherited, and the reference's."""
        inherited = self._parent_stage(parents).reshape(-1, self._inherited.width)
        others = [tap(morton.children(parents.astype(np.int64))) for tap in self._of_the_reference]
        return np.concatenate([inherited, *others], axis=1) if others else inherited
