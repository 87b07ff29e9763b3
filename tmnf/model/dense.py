"""The context model of a dense level: a network decides each child, plane by plane (specification, clause 8.3)."""

from collections.abc import Callable

import numpy as np

from tmnf.arrays import Array, Bools, Floats, Ints, Keys
from tmnf.model import morton
from tmnf.model.grid import Grid, plane_of
from tmnf.model.network import Evaluation, Layer, Network, Perceptron, Tensor, context_condition
from tmnf.parallel import Workers


def child_planes(parents: Keys) -> Ints:
    """The plane of each candidate. Child k of a parent has the row 8 x parent + k, and k is 4 dx + 2 dy + dz."""
    planes: Array = np.add.outer(2 * plane_of(morton.to_points(parents)), np.arange(8, dtype=np.int32))
    return planes.ravel()


class DenseModel:
    """The inputs of the child stage for the candidates below `parents`, which are 2^height voxels wide."""

    def __init__(self, network: Network, parents: Keys, height: int, workers: Workers) -> None:
        self._parent_stage = Evaluation(network, Grid(parents), context_condition(height), workers).stage(Tensor.PARENT)
        self._candidates = Grid(morton.children(parents))
        decided, inherited = network[Tensor.CHILD].taps
        self._window, self._inherited_width = decided.window, inherited.width
        self._bounds = np.repeat([1, network[Tensor.PARENT].layers[-1].bound], [decided.width, inherited.width])

    def perceptron(self, layers: tuple[Layer, ...]) -> Perceptron:
        """The child stage's layers, or the first few of them."""
        return Perceptron(layers, self._bounds)

    def earlier(self, rows: Ints) -> Ints:
        """The rows whose decisions each candidate sees; one past the last row where there is no candidate."""
        return self._candidates.neighbours(rows, self._window)

    def windows(self, decisions: Bools) -> Callable[[Ints], Array]:
        """`decisions` at `earlier`, in one step, for an encoder that has them all."""
        flags = self._candidates.flags(decisions)
        return lambda rows: flags(rows, self._window)

    def inherited(self, rows: Ints) -> Floats:
        """Each candidate's share of its parent's features: the child stage's inputs after the decisions."""
        parents, which = np.unique(rows >> 3, return_inverse=True)
        return self._parent_stage(parents).reshape(-1, self._inherited_width).take(8 * which + (rows & 7), axis=0)
