"""Separating far-apart content, so that a stray point sets neither the grid nor the peak of the rest."""

import numpy as np

from tmnf.arrays import Bools, Floats, Ints
from tmnf.geometry.points import scattered_sample

FEW_POINTS = 64
"""Fewer points than this say nothing of a surface or of its spacing."""
_SAMPLE = 256
_CORE_SHARE = 8
_SHELL_RATIO = 8


def far_apart(points: Floats) -> list[Ints | slice]:
    """Return the rows of each part of a cloud, the one with the most points first.

    A part ends where an empty shell surrounds it whose outer radius is eight times its inner one.
    """
    near = _around_the_core(points)
    if near is None:
        return [slice(None)]
    parts = []
    rest = np.arange(len(points))
    while near is not None:
        parts.append(rest[near])
        rest = rest[~near]
        near = _around_the_core(points[rest])
    return [*sorted([*parts, rest], key=lambda rows: _weight(points[rows]), reverse=True)]


def bulk_of(points: Floats) -> Floats:
    """Return the cloud's largest part."""
    return np.asfortranarray(points[far_apart(points)[0]])


def _weight(points: Floats) -> int:
    """Count the points, except that a few places count as few however often they are repeated."""
    places = len(scattered_sample(points, FEW_POINTS))
    return len(points) if places == FEW_POINTS else places


def _around_the_core(points: Floats) -> Bools | None:
    """Mark the points inside the first empty shell around the densest eighth of the cloud, if it has such a shell."""
    sample = scattered_sample(points[:: 1 if len(points) <= 1 << 22 else len(points) >> 20], _SAMPLE)
    if len(sample) < FEW_POINTS:
        return None
    radii = np.sort(np.abs(sample[:, None] - sample).max(axis=2), axis=1)[:, len(sample) // _CORE_SHARE]
    centre = sample[radii.argmin()]
    radius = radii.min()
    if max((points.max(axis=0) - centre).max(), (centre - points.min(axis=0)).max()) <= _SHELL_RATIO * radius:
        return None
    distances = np.abs(points[:, 0] - centre[0])
    for axis in (1, 2):
        np.maximum(distances, np.abs(points[:, axis] - centre[axis]), out=distances)
    while (further := distances.max(where=distances <= _SHELL_RATIO * radius, initial=0)) > radius:
        radius = further
    near: Bools = distances <= radius
    return None if near.all() else near
