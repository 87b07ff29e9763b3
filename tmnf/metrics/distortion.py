"""Point-to-point (D1) and point-to-plane (D2) distortion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tmnf.arrays import Array, Floats
from tmnf.errors import TmnfError
from tmnf.geometry.nearest import nearest_squared
from tmnf.geometry.points import as_vectors, distinct_rows
from tmnf.metrics import slabs
from tmnf.metrics.ties import Ties, find_ties
from tmnf.parallel import available_cores, start_workers

__all__ = ["Distortion", "Measurement", "d1", "measure", "nearest_squared", "peak_for_bit_depth"]
_SLABS_AT_ONCE = 4


@dataclass(frozen=True)
class Distortion:
    """Squared errors from the source (A) to the decoded cloud (B) and back: their means and their maxima."""

    mse_ab: float
    mse_ba: float
    hausdorff_ab: float
    hausdorff_ba: float
    peak_energy: float
    """The numerator of the PSNR: 3 peak^2 for geometry, peak^2 for an attribute."""

    @classmethod
    def of(cls, squared_ab: Array, squared_ba: Array, peak_energy: float) -> Distortion:
        """Summarise each point's squared error."""
        mse_ab, mse_ba = (float(squared.mean(dtype=np.float64)) for squared in (squared_ab, squared_ba))
        return cls(mse_ab, mse_ba, float(squared_ab.max()), float(squared_ba.max()), peak_energy)

    @property
    def mse(self) -> float:
        return max(self.mse_ab, self.mse_ba)

    @property
    def hausdorff(self) -> float:
        return max(self.hausdorff_ab, self.hausdorff_ba)

    @property
    def psnr(self) -> float:
        return self.decibels(self.mse)

    def decibels(self, squared_error: float) -> float:
        """The PSNR of one of these errors; infinite for none."""
        return 10 * math.log10(self.peak_energy / squared_error) if squared_error else math.inf


@dataclass(frozen=True)
class Measurement:
    """The geometry distortion of a decoded cloud. D2 needs the source's normals."""

    d1: Distortion
    d2: Distortion | None


def peak_for_bit_depth(bits: int) -> int:
    """The peak of the common test conditions: 1023 for 10-bit coordinates."""
    return (1 << bits) - 1


def geometry_energy(peak: float) -> float:
    """The squared diagonal of a cube of side `peak`."""
    if not (peak > 0 and 0 < 3.0 * peak * peak < math.inf):
        raise TmnfError(f"the PSNR peak must be a number above 0, not {peak}")
    return 3.0 * peak * peak


def mean_psnr(errors: Sequence[float], peak: float) -> float:
    """Of frames, in dB as MPEG has it. One exact frame would make that infinite; then it is the mean error's PSNR."""
    error = math.exp(np.log(errors).mean()) if len(errors) > 1 and all(errors) else sum(errors) / len(errors)
    return 10 * math.log10(geometry_energy(peak) / error) if error else math.inf


def point_to_point(source: Floats, decoded: Floats, peak: float, threads: int | None = None) -> Distortion:
    """D1 of the rows as they are, duplicates included."""
    energy = geometry_energy(peak)
    with start_workers(threads) as workers:
        ab, ba = workers.map(lambda pair: nearest_squared(*pair, threads), [(source, decoded), (decoded, source)])
    return Distortion.of(ab, ba, energy)


def d1(source: Array, decoded: Array, peak: float, threads: int | None = None) -> Distortion:
    """Point-to-point distortion between two N x 3 arrays, in double precision. Duplicates count once."""
    if all(
        isinstance(cloud, np.ndarray) and cloud.shape[1:] == (3,) and len(cloud) > 2 * slabs.SLAB_POINTS
        for cloud in (source, decoded)
    ):
        with start_workers(min(threads or available_cores(), _SLABS_AT_ONCE)) as workers:
            mse_ab, hausdorff_ab = slabs.mean_and_largest(source, decoded, workers)
            mse_ba, hausdorff_ba = slabs.mean_and_largest(decoded, source, workers)
        return Distortion(mse_ab, mse_ba, hausdorff_ab, hausdorff_ba, geometry_energy(peak))
    a, b = as_vectors(source, "source points"), as_vectors(decoded, "decoded points")
    return point_to_point(a[distinct_rows(a)], b[distinct_rows(b)], peak, threads)


def measure(
    source: Array, decoded: Array, peak: float, normals: Array | None = None, threads: int | None = None
) -> Measurement:
    """D1 and, given normals row for row with `source`, D2. Of equal points the first, with its normal, counts."""
    if normals is None:
        return Measurement(d1(source, decoded, peak, threads), None)
    a, b = as_vectors(source, "source points"), as_vectors(decoded, "decoded points")
    normals = as_vectors(normals, "normals")
    if len(normals) != len(a):
        raise TmnfError(f"there are {len(normals):,} normals for {len(a):,} source points")
    keep = distinct_rows(a)
    a, b = a[keep], b[distinct_rows(b)]
    ab, ba = find_ties(a, b, threads), find_ties(b, a, threads)
    return Measurement(
        Distortion.of(ab.nearest_squared, ba.nearest_squared, geometry_energy(peak)),
        point_to_plane(ab, ba, normals[keep], peak),
    )


def point_to_plane(ab: Ties, ba: Ties, source_normals: Array, peak: float) -> Distortion:
    """D2: the error along each nearest neighbour's normal, squared, and averaged over those neighbours."""
    decoded_normals = _carry_normals(ab.exact(), ba.exact(), source_normals)
    squared_ab, squared_ba = (
        ties.mean(np.einsum("ij,ij->i", ties.errors(), normals[ties.neighbours], dtype=np.float64) ** 2)
        for ties, normals in ((ab, decoded_normals), (ba, source_normals))
    )
    return Distortion.of(squared_ab, squared_ba, geometry_energy(peak))


def _carry_normals(ab: Ties, ba: Ties, source_normals: Array) -> Floats:
    """Give a decoded point the mean normal of the source points that it is nearest to, or else of its own nearest.

    As in pc_error, the means are not rescaled to unit length and opposite normals cancel.
    """
    count = len(ba.points)
    received = np.bincount(ab.neighbours, minlength=count)
    normals = np.empty((count, 3))
    for carried, component in zip(normals.T, source_normals.T, strict=True):
        sums = np.bincount(ab.neighbours, component[ab.rows], count)
        carried[:] = np.where(received, sums / np.maximum(received, 1), ba.mean(component[ba.neighbours]))
    return normals
