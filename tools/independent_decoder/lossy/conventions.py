"""The nodes of one height, and the functions that the lossy model uses throughout (clause A.1)."""

import numpy as np

from independent_decoder.conventions import Integers, LoD, clip, exponent, root, zeros

LARGEST_VALUE = 2**20 - 1


def round_shift(v: Integers, n: int) -> Integers:
    """Round(v, n)."""
    return (v + (1 << (n - 1))) >> n


def scaled(step: int, a: Integers, b: Integers) -> Integers:
    """Scaled(a, b)."""
    steps: Integers = np.maximum(1, (step * root((a << 36) // b)) >> 18)
    return steps


def log(v: Integers) -> Integers:
    """Log(v)."""
    e = exponent(v)
    return 8 * e + ((v << 3) >> e) - 8


class Nodes(LoD):
    """The nodes of one height in Morton order, with their weights, values and variables."""

    def __init__(self, voxels: Integers, height: int, channels: int) -> None:
        triples = voxels >> height
        # In Morton order, the voxels of a node are consecutive.
        firsts = np.flatnonzero(np.diff(triples, axis=0, prepend=-1).any(axis=1))
        super().__init__(triples[firsts])
        self.height = height
        self.channels = channels
        self.weight: Integers = np.diff(firsts, append=len(voxels))
        self.v = zeros(len(firsts), 3)
        self.done = zeros(len(firsts))
        self.activity = zeros(len(firsts), 2)
        self.inherited = zeros(len(firsts), 2)

    def set_values(self, numbers: Integers, values: Integers) -> None:
        """Set the first Channels values of the numbered nodes."""
        self.v[numbers, : self.channels] = clip(-LARGEST_VALUE, LARGEST_VALUE, values[:, : self.channels])
