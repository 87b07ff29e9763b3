"""Everything that pc_error measures, with its arithmetic: the Python side of `tmnf-pcerror`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.cloud.formats import Cloud, read_cloud
from tmnf.errors import TmnfError
from tmnf.geometry.exact_grid import is_integer
from tmnf.geometry.nearest import build_tree
from tmnf.metrics.attributes import ColourDistortion, colour_distortion, matched_colours, reflectance_distortion
from tmnf.metrics.distortion import Distortion, geometry_energy, point_to_plane, point_to_point
from tmnf.metrics.options import Options
from tmnf.metrics.prepare import Prepared, harmful_rounding, normals_from, prepare
from tmnf.metrics.see_through import see_through
from tmnf.metrics.ties import FEWEST_EXAMINED, find_ties
from tmnf.parallel import available_cores, start_workers

NormalsOrigin = Literal["source", "file", "estimated"]

# Points this close count as one when the peak is derived.
_COINCIDENT = 1e-5


@dataclass(frozen=True)
class Comparison:
    """The result for two clouds. A metric is None where it was not asked for or its attribute is missing."""

    source_points: int
    decoded_points: int
    peak: float
    spacing: tuple[float, float] | None
    """The least and greatest distance from a source point to the next, if the peak was derived from them."""
    normals: NormalsOrigin | None
    d1: Distortion
    d2: Distortion | None
    colour: ColourDistortion | None
    reflectance: Distortion | None
    notes: tuple[str, ...]
    is_float32: bool
    """Whether positions were rounded as in pc_error."""
    see_through: float | None


def compare(
    source: Path | str | Cloud,
    decoded: Path | str | Cloud,
    options: Options | None = None,
    normals: Path | str | Cloud | None = None,
) -> Comparison:
    """Compare two files or clouds. `normals` holds the source's points with normals that replace its own."""
    options = options or Options()
    with start_workers(options.threads) as workers:
        loaded = workers.map(lambda job: _load(*job), [(source, "source"), (decoded, "decoded cloud")])
        rounding = max(workers.map(lambda each: harmful_rounding(each[0].points), loaded))
        is_float32 = options.force_float32 or not rounding
        jobs = zip(loaded, (normals is None, False), strict=True)
        a, b = workers.map(lambda job: prepare(*job[0], options, with_normals=job[1], is_float32=is_float32), jobs)
        del loaded, jobs
    notes = a.notes + b.notes
    if rounding:
        advice = (
            "these are pc_error's figures, and not the true ones"
            if is_float32
            else "these are the true figures, in double precision; --float32 gives pc_error's"
        )
        notes += (f"float32 moves points by up to {rounding:.3g}: {advice}",)
    source_normals, origin = _source_normals(a, normals, options)
    spacing = _spacing(a.points, options.threads) if options.peak is None else None
    peak = spacing[1] if spacing else float(options.peak or 0)
    energy = geometry_energy(peak)

    d2 = colour = reflectance = None
    has_colours = a.colours is not None and b.colours is not None
    has_reflectances = a.reflectances is not None and b.reflectances is not None
    if source_normals is None and not has_colours and not has_reflectances:
        d1 = point_to_point(a.points, b.points, peak, options.threads)
    else:
        held_a, held_b = (each.points.astype(np.float32) if is_float32 else each.points for each in (a, b))
        ab, ba = find_ties(held_a, held_b, options.threads), find_ties(held_b, held_a, options.threads)
        d1 = Distortion.of(ab.nearest_squared, ba.nearest_squared, energy)
        if not options.average_normals:
            ab, ba = ab.first(FEWEST_EXAMINED), ba.first(FEWEST_EXAMINED)
        if source_normals is not None:
            pairs = (ab, ba) if options.average_normals else (ab.first(), ba.first())
            d2 = point_to_plane(*pairs, source_normals, peak)
        if a.colours is not None and b.colours is not None:
            for_a = matched_colours(ab, a.colours, b.colours, b.weights, options.colour_ties)
            for_b = matched_colours(ba, b.colours, a.colours, a.weights, options.colour_ties)
            colour = colour_distortion(a.colours, for_a, b.colours, for_b, options.colour_space)
        if a.reflectances is not None and b.reflectances is not None:
            reflectance = reflectance_distortion(ab, ba, a.reflectances, b.reflectances)
    return Comparison(
        source_points=len(a.points),
        decoded_points=len(b.points),
        peak=peak,
        spacing=spacing,
        normals=origin,
        d1=d1,
        d2=d2,
        colour=colour,
        reflectance=reflectance,
        notes=notes,
        is_float32=is_float32,
        see_through=see_through_of_voxels(a.points, b.points) if options.see_through else None,
    )


def see_through_of_voxels(source: Array, decoded: Array) -> float | None:
    """See-through, where it has a meaning: the source must be voxels, and hold a closed surface."""
    share = see_through(source, decoded) if is_integer(source) else math.nan
    return None if math.isnan(share) else share


def _load(cloud: Path | str | Cloud, role: str) -> tuple[Cloud, str]:
    """A cloud, and what messages call it."""
    return (cloud, role) if isinstance(cloud, Cloud) else (read_cloud(Path(cloud)), str(cloud))


def _source_normals(
    source: Prepared, given: Path | str | Cloud | None, options: Options
) -> tuple[Array | None, NormalsOrigin | None]:
    if given is not None:
        return normals_from(*_load(given, "normals"), source, options), "file"
    if source.normals is not None:
        return source.normals, "source"
    if options.estimate_normals:
        from tmnf.metrics.normals import estimate_normals  # It imports scipy.

        return estimate_normals(source.points, options.threads), "estimated"
    return None, None


def _spacing(points: Floats, threads: int | None) -> tuple[float, float]:
    """The least and the greatest distance from a point to its nearest neighbour."""
    distances = np.ravel(build_tree(points).query(points, [2], workers=threads or available_cores())[0])
    distances = distances[(distances > _COINCIDENT) & np.isfinite(distances)]
    if not len(distances):
        raise TmnfError("no peak can be derived from a source without distinct neighbours: give one (-r)")
    return float(distances.min()), float(distances.max())
