"""The leaves that a field's own analysis proposes. It has learned to predict where the octree search ends."""

import numpy as np

from tmnf.arrays import Bools, Keys
from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT, Grid
from tmnf.networks.integer import Evaluation
from tmnf.networks.network import Network, Tensor, field_condition
from tmnf.networks.reference import Reference
from tmnf.networks.taps import Gatherer
from tmnf.parallel import Workers

MIN_NEIGHBOURS = 5
"""A parent with fewer neighbours keeps a leaf. The distortion caps distances, so it would let lone points go."""


def propose_leaves(
    source: Keys, field: Network, size_log2: int, latent_quality: int | None, reference: Reference, workers: Workers
) -> Keys:
    """Return the leaves that a field on parents proposes for the source's voxels."""
    parents = Grid(morton.ancestors(source, size_log2 + 1))
    voxels = morton.occupancy(parents.keys, source, size_log2 + 1)
    gatherer = Gatherer(parents, field_condition(latent_quality), reference.get(size_log2 + 1))
    flags: Bools = Evaluation(field, gatherer, workers).given(Tensor.VOXELS, voxels).tensor(Tensor.PROPOSAL) > 0
    present = flags.any(axis=1)
    emptied = np.flatnonzero(~present)
    alone = emptied[np.append(present, False)[parents.neighbours(emptied, ADJACENT)].sum(axis=1) < MIN_NEIGHBOURS]
    flags[alone] = voxels[alone].reshape(len(alone), 8, 8**size_log2).any(axis=2)
    return morton.descendants(parents.keys, flags)
