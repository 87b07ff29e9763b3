"""This module chooses where along each ray the coarse and the fine network are evaluated."""

from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Bools, Floats, Ints
from tmnf.compiled import kernel
from tmnf.nerf.contraction import LONGEST_SPAN, point_at, points_at, span
from tmnf.nerf.space import Occupancy
from tmnf.render.march import intersect_box, inverse

_NEGLIGIBLE = 2e-3
"""Where empty space is skipped, the fine network leaves out coarse samples and rays of less weight than this."""


class Samples(NamedTuple):
    """The samples of a batch of rays lie in one list, ray after ray."""

    ends: Ints
    """Each ray's samples end before this index."""
    rays: Ints
    distances: Floats
    lengths: Floats
    """Each sample stands for an interval of this length along its ray."""
    stratified: Bools
    is_contracted: bool = False
    """The distances are then squeezed ones, and the points lie in the contracted space."""

    def points(self, origins: Floats, directions: Floats, chosen: Bools | slice = slice(None)) -> Floats:
        rays = self.rays[chosen]
        if self.is_contracted:
            return points_at(origins, directions, rays, self.distances[chosen])
        return origins.take(rays, axis=0) + directions.take(rays, axis=0) * self.distances[chosen, None]


@kernel
def _strata(origins: Array, directions: Array, box: Array, cells: Array, count: int) -> tuple[Array, Array, Array]:
    ends = np.empty(len(origins), np.int64)
    widths = np.zeros(len(origins), np.float32)
    starts = np.empty(len(origins) * count, np.float32)
    found = 0
    low, high = (box[0, 0], box[0, 1], box[0, 2]), (box[1, 0], box[1, 1], box[1, 2])
    nx, ny, nz = cells.shape
    sx, sy, sz = nx / (high[0] - low[0]), ny / (high[1] - low[1]), nz / (high[2] - low[2])
    for ray in range(len(origins)):
        ox, oy, oz = origins[ray, 0], origins[ray, 1], origins[ray, 2]
        dx, dy, dz = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        near, far = intersect_box((ox, oy, oz), inverse(dx, dy, dz), low, high)
        width = widths[ray] = (far - near) / count
        for stratum in range(count if near < far else 0):
            middle = near + (stratum + 0.5) * width
            x = min(np.uint32(max((ox + middle * dx - low[0]) * sx, 0)), nx - 1)
            y = min(np.uint32(max((oy + middle * dy - low[1]) * sy, 0)), ny - 1)
            z = min(np.uint32(max((oz + middle * dz - low[2]) * sz, 0)), nz - 1)
            starts[found] = near + stratum * width
            found += cells[x, y, z]
        ends[ray] = found
    return ends, starts[:found], widths


@kernel
def _contracted_strata(
    origins: Array, directions: Array, box: Array, cells: Array, count: int
) -> tuple[Array, Array, Array]:
    ends = np.empty(len(origins), np.int64)
    widths = np.zeros(len(origins), np.float32)
    starts = np.empty(len(origins) * count, np.float32)
    found = 0
    nx, ny, nz = cells.shape
    sx, sy, sz = nx / (box[1, 0] - box[0, 0]), ny / (box[1, 1] - box[0, 1]), nz / (box[1, 2] - box[0, 2])
    for ray in range(len(origins)):
        origin = origins[ray, 0], origins[ray, 1], origins[ray, 2]
        direction = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        near, far = span(origin, direction)
        width = widths[ray] = (far - near) / count
        for stratum in range(count if near < far else 0):
            px, py, pz = point_at(origin, direction, near + (stratum + 0.5) * width)
            x, y, z = (px - box[0, 0]) * sx, (py - box[0, 1]) * sy, (pz - box[0, 2]) * sz
            if 0 <= x < nx and 0 <= y < ny and 0 <= z < nz and cells[int(x), int(y), int(z)]:
                starts[found] = near + stratum * width
                found += 1
        ends[ray] = found
    return ends, starts[:found], widths


def _uniform(count: int, rng: np.random.Generator | None) -> Floats:
    """Give offsets within intervals. They are random for fitting, and in the middle for rendering."""
    return np.full(count, 0.5, np.float32) if rng is None else rng.random(count, np.float32)


def ray_numbers(ends: Ints) -> Ints:
    return np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))


def stratified(
    origins: Floats,
    directions: Floats,
    occupancy: Occupancy,
    count: int,
    rng: np.random.Generator | None,
    is_contracted: bool = False,
) -> tuple[Samples, Floats]:
    """Cut each ray's span of the box into `count` strata. Give a sample in each occupied one, and their starts.

    In a contracted space the whole ray is cut, into strata of about the same length.
    """
    if is_contracted:
        count = round(count * LONGEST_SPAN / max(float(np.ptp(occupancy.box, axis=0).max()), 1))
    strata = _contracted_strata if is_contracted else _strata
    ends, starts, widths = strata(origins, directions, occupancy.box, occupancy.cells, count)
    rays = ray_numbers(ends)
    lengths = widths.take(rays)
    distances = starts + _uniform(len(rays), rng) * lengths
    return Samples(ends, rays, distances, lengths, np.ones(len(rays), bool), is_contracted), starts


@kernel
def _resample(
    coarse: tuple[Array, Array, Array, Array], weights: Array, offsets: Array, count: int, negligible: float
) -> tuple[Array, Array, Array, Array]:
    coarse_ends, starts, coarse_distances, widths = coarse
    ends = np.empty_like(coarse_ends)
    capacity = len(weights) + count * len(coarse_ends)
    distances = np.empty(capacity, np.float32)
    lengths = np.empty(capacity, np.float32)
    kept = np.zeros(capacity, np.bool_)
    masses = np.empty_like(weights)
    first = 0
    found = 0
    for ray, end in enumerate(coarse_ends):
        # A surface may lie anywhere between two samples, so each stratum also takes on its neighbours' weight.
        total = 0.0
        ray_start = found
        for i in range(first, end):
            before = weights[max(i - 1, first)]
            after = weights[min(i + 1, end - 1)]
            masses[i] = (max(before, weights[i]) + max(weights[i], after)) / 2 + 1e-7
            total += masses[i]
        if total > negligible:
            draws = count if not negligible else int(min(4 * total, 1) * (count - 1)) + 1
            quantile = offsets[ray] * total / draws
            left = draws
            for i in range(first, end):
                coarse_pending = masses[i] > negligible
                while quantile < masses[i] and left:
                    distance = starts[i] + widths[i] * quantile / masses[i]
                    if coarse_pending and coarse_distances[i] <= distance:
                        distances[found] = coarse_distances[i]
                        kept[found] = True
                        coarse_pending = False
                        found += 1
                    distances[found] = distance
                    found += 1
                    quantile += total / draws
                    left -= 1
                if coarse_pending:
                    distances[found] = coarse_distances[i]
                    kept[found] = True
                    found += 1
                quantile -= masses[i]
        for i in range(ray_start, found):
            lengths[i] = min(distances[i + 1] - distances[i], widths[first]) if i + 1 < found else widths[first]
        ends[ray] = found
        first = end
    return ends, distances[:found], lengths[:found], kept[:found]


def resampled(
    coarse: Samples, starts: Floats, weights: Floats, count: int, skip: bool, rng: np.random.Generator | None
) -> Samples:
    """Add `count` samples to each ray by inverse-transform sampling of the coarse weights, and keep all in order."""
    strata = (coarse.ends, starts, coarse.distances, coarse.lengths)
    offsets = _uniform(len(coarse.ends), rng)
    ends, distances, lengths, kept = _resample(strata, weights, offsets, count, _NEGLIGIBLE if skip else 0.0)
    return Samples(ends, ray_numbers(ends), distances, lengths, kept, coarse.is_contracted)
