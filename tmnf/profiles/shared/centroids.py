"""Reconstruction points: on a stretched grid, a voxel's point moves towards its neighbours (specification, 8.10).

The points of a cell seldom fill it. They lie on the side where the surface goes on, which the adjacent cells show.
"""

import numpy as np

from tmnf.arrays import Floats, Ints, Keys, chunks
from tmnf.bitstream.syntax import MAX_CENTROID_WEIGHT, Centroids
from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT, adjacent_keys
from tmnf.geometry.transform import STRETCH_UNIT, shrunk, stretched

_UNIT = 256
"""A weight moves a point by this part of a coded voxel."""
_KINDS = np.abs(ADJACENT.offsets).sum(axis=1) == np.arange(1, 4)[:, None]
_PULLS = (ADJACENT.offsets.T[:, None] * _KINDS).astype(np.float32)
"""By axis, this counts the neighbours across faces, edges and corners: those ahead, less those behind."""
_CHUNK_VOXELS = 1 << 15
_FIT_RUNS = 16
_FIT_RUN = 4096
_LEAST_VOXELS = 512
_LEAST_GAIN = 0.01


def _pulls(nodes: Keys, some: Keys) -> Floats:
    """Return the counts for some of the nodes, by axis, kind of neighbour and node."""
    return np.asarray(_PULLS @ (morton.find(nodes, adjacent_keys(some)) < len(nodes)).astype(np.float32))


def _moved(nodes: Keys, some: Keys, stretch: int, unit: Centroids) -> Ints:
    factor = STRETCH_UNIT + stretch
    reach = _UNIT // 2 * stretch // factor  # two points then stay at least one voxel apart
    moves = np.einsum("akn,ak->na", _pulls(nodes, some).astype(np.int64), np.reshape(unit.centroid_weight, (3, 3)))
    places = (_UNIT * morton.to_points(some).astype(np.int64) + moves.clip(-reach, reach)) * factor
    return np.asarray(np.maximum(places + _UNIT * STRETCH_UNIT // 2, 0) // (_UNIT * STRETCH_UNIT))


def placed(nodes: Keys, stretch: int, unit: Centroids | None) -> Ints:
    """Return the places of coded voxels on the source's grid."""
    if not unit:
        return stretched(morton.to_points(nodes), stretch)
    return np.concatenate([_moved(nodes, nodes[rows], stretch, unit) for rows in chunks(len(nodes), _CHUNK_VOXELS)])


def centroids_unit(source: Keys, nodes: Keys, stretch: int) -> Centroids | None:
    """Return the weights that bring the points nearest to their source voxels, or None if they gain too little."""
    if len(nodes) < _LEAST_VOXELS:
        return None
    points = morton.to_points(np.concatenate(morton.runs(source, _FIT_RUNS, _FIT_RUN))).astype(np.int64)
    cells = shrunk(points, stretch)
    own = morton.to_keys(cells)
    offsets = _UNIT * (points * STRETCH_UNIT / (STRETCH_UNIT + stretch) - cells)
    weights = [np.linalg.lstsq(pulls.T, axis)[0] for pulls, axis in zip(_pulls(nodes, own), offsets.T, strict=True)]
    rounded = np.rint(weights).clip(-MAX_CENTROID_WEIGHT, MAX_CENTROID_WEIGHT).astype(int)
    unit = Centroids(centroid_weight=tuple(rounded.ravel().tolist()))
    before, after = (
        np.square(each - points).sum() for each in (stretched(cells, stretch), _moved(nodes, own, stretch, unit))
    )
    return unit if after < (1 - _LEAST_GAIN) * before else None
