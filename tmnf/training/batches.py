"""A training batch is one scene, made of pieces of several clouds that lie far apart."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Floats, Ints
from tmnf.bitstream.levels import HIGHEST_LEVEL
from tmnf.geometry import morton
from tmnf.networks.network import LARGEST_FIELD, MAX_QUALITY, Network
from tmnf.networks.reference import FRACTION_BITS, reference_of
from tmnf.parallel import start_workers
from tmnf.profiles.main.encoding.scene import Scene, make_scene
from tmnf.profiles.main.field import evaluate_field, filled_voxels, with_latents
from tmnf.training.motion_error import draw_motion_error
from tmnf.training.recipes import Recipe, taps_of

_PIECE_PARENTS = (600, 350)
"""These are without a field and with one. Much of a smaller piece would lie near its cut, which teaches little."""
_MOST_PIECES = 8
_PIECE_DEPTH = 12
"""Each piece has a cube of this depth to itself."""
_LODS = 5
_RUN = 64
"""A cloud is in Morton order, so one point stands for a run of this many."""
_RUN_REACH = 64
"""In voxels, this is how far beyond a piece the ends of its runs are looked for."""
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
    motion: Floats | None
    """This translation takes `previous` to `voxels`. A still piece has None."""


def make_batch(recipe: Recipe, clouds: Sequence[Path], seed: Sequence[int], intra: Network | None = None) -> Batch:
    """Return a random batch, from the files of some `TrainingCloud`s.

    With the `intra` field, the previous frame is as that decodes it.
    """
    rng = np.random.default_rng(seed)
    size_log2 = recipe.leaf_size_log2 + int(rng.choice(len(recipe.lod_shares), p=recipe.lod_shares))
    count = min(max(recipe.batch_parents // _PIECE_PARENTS[bool(recipe.field)], 1), _MOST_PIECES)
    pieces = [
        _draw_piece(recipe, clouds[int(rng.integers(len(clouds)))], size_log2, recipe.batch_parents / count, index, rng)
        for index in range(count)
    ]
    keys = np.sort(morton.to_keys(np.concatenate([piece.voxels for piece in pieces])))
    parents = morton.ancestors(keys, size_log2 + 1)
    reference = {}
    if recipe.predicted:
        moved = [_moved(piece, recipe.leaf_size_log2, intra, rng) for piece in pieces]
        previous, eighths = (np.concatenate(parts) for parts in zip(*moved, strict=True))
        reference = reference_of(previous, eighths, _PIECE_DEPTH + 1, size_log2)
    # Without a field, the leaves alone matter, and stand for the voxels.
    unseen = 0 if recipe.field else size_log2
    inside = morton.occupancy(parents, morton.ancestors(keys, unseen), size_log2 + 1 - unseen)
    scene = make_scene(parents, inside, size_log2, taps_of(recipe.context), taps_of(recipe.field), reference, _LODS)
    has_latents = bool(recipe.field) and rng.uniform() > _SHARE_WITHOUT_LATENTS
    quality = rng.uniform(0, 1) if has_latents else rng.uniform(0.05, 0.45)
    highest, lowest = recipe.lagrangians
    return Batch(
        scene,
        highest * (lowest / highest) ** quality,
        round(quality * MAX_QUALITY) if has_latents else None,
        bool(recipe.field) and rng.uniform() > _SHARE_WITHOUT_SEARCH * (1 if has_latents else 2),
    )


def _moved(piece: _Piece, size_log2: int, intra: Network | None, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return the previous frame's voxels, and their displacements in eighths of a voxel."""
    previous = piece.previous
    if intra and len(previous):
        with start_workers(1) as workers:
            leaves = morton.nodes_of(previous >> size_log2)
            field = with_latents(evaluate_field(intra, size_log2, leaves, None, {}, workers), None)
            previous = morton.to_points(filled_voxels(field, 0, True, HIGHEST_LEVEL, workers))
    if piece.motion is None:
        return previous, np.zeros_like(previous)
    displacements = draw_motion_error(previous, size_log2, rng) + piece.motion
    return previous, np.rint(displacements * 2**FRACTION_BITS).astype(np.int32)


def _draw_piece(
    recipe: Recipe, path: Path, size_log2: int, parents: float, index: int, rng: np.random.Generator
) -> _Piece:
    """Return the part of a cloud around one of its points, under one of the 48 axis symmetries and a random shift."""
    with np.load(path) as cloud:
        voxels = cloud["voxels"]
        # A piece has a number of parents, so that a sparse cloud gives no more work than a dense one.
        counted = min(size_log2, LARGEST_FIELD)
        share = parents / cloud["node_counts"][counted + 1] * 4 ** (size_log2 - counted)
        previous, motion = (cloud["previous"], cloud["motion"]) if recipe.predicted else (voxels[:0], np.zeros(3))
    centre = voxels[rng.integers(len(voxels))].astype(np.int32)

    def distances(points: Array) -> Floats:
        offsets = points.astype(np.float32) - centre.astype(np.float32)
        squared: Floats = np.einsum("ij,ij->i", offsets, offsets)
        return np.sqrt(squared)

    def within(points: Ints, shift: Floats) -> Ints:
        starts = points[::_RUN] + shift
        near_start = distances(starts) <= radius + _RUN_REACH
        runs = np.flatnonzero(near_start | np.roll(near_start, -1))
        rows = np.add.outer(_RUN * runs, np.arange(_RUN)).ravel()
        near = points.take(rows[rows < len(points)], axis=0)
        return near.compress(distances(near + shift) <= radius, axis=0)

    radius = min(np.quantile(distances(voxels[::_RUN]), min(share, 1)) + 2, (1 << _PIECE_DEPTH - 1) - 128)
    axes = rng.permutation(3)
    signs = rng.choice([-1, 1], 3).astype(np.int32)
    place = (2 * morton.to_points(np.array([index]))[0] + 1 << _PIECE_DEPTH - 1) + rng.integers(64, size=3, dtype="i4")

    def placed(points: Ints) -> Ints:
        moved: Ints = (points.astype(np.int32) - centre).take(axes, axis=1) * signs + place
        return moved

    piece = placed(within(voxels, np.zeros(3, np.float32)))
    if recipe.predicted and rng.uniform() < _STILL_SHARE:
        return _Piece(piece, piece, None)
    return _Piece(piece, placed(within(previous, motion.astype(np.float32))), (motion[axes] * signs).astype(np.float32))
