"""Training the start of the sparse mode, on the octrees of sweeps, surveys and thinly sampled meshes."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from tmnf.arrays import Array, Floats, Keys
from tmnf.cloud.sample import sample_triangles, surface_area
from tmnf.geometry import morton
from tmnf.profiles.main.sparse import ALL_TERMS, OWNERS, START, batches_of
from tmnf.profiles.main.sparse_children import CHILD_FLAGS
from tmnf.training.sweep import scenes
from tmnf.training.sweep.learning import trained_weights
from tmnf.training.sweep.variants import log_uniform

_EXAMPLES_OF_A_CLOUD = 30_000
_MOST_VOXELS = 60_000
_TERMS = torch.from_numpy(ALL_TERMS.T.copy())
_SUMS = torch.from_numpy(OWNERS[:, None] == np.arange(8)).float()
_FLAGS = torch.from_numpy(CHILD_FLAGS).float()


def sparse_clouds(
    sweeps: Sequence[Floats],
    surveys: Sequence[Floats],
    meshes: Sequence[Floats],
    count: int,
    random: np.random.Generator,
) -> Iterator[Keys]:
    """Yield voxels of each kind in turn. A mesh is given as its triangles' corners."""
    for index in range(count):
        turn, kind = divmod(index, 6)
        if kind < 2:
            points = sweeps[(2 * turn + kind) % len(sweeps)] * log_uniform(random, 15, 150)
        elif kind == 2:
            points = surveys[turn // 2 % len(surveys)] if turn % 2 else scenes.survey(random, 200, 250)
            points = (points - points[0]) * log_uniform(random, 2, 30)
        else:
            points = _scanned(meshes[(3 * turn + kind) % len(meshes)], random)
        points = points @ scenes.turn(random.uniform(0, 7))
        if random.random() < 0.3:
            points = points[:, random.permutation(3)]
        voxels = morton.nodes_of(np.rint(points - points.min(axis=0) + random.uniform(0, 64, 3)).astype(np.int64))
        first = random.integers(max(len(voxels) - _MOST_VOXELS, 0) + 1)
        yield voxels[first : first + _MOST_VOXELS]


def _scanned(mesh: Floats, random: np.random.Generator) -> Floats:
    """Return points on a mesh, in voxels, from a closed surface to a thin and noisy scatter."""
    spacing = log_uniform(random, 0.5, 6)
    turned = mesh @ Rotation.random(rng=random).as_matrix()
    points = sample_triangles(turned * np.sqrt(2 * _MOST_VOXELS / surface_area(turned)), 1)
    if random.random() < 0.5:
        # Software thins a scan by keeping the centroid of each cell of some grid, or points a least distance apart.
        return _thinned(sample_triangles(turned * np.sqrt(_MOST_VOXELS / surface_area(turned)), 1.5), random)
    density = np.sin(points @ random.normal(size=(3, 4)) / log_uniform(random, 2, 30)).mean(axis=1)
    share = log_uniform(random, 0.1, 1) * np.exp(random.uniform(0, 3) * density)
    points = points[random.random(len(points)) < share] * spacing / 2
    return np.asarray(points + log_uniform(random, 0.02, 0.8) * random.normal(size=points.shape))


def _thinned(points: Floats, random: np.random.Generator) -> Floats:
    points = random.permutation(points)
    if random.random() < 0.3:
        cells = np.unique(morton.to_keys(((points - points.min(axis=0)) / 2).astype(np.int64)), return_inverse=True)[1]
        points = np.column_stack([np.bincount(cells, axis) / np.bincount(cells) for axis in points.T])
    else:
        pairs = KDTree(points).query_pairs(1.4, output_type="ndarray")
        for _ in range(3):  # a point that no earlier one is near stays, and removes those near it
            stays = np.bincount(pairs[:, 1], minlength=len(points)) == 0
            removed = np.bincount(pairs[stays[pairs[:, 0]], 1], minlength=len(points)) > 0
            points[removed] = np.nan
            pairs = pairs[~removed[pairs].any(axis=1)]
        points = np.delete(points, pairs[:, 1], axis=0)
        points = points[~np.isnan(points[:, 0])]
    return np.asarray(points * log_uniform(random, 0.4, 1.5) @ Rotation.random(rng=random).as_matrix())


def train_sparse_start(clouds: Iterable[Keys], steps: int, random: np.random.Generator) -> list[list[Floats]]:
    parts = zip(*(part for voxels in clouds for part in _examples(voxels, random)), strict=True)
    return [trained_weights(START.shapes[0], [np.concatenate(each) for each in parts], _code_length, steps, random)]


def _code_length(outputs: Tensor, patterns: Tensor) -> Tensor:
    logits = (outputs * _TERMS[patterns]) @ _SUMS
    lengths = binary_cross_entropy_with_logits(logits, _FLAGS[patterns], reduction="none")
    return lengths[:, :7].sum(dim=1).mean() + (lengths[:, 7] * (patterns != 128)).mean()


def _examples(voxels: Keys, random: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Yield the inputs and the patterns of some parents. The coarse LoDs, which every slice has, give all theirs."""
    lods = [morton.ancestors(voxels, steps) for steps in range(int(voxels[-1]).bit_length() // 3 + 2)]
    share = _EXAMPLES_OF_A_CLOUD / sum(map(len, lods[1:]))
    for nodes, parents in itertools.pairwise(lods):
        patterns = morton.occupancy(parents, nodes) @ (1 << np.arange(8))
        for _, neighbourhood, batch in batches_of(parents):
            kept = random.random(len(patterns[batch])) < max(share, 300 / len(parents))
            yield neighbourhood.inputs(batch).T[kept].astype(np.int8), patterns[batch][kept]
            neighbourhood.decide(batch, patterns[batch])
