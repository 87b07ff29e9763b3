"""Training examples: a cloud, the leaves that an encoder would code for it, and a frame that could precede it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Floats, Ints, Keys
from tmnf.geometry import morton
from tmnf.networks.network import Networks, Tensor
from tmnf.networks.reference import FRACTION_BITS, Reference, reference_of
from tmnf.parallel import Workers
from tmnf.profiles.main.encoding.fitting import Fitter
from tmnf.profiles.main.encoding.octree import is_surface
from tmnf.profiles.main.encoding.search import search_leaves
from tmnf.profiles.main.field import evaluate_field, with_latents
from tmnf.profiles.main.settings import MainSettings
from tmnf.profiles.shared.voxels import kept_voxels
from tmnf.progress import silent
from tmnf.training.clouds import Capture, cut, draw_surface
from tmnf.training.drift import draw_drift
from tmnf.training.recipes import ExampleSet

_MARGIN, _VIEW_DEPTH = 8, 14
_MOST_POINTS = 4.0
_STILL_SHARE, _FINER_SHARE = 0.06, 0.3
"""The shares of previous frames that are the same cloud, and that were coded with smaller leaves."""


@dataclass(frozen=True, eq=False)
class Example:
    leaf_size_log2: int
    voxels: Ints
    leaves: Ints | None = None
    """None where they are the voxels' own."""
    previous: Ints | None = None
    """Another capture of the surface, as decoded."""
    motion: Floats | None = None
    """What takes `previous` back to `voxels`. None where the scene stands still."""


class View(NamedTuple):
    leaf_size_log2: int
    voxels: Keys
    leaves: Keys
    reference: Reference


def make_example(mesh: Floats, area: float, kind: ExampleSet, networks: Networks, rng: np.random.Generator) -> Example:
    size_log2, surface = kind.leaf_size_log2, draw_surface(mesh, area, kind.mix, rng)
    surface = cut(surface, kind.largest_area * area) if kind.largest_area else surface
    surface, capture = surface - surface.min(axis=(0, 1)) + np.float32(_MARGIN), Capture.draw(kind.mix, rng)
    voxels = capture(surface, rng)
    if not kind.with_previous:
        return Example(size_log2, _compact(voxels))
    keys, leaves = morton.to_keys(voxels), None
    if rng.uniform() < kind.searched_share and is_surface(morton.ancestors(keys, size_log2)):
        settings = MainSettings(
            leaf_size_log2=size_log2, lagrangian=float(np.exp(rng.uniform(*np.log(kind.lagrangians))))
        )
        leaves = _compact(morton.to_points(search_leaves(keys, networks, {}, settings, Workers(), silent)))
    shift = None if rng.uniform() < _STILL_SHARE else rng.uniform(0, 8, 3).astype(np.float32)
    previous = keys if shift is None else morton.to_keys(capture(surface + shift, rng))
    if coded_log2 := max(size_log2 - (rng.uniform() < _FINER_SHARE), 0):
        previous = _decoded(previous, coded_log2, networks, rng)
    motion = None if shift is None else -shift
    return Example(size_log2, _compact(voxels), leaves, _compact(morton.to_points(previous)), motion)


def _compact(points: Ints) -> Ints:
    return points.astype(np.min_scalar_type(points.max()))


def _decoded(voxels: Keys, size_log2: int, networks: Networks, rng: np.random.Generator) -> Keys:
    """Latents stand in for all that makes a real previous frame better than its leaves: search, and its own past."""
    quality = int(rng.integers(256))
    settings = MainSettings(
        leaf_size_log2=size_log2,
        latents=rng.uniform() < 0.75,
        latent_quality=quality,
        preset="fast",
        max_point_ratio=_MOST_POINTS,
    )
    fitter = Fitter(voxels, voxels, 1, settings, Workers(), silent)
    leaves = fitter.leaves(networks, {})
    field = evaluate_field(networks, size_log2, leaves, fitter.latent_quality, {}, Workers())
    logits = with_latents(field, fitter.latents(field) if settings.latents else None).tensor(Tensor.LOGITS)
    threshold = fitter.threshold(leaves, logits)
    return morton.descendants(leaves, kept_voxels(logits, threshold, True))


def draw_view(examples: Sequence[Example], predicted: bool, rng: np.random.Generator) -> View:
    """One of the examples under one of the 48 axis symmetries, shifted at random against the octree."""
    example = examples[int(rng.integers(len(examples)))]
    size_log2, axes, flips = example.leaf_size_log2, rng.permutation(3), rng.integers(2, size=3).astype(bool)
    # Searched leaves were chosen for their parents too, and a still scene's previous frame had the same leaves.
    grain = 2 << size_log2 if example.leaves is not None or (predicted and example.motion is None) else 1
    top, shift = int(example.voxels.max()) + 2 * _MARGIN | 15, grain * rng.integers(64 // grain, size=3)

    def turned(points: Ints, height: int = 0) -> Ints:
        view = np.empty(points.shape, np.int32)
        for axis in range(3):
            column = points[:, axes[axis]].astype(np.int32)
            view[:, axis] = ((top >> height) - column if flips[axis] else column) + (shift[axis] >> height)
        return view

    voxels, reference = np.sort(morton.to_keys(turned(example.voxels))), {}
    if example.leaves is None:
        leaves = morton.ancestors(voxels, size_log2)
    else:
        leaves = np.sort(morton.to_keys(turned(example.leaves, size_log2)))
    if predicted:
        assert example.previous is not None
        previous, moves = turned(example.previous), np.zeros(3, np.float32)
        if example.motion is not None:
            moves = draw_drift(example.previous, size_log2, rng) + example.motion[axes] * np.where(flips, -1, 1).astype(
                "f4"
            )
        reference = reference_of(previous, np.rint(moves * 2**FRACTION_BITS).astype(np.int32), _VIEW_DEPTH, size_log2)
    return View(size_log2, voxels, leaves, reference)
