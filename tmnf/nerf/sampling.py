"""Where along each ray the coarse and the fine network are asked. Samples lie in one list, ray after ray."""

from typing import NamedTuple

import numpy as np

from tmnf.arrays import Array, Bools, Floats, Ints
from tmnf.compiled import kernel
from tmnf.nerf.space import Occupancy
from tmnf.render.march import inverse, span

_NEGLIGIBLE = 2e-3
"""Where empty space is skipped, the fine network is spared coarse samples, and rays, of less weight."""


class Samples(NamedTuple):
    ends: Ints
    """Of each ray's run of samples."""
    rays: Ints
    distances: Floats
    lengths: Floats
    """Of the piece of its ray that each sample stands for."""
    stratified: Bools

    def points(self, origins: Floats, directions: Floats, chosen: Bools | slice = slice(None)) -> Floats:
        rays = self.rays[chosen]
        return origins.take(rays, axis=0) + directions.take(rays, axis=0) * self.distances[chosen, None]


@kernel
def _strata(origins: Array, directions: Array, box: Array, cells: Array, count: int) -> tuple[Array, Array, Array]:
    ends, widths = np.empty(len(origins), np.int64), np.zeros(len(origins), np.float32)
    starts, found = np.empty(len(origins) * count, np.float32), 0
    low, high = (box[0, 0], box[0, 1], box[0, 2]), (box[1, 0], box[1, 1], box[1, 2])
    nx, ny, nz = cells.shape
    sx, sy, sz = nx / (high[0] - low[0]), ny / (high[1] - low[1]), nz / (high[2] - low[2])
    for ray in range(len(origins)):
        ox, oy, oz = origins[ray, 0], origins[ray, 1], origins[ray, 2]
        dx, dy, dz = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        near, far = span((ox, oy, oz), inverse(dx, dy, dz), low, high)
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


def _uniform(count: int, rng: np.random.Generator | None) -> Floats:
    """Rendering takes the middle where fitting draws at random."""
    return np.full(count, 0.5, np.float32) if rng is None else rng.random(count, np.float32)


def ray_numbers(ends: Ints) -> Ints:
    return np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))


def stratified(
    origins: Floats, directions: Floats, occupancy: Occupancy, count: int, rng: np.random.Generator | None
) -> tuple[Samples, Floats]:
    """A sample in each occupied one of `count` equal pieces of each ray within the box, and where those start."""
    ends, starts, widths = _strata(origins, directions, occupancy.box, occupancy.cells, count)
    rays = ray_numbers(ends)
    lengths = widths.take(rays)
    return Samples(ends, rays, starts + _uniform(len(rays), rng) * lengths, lengths, np.ones(len(rays), bool)), starts


@kernel
def _resample(
    coarse: tuple[Array, Array, Array, Array], weights: Array, offsets: Array, count: int, negligible: float
) -> tuple[Array, Array, Array, Array]:
    coarse_ends, starts, places, widths = coarse
    ends, most = np.empty_like(coarse_ends), len(weights) + count * len(coarse_ends)
    distances, lengths, kept = np.empty(most, np.float32), np.empty(most, np.float32), np.zeros(most, np.bool_)
    masses, first, found = np.empty_like(weights), 0, 0
    for ray, end in enumerate(coarse_ends):
        # A surface may lie anywhere between two samples, so each piece also takes on its neighbours' weight.
        total, begun = 0.0, found
        for i in range(first, end):
            before, after = weights[max(i - 1, first)], weights[min(i + 1, end - 1)]
            masses[i] = (max(before, weights[i]) + max(weights[i], after)) / 2 + 1e-7
            total += masses[i]
        if total > negligible:
            draws = count if not negligible else int(min(4 * total, 1) * (count - 1)) + 1
            level, left = offsets[ray] * total / draws, draws
            for i in range(first, end):
                waiting = masses[i] > negligible
                while level < masses[i] and left:
                    distance = starts[i] + widths[i] * level / masses[i]
                    if waiting and places[i] <= distance:
                        distances[found], kept[found], waiting, found = places[i], True, False, found + 1
                    distances[found], found, level, left = distance, found + 1, level + total / draws, left - 1
                if waiting:
                    distances[found], kept[found], found = places[i], True, found + 1
                level -= masses[i]
        for i in range(begun, found):
            lengths[i] = min(distances[i + 1] - distances[i], widths[first]) if i + 1 < found else widths[first]
        ends[ray], first = found, end
    return ends, distances[:found], lengths[:found], kept[:found]


def resampled(
    coarse: Samples, starts: Floats, weights: Floats, count: int, skip: bool, rng: np.random.Generator | None
) -> Samples:
    """The coarse samples, and `count` more on each ray by inverse-transform sampling of their weights, in order."""
    pieces, offsets = (coarse.ends, starts, coarse.distances, coarse.lengths), _uniform(len(coarse.ends), rng)
    ends, distances, lengths, kept = _resample(pieces, weights, offsets, count, _NEGLIGIBLE if skip else 0.0)
    return Samples(ends, ray_numbers(ends), distances, lengths, kept)
