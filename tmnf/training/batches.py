"""A training batch is one scene, made of pieces of several clouds that lie far apart."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats, Ints
from tmnf.geometry import morton
from tmnf.networks.network import MAX_QUALITY
from tmnf.networks.reference import FRACTION_BITS, reference_of
from tmnf.profiles.main.encoding.scene import Scene, make_scene
from tmnf.training.motion_error import draw_motion_error
from tmnf.training.recipes import Recipe, taps_of

_PIECES = 8
_PIECE_DEPTH = 12
"""Each piece has a cube of this depth to itself."""
_LODS = 5
_SAMPLE_STEP = 16
_STILL_SHARE = 0.05
_SHARE_WITHOUT_LATENTS = 0.25
_SHARE_WITHOUT_SEARCH = 0.05


class Batch(NamedTuple):
    scene: Scene
    lagrangian: float
    latent_quality: int | None
    is_searched: bool


class _Piece(NamedTuple):
    voxels: Ints
    previous: Ints
    displacements: Floats


def make_batch(recipe: Recipe, clouds: Sequence[Path], seed: Sequence[int]) -> Batch:
    """Return a random batch, from the files of some `TrainingCloud`s."""
    rng = np.random.default_rng(seed)
    size_log2 = recipe.leaf_size_log2
    pieces = [_draw_piece(recipe, clouds[int(rng.integers(len(clouds)))], index, rng) for index in range(_PIECES)]
    voxels, previous, displacements = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    keys = np.sort(morton.to_keys(voxels))
    parents = morton.ancestors(keys, size_log2 + 1)
    reference = {}
    if recipe.predicted:
        eighths = np.rint(displacements * 2**FRACTION_BITS).astype(np.int32)
        reference = reference_of(previous, eighths, _PIECE_DEPTH + 1, size_log2)
    inside = morton.occupancy(parents, keys, size_log2 + 1)
    scene = make_scene(
        parents, inside, taps_of(recipe.context), taps_of(recipe.field), recipe.on_parents, reference, _LODS
    )
    has_latents = bool(recipe.field) and rng.uniform() > _SHARE_WITHOUT_LATENTS
    quality = rng.uniform(0, 1) if has_latents else rng.uniform(0.05, 0.45)
    highest, lowest = recipe.lagrangians
    return Batch(
        scene,
        highest * (lowest / highest) ** quality,
        round(quality * MAX_QUALITY) if has_latents else None,
        bool(recipe.field) and rng.uniform() > _SHARE_WITHOUT_SEARCH * (1 if has_latents else 2),
    )


def _draw_piece(recipe: Recipe, path: Path, index: int, rng: np.random.Generator) -> _Piece:
    """Return the part of a cloud around one of its points, under one of the 48 axis symmetries and a random shift."""
    size_log2 = recipe.leaf_size_log2
    with np.load(path) as cloud:
        voxels = cloud["voxels"]
        # A piece has a number of parents, so that a sparse cloud gives no more work than a dense one.
        share = recipe.batch_parents / _PIECES / cloud["node_counts"][size_log2 + 1]
        previous, motion = (cloud["previous"], cloud["motion"]) if recipe.predicted else (voxels[:0], np.zeros(3))
    centre = voxels[rng.integers(len(voxels))].astype(np.int32)

    def distances(points: Ints) -> Floats:
        offsets = points.astype(np.float32) - centre.astype(np.float32)
        squared: Floats = np.einsum("ij,ij->i", offsets, offsets)
        return np.sqrt(squared)

    sample = voxels[::_SAMPLE_STEP]
    radius = min(np.quantile(distances(sample), min(share, 1)) + 2, (1 << _PIECE_DEPTH - 1) - 128)
    axes = rng.permutation(3)
    signs = rng.choice([-1, 1], 3).astype(np.int32)
    place = (2 * morton.to_points(np.array([index]))[0] + 1 << _PIECE_DEPTH - 1) + rng.integers(64, size=3, dtype="i4")

    def placed(points: Ints) -> Ints:
        moved: Ints = (points.astype(np.int32) - centre).take(axes, axis=1) * signs + place
        return moved

    piece = placed(voxels.compress(distances(voxels) <= radius, axis=0))
    if recipe.predicted and rng.uniform() < _STILL_SHARE:
        return _Piece(piece, piece, np.zeros(piece.shape, np.float32))
    previous = previous.compress(distances(previous + motion.astype(np.float32)) <= radius, axis=0)
    displacements = draw_motion_error(previous.astype(np.int32), size_log2, rng) + (motion[axes] * signs).astype("f4")
    return _Piece(piece, placed(previous), displacements)
