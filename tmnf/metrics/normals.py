"""Normals for a cloud that has none, so that D2 can be measured.

Each is the direction of least spread of a point's neighbours. Their signs are made to agree along a minimum spanning
tree (Hoppe et al., 1992), because D2 averages normals and opposite ones cancel.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from tmnf.arrays import Array, Floats, Ints
from tmnf.geometry.nearest import build_tree
from tmnf.geometry.points import as_vectors, first_occurrences, sorted_order
from tmnf.parallel import available_cores

NEIGHBOURS = 16
_BATCH = 1 << 14


def estimate_normals(points: Array, threads: int | None = None) -> NDArray[np.float32]:
    """Unit normals, row for row. They depend on the set of points only, not on its order, duplicates or `threads`.

    Each connected piece points outwards on the whole. They are float32, the only type that pc_error reads.
    """
    points = as_vectors(points, "points")
    first = first_occurrences(points)
    rows = np.flatnonzero(first == np.arange(len(points)))
    rows = rows[sorted_order(points[rows])]
    distinct = np.ascontiguousarray(points[rows])

    directions, edges = _fit_planes(distinct, threads or available_cores())
    normals = np.empty((len(points), 3), np.float32)
    normals[rows] = directions * _signs(distinct, directions, edges)[:, None]
    return normals[first]


def _fit_planes(points: Floats, threads: int) -> tuple[Floats, NDArray[np.int32]]:
    """Each point's normal, of either sign, and the 2 x E edges from points to their neighbours."""
    tree, k = build_tree(points), min(NEIGHBOURS, len(points))
    directions, radii, edges = np.empty_like(points), np.zeros(len(points)), []
    for start in range(0, len(points), _BATCH):
        part = slice(start, start + _BATCH)
        distances, neighbours = (np.reshape(found, (-1, k)) for found in tree.query(points[part], k, workers=threads))
        # Relative to the point itself, so that coordinates far from the origin lose nothing.
        around = points.take(neighbours, axis=0) - points[part, None]
        sums = np.einsum("nki->ni", around)
        scatter = around.transpose(0, 2, 1) @ around - sums[:, :, None] * sums[:, None, :] / k
        directions[part] = np.linalg.eigh(scatter).eigenvectors[:, :, 0]
        # Most edges are found from both ends. Leaving out the second halves the cost of the spanning tree.
        radii[part] = distances[:, -1]
        rows = np.arange(start, start + len(neighbours))
        row, column = np.nonzero((neighbours > rows[:, None]) | (distances >= radii[neighbours]))
        edges.append(np.array([rows[row], neighbours[row, column]], np.int32))
    return directions, np.concatenate(edges, axis=1)


def _signs(points: Floats, directions: Floats, edges: NDArray[np.int32]) -> Floats:
    """The sign, for each direction, that orients the surface."""
    count = len(points)
    pieces, parents = _spanning_forest(directions, edges)
    signs = np.where(np.einsum("ij,ij->i", directions, directions[parents]) < 0, -1.0, 1.0)
    # A sign is relative to the parent's. Skipping to the parent's parent halves each path, until all reach a root.
    while not np.array_equal(grandparents := parents[parents], parents):
        signs *= signs[parents]
        parents = grandparents

    sizes = np.bincount(pieces)
    outwards = np.zeros(count)
    for position, direction in zip(points.T, directions.T, strict=True):
        outwards += (position - (np.bincount(pieces, position) / sizes)[pieces]) * direction
    return np.asarray(signs * np.where(np.bincount(pieces, outwards * signs) < 0, -1, 1)[pieces])


def _spanning_forest(directions: Floats, edges: NDArray[np.int32]) -> tuple[Array, Ints]:
    """Each point's piece and parent (a root is its own), along the edges where the normals are most nearly parallel."""
    count = len(directions)
    cosines = [
        np.einsum("ij,ij->i", *directions.take(batch, axis=0))
        for batch in np.array_split(edges, edges.shape[1] // _BATCH + 1, axis=1)
    ]
    # From 1 to 2, because a weight of 0 would mean no edge.
    graph = csr_array((2 - np.abs(np.concatenate(cosines)), (edges[0], edges[1])), (count, count))
    forest = minimum_spanning_tree(graph, overwrite=True).tocoo()
    _, pieces = connected_components(forest, directed=False)

    # One extra node joins the pieces, so that a single traversal serves them all.
    roots = np.unique(pieces, return_index=True)[1]
    ends = np.concatenate([forest.row, np.full(len(roots), count)]), np.concatenate([forest.col, roots])
    joined = csr_array((np.ones(len(ends[0])), ends), (count + 1, count + 1))
    parents = breadth_first_order(joined, count, directed=False)[1][:count].astype(np.intp)
    parents[roots] = roots
    return pieces, parents
