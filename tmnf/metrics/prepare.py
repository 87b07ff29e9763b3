"""Clouds as pc_error holds them: float32 positions, duplicates merged, and the attributes that it knows."""

from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.cloud.cloud import Cloud
from tmnf.errors import TmnfError
from tmnf.geometry.points import as_vectors, first_occurrences, sorted_order
from tmnf.metrics.attributes import COLOUR_PEAK, REFLECTANCE_PEAK
from tmnf.metrics.options import Duplicates, Options

# Rounding to float32 moves a cloud near the origin by 6e-8 of its size. Much more than that distorts the result.
_HARMFUL_ROUNDING = 1e-6
_SAMPLE_ROWS = 1024


@dataclass(frozen=True)
class Prepared:
    """Row for row. An attribute is None if it is absent, unusable or not wanted."""

    points: Floats
    weights: Array
    normals: Array | None
    colours: Array | None
    reflectances: Array | None
    notes: tuple[str, ...]
    is_float32: bool


def harmful_rounding(points: Array) -> float:
    """Return how far float32 would move a coordinate, if that is enough to distort the result, and else 0.

    The cloud's size is judged by its extent and by its bulk, so that a stray row of zeros hides nothing.
    """
    with np.errstate(over="ignore"):
        narrow = points.astype(np.float32)
    if np.array_equal(narrow, points) or not np.isfinite(points).all():
        return 0
    rounding = np.abs(narrow - points).max(axis=1)
    sample = points[:: len(points) // _SAMPLE_ROWS + 1]
    bulk = 4 * np.median(np.abs(sample - np.median(sample, axis=0)).max(axis=1))
    is_harmful = (
        rounding.max() > _HARMFUL_ROUNDING * np.ptp(points, axis=0).max()
        or np.median(rounding) > _HARMFUL_ROUNDING * bulk > 0
    )
    return float(rounding.max()) if is_harmful else 0


def prepare(cloud: Cloud, name: str, options: Options, with_normals: bool = True, is_float32: bool = True) -> Prepared:
    """Narrow and merge a cloud. The notes say what a user should know about it, under its `name`."""
    notes = [f"{name}: {note}" for note in cloud.notes]
    with np.errstate(over="ignore"):
        held = cloud.points.astype(np.float32) if is_float32 else cloud.points
    # Most clouds are exact in float32, and then need no second array of doubles.
    held = cloud.points if np.array_equal(held, cloud.points) else held
    points = as_vectors(held, f"{name}, as float32" if is_float32 else name)
    del held

    normals = _columns(cloud, "nx", "ny", "nz") if with_normals else None
    if normals is not None and not (np.isfinite(normals).all() and normals.any()):
        normals = None
        notes.append(f"{name}: its normals are all zero or not all finite, and are ignored")
    colours = reflectances = None
    if options.colour and (colours := _integers(_columns(cloud, "red", "green", "blue"), COLOUR_PEAK)) is None:
        notes.append(f"{name}: no 8-bit red, green and blue, so colour is not measured")
    if options.reflectance:
        column = "reflectance" if "reflectance" in cloud.attributes else "refc"
        if (reflectances := _integers(_columns(cloud, column), REFLECTANCE_PEAK)) is None:
            notes.append(f"{name}: no 16-bit reflectance or refc, so reflectance is not measured")

    weights: Array = np.broadcast_to(np.intp(1), len(points))
    first = first_occurrences(points)
    keep = first == np.arange(len(points))
    if keep.all():
        return Prepared(points, weights, normals, colours, reflectances, tuple(notes), is_float32)
    fate = {Duplicates.KEEP: "kept", Duplicates.DROP: "dropped", Duplicates.AVERAGE: "merged"}[options.duplicates]
    notes.append(f"{name}: {np.count_nonzero(~keep):,} duplicate points {fate}")
    if options.duplicates == Duplicates.KEEP:
        return Prepared(points, weights, normals, colours, reflectances, tuple(notes), is_float32)

    is_averaged = options.duplicates == Duplicates.AVERAGE
    weights = (np.bincount(first, minlength=len(first)) if is_averaged else weights)[keep]

    def merged(values: Array | None) -> Array | None:
        if values is None or not is_averaged:
            return None if values is None else values[keep]
        sums = np.column_stack([np.bincount(first, column, len(first)) for column in values.T])
        return np.asarray(sums[keep] // weights[:, None], np.int64)

    normals = None if normals is None else normals[keep]
    return Prepared(points[keep], weights, normals, merged(colours), merged(reflectances), tuple(notes), is_float32)


def normals_from(cloud: Cloud, name: str, source: Prepared, options: Options) -> Array:
    """The normals of a cloud that holds the source's points in any order, row for row with the source."""
    other = prepare(cloud, name, Options(duplicates=options.duplicates), is_float32=source.is_float32)
    if other.normals is None:
        raise TmnfError(f"{name}: it needs normals nx, ny and nz that are finite and not all zero")
    if np.array_equal(other.points, source.points):
        return other.normals
    ours, theirs = sorted_order(source.points), sorted_order(other.points)
    if not np.array_equal(source.points[ours], other.points[theirs]):
        raise TmnfError(f"{name}: its {len(theirs):,} positions are not the {len(ours):,} of the source cloud")
    return np.asarray(other.normals[theirs[np.argsort(ours)]])


def _columns(cloud: Cloud, *names: str) -> Array | None:
    if not all(name in cloud.attributes for name in names):
        return None
    return np.column_stack([cloud.attributes[name] for name in names])


def _integers(values: Array | None, peak: int) -> Array | None:
    """Floats, and integers beyond the peak, are on some other scale."""
    if values is None or values.dtype.kind not in "iu" or values.min() < 0 or values.max() > peak:
        return None
    return values.astype(np.int64)
