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
from tmnf.training.motion_error import draw_motion_error
from tmnf.training.recipes import ExampleSet

_MARGIN = 8
_VIEW_DEPTH = 14
_MOST_POINTS = 4.0
_STILL_SHARE = 0.06
_FINER_SHARE = 0.3
"""These are the shares of previous frames that are the same cloud, and that were coded with smaller leaves."""


@dataclass(frozen=True, eq=False)
class Example:
    """An example is one training cloud, as it is stored before augmentation."""

    leaf_size_log2: int
    voxels: Ints
    leaves: Ints | None = None
    """These are the searched leaves, or None if the leaves are just the cells that hold a voxel."""
    previous: Ints | None = None
    """This is another capture of the surface, after coding and decoding."""
    motion: Floats | None = None
    """This translation takes `previous` to `voxels`. It is None where the scene stands still."""


class View(NamedTuple):
    """A view is an example after augmentation, in the form that the codec works on."""

    leaf_size_log2: int
    voxels: Keys
    leaves: Keys
    reference: Reference


def make_example(mesh: Floats, area: float, kind: ExampleSet, networks: Networks, rng: np.random.Generator) -> Example:
    """Return an example of this kind from a mesh. `networks` search its leaves and code its previous frame."""
    size_log2 = kind.leaf_size_log2
    surface = draw_surface(mesh, area, kind.mix, rng)
    surface = cut(surface, kind.largest_area * area) if kind.largest_area else surface
    surface = surface - surface.min(axis=(0, 1)) + np.float32(_MARGIN)
    capture = Capture.draw(kind.mix, rng)
    voxels = capture(surface, rng)
    if not kind.with_previous:
        return Example(size_log2, _compact(voxels))
    keys = morton.to_keys(voxels)
    leaves = None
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
    """Return the voxels after lossy coding at a random quality.

    Latents stand in for the search and the prediction that would improve a real previous frame.
    """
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
    """Return one of the examples under one of the 48 axis symmetries, shifted at random against the octree."""
    example = examples[int(rng.integers(len(examples)))]
    size_log2 = example.leaf_size_log2
    axes = rng.permutation(3)
    flips = rng.integers(2, size=3).astype(bool)
    # Searched leaves were chosen for their parents too, and a still scene's previous frame had the same leaves.
    alignment = 2 << size_log2 if example.leaves is not None or (predicted and example.motion is None) else 1
    top = int(example.voxels.max()) + 2 * _MARGIN | 15
    shift = alignment * rng.integers(64 // alignment, size=3)

    def transformed(points: Ints, height: int = 0) -> Ints:
        view = np.empty(points.shape, np.int32)
        for axis in range(3):
            column = points[:, axes[axis]].astype(np.int32)
            view[:, axis] = ((top >> height) - column if flips[axis] else column) + (shift[axis] >> height)
        return view

    voxels = np.sort(morton.to_keys(transformed(example.voxels)))
    reference = {}
    if example.leaves is None:
        leaves = morton.ancestors(voxels, size_log2)
    else:
        leaves = np.sort(morton.to_keys(transformed(example.leaves, size_log2)))
    if predicted:
        assert example.previous is not None
        previous = transformed(example.previous)
        displacements = np.zeros(3, np.float32)
        if example.motion is not None:
            translation = example.motion[axes] * np.where(flips, -1, 1).astype("f4")
            displacements = draw_motion_error(example.previous, size_log2, rng) + translation
        reference = reference_of(
            previous, np.rint(displacements * 2**FRACTION_BITS).astype(np.int32), _VIEW_DEPTH, size_log2
        )
    return View(size_log2, voxels, leaves, reference)
