"""Estimating the motion unit: lattices from coarse to fine, each vector chosen by squared error + lambda x bits."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from tmnf.arrays import Floats, Keys
from tmnf.bitstream.elements import write
from tmnf.bitstream.syntax import MotionLattice
from tmnf.geometry import morton
from tmnf.networks.reference import FRACTION_BITS
from tmnf.profiles.main.encoding.matching import Matcher, Mismatch
from tmnf.profiles.main.encoding.units import Vectors, motion_unit
from tmnf.profiles.main.motion import CELL_LOG2, Lattice
from tmnf.profiles.shared.gaussians import code_lengths

_COARSEST_LOG2 = 11
_SOLVED_LOG2 = 7
_FINER_LOG2 = (6, 5)
"""Lattices down to `_SOLVED_LOG2` are solved by least squares. The finer ones start at zero and are only swept."""
_MATCHINGS = 3
_REFINEMENTS = 2
_SWEEPS = 2
_USUAL_RELATIVE_LENGTH = 1 / 100
"""This is a vector's usual length divided by its lattice's spacing, and sets the Gaussian prior's deviation."""
_MIN_STEP_LOG2 = 3
_LIMIT = 63
_ADJACENT_STEPS = np.indices((3, 3, 3)).reshape(3, -1).T - 1


class _LatticeFit:
    """A lattice fit holds the vectors of one lattice while they are estimated. `values` is in quantisation steps."""

    def __init__(self, cells: Keys, spacing_log2: int, mismatch: Mismatch, lagrangian: float) -> None:
        lattice = Lattice.of(cells, spacing_log2)
        self._lagrangian = lagrangian
        self.spacing_log2 = spacing_log2
        self.values = np.zeros((len(lattice.corners), 3), np.int64)
        self._interpolation: Any = sparse.csr_array(
            (
                np.ldexp(lattice.weights.ravel(), -lattice.weight_bits),
                lattice.rows.ravel(),
                8 * np.arange(len(cells) + 1),
            )
        )
        # No cell has two corners of one parity, so those can be chosen together.
        parities = (np.flatnonzero(lattice.corners & 7 == parity) for parity in range(8))
        self._classes = [(rows, self._interpolation[:, rows]) for rows in parities if len(rows)]
        # The step is the one at which a uniform quantiser's distortion-rate slope is lambda.
        quadratic = (self._interpolation.power(2).T @ np.trace(mismatch.quadratic, axis1=1, axis2=2)).mean()
        best = math.log2(6 * lagrangian / math.log(2) / quadratic) / 2 + FRACTION_BITS
        self.step_log2 = min(max(round(best), _MIN_STEP_LOG2), 7)
        self._step = 2.0 ** (self.step_log2 - FRACTION_BITS)

    @property
    def displacements(self) -> Floats:
        """These are the cells' displacements in voxels, from this lattice alone."""
        displacements: Floats = self._interpolation @ (self.values * self._step)
        return displacements

    @property
    def described(self) -> MotionLattice:
        """This is the lattice's syntax structure, with the entropy model that suits its present vectors."""
        moving = self.values[self.values.any(axis=1)]
        counts = np.bincount(moving.ravel() + _LIMIT, minlength=2 * _LIMIT + 1)
        return MotionLattice(
            spacing_log2=self.spacing_log2,
            vector_step_log2=self.step_log2,
            moving_share=min(max(round(256 * len(moving) / len(self.values)), 1), 255),
            vector_scale=int((code_lengths(_LIMIT, 0) @ counts).argmin()),
        )

    def solve(self, mismatch: Mismatch, others: Floats) -> None:
        """Set all vectors to the rounded least-squares solution under a Gaussian prior.

        `others` is the displacement from the other lattices. A sweep alone could not move a whole limb.
        """
        interpolation = sparse.kron(self._interpolation, sparse.eye_array(3), "csr")
        count = len(others)
        quadratic = sparse.bsr_array((mismatch.quadratic, np.arange(count), np.arange(count + 1))).tocsr()
        ridge = self._lagrangian / (2 * math.log(2) * (_USUAL_RELATIVE_LENGTH * 2**self.spacing_log2) ** 2)
        system = interpolation.T @ (quadratic @ interpolation) + ridge * sparse.eye_array(self.values.size)
        best = spsolve(system.tocsc(), interpolation.T @ mismatch.residual(others).ravel()).reshape(-1, 3)
        self.values = np.rint(best / self._step).clip(-_LIMIT, _LIMIT).astype(np.int64)

    def sweep(self, mismatch: Mismatch, total: Floats) -> None:
        """Give each corner the vector of least error + lambda x bits: zero, its present one, or one a step away."""
        described = self.described
        residual = mismatch.residual(total)
        lengths = code_lengths(_LIMIT, 0)[max(described.vector_scale, 22)]
        flag_bits = math.log2(256 / max(described.moving_share, 8) - 1)
        for rows, interpolation in self._classes:
            quadratic = (interpolation.power(2).T @ mismatch.quadratic.reshape(-1, 9)).reshape(-1, 3, 3)
            present = self.values[rows, None]
            trials = np.concatenate([0 * present, present + _ADJACENT_STEPS], axis=1).clip(-_LIMIT, _LIMIT)
            changes = (trials - present) * self._step
            errors = np.einsum("nta,nta->nt", changes, changes @ quadratic - 2 * (interpolation.T @ residual)[:, None])
            bits = trials.any(axis=2) * (flag_bits + lengths[trials + _LIMIT].sum(axis=2))
            best = np.arange(len(rows)), (errors + self._lagrangian * bits).argmin(axis=1)
            self.values[rows] = trials[best]
            residual -= np.einsum("nab,nb->na", mismatch.quadratic, interpolation @ changes[best])


def estimate_motion(previous: Keys, current: Keys, depth: int, lagrangian: float, threads: int) -> tuple[Vectors, ...]:
    """Return the lattices of vectors that move `previous` towards `current`, without those that are all zero."""
    cells = morton.ancestors(previous, CELL_LOG2)
    match = Matcher(previous, current, threads)
    spacings = range(min(max(depth, _SOLVED_LOG2), _COARSEST_LOG2), _SOLVED_LOG2 - 1, -1)
    total = np.zeros((len(cells), 3))
    mismatch = match(total)
    for spacing_log2 in spacings:
        vectors = _LatticeFit(cells, spacing_log2, mismatch, lagrangian)
        for _ in range(_MATCHINGS):
            vectors.solve(mismatch, total)
            mismatch = match(total + vectors.displacements)
        total += vectors.displacements

    def cost(lattices: list[_LatticeFit]) -> float:
        return mismatch.error(_sum(lattices)) + lagrangian * 8 * len(write(motion_unit(_chosen(lattices))))

    # The coarse lattices have found the matches. Sending one of them pays only where the motion is large.
    choices = [{spacing_log2, _SOLVED_LOG2} for spacing_log2 in spacings]
    lattices = min((_solved(cells, sorted(each, reverse=True), mismatch, lagrangian) for each in choices), key=cost)
    lattices += [_LatticeFit(cells, spacing_log2, mismatch, lagrangian) for spacing_log2 in _FINER_LOG2]
    for _ in range(_REFINEMENTS):
        _sweep(lattices, mismatch := match(_sum(lattices)))
    return _chosen(lattices)


def _sum(lattices: list[_LatticeFit]) -> Floats:
    """Return the cells' displacements from all the lattices together."""
    total: Floats = np.sum([vectors.displacements for vectors in lattices], axis=0)
    return total


def _solved(cells: Keys, spacings: list[int], mismatch: Mismatch, lagrangian: float) -> list[_LatticeFit]:
    """Return lattices of these spacings, each solved for what the earlier ones left, and then swept."""
    lattices = [_LatticeFit(cells, spacing_log2, mismatch, lagrangian) for spacing_log2 in spacings]
    for vectors in lattices:
        vectors.solve(mismatch, _sum(lattices))
    _sweep(lattices, mismatch)
    return lattices


def _sweep(lattices: list[_LatticeFit], mismatch: Mismatch) -> None:
    for vectors in lattices * _SWEEPS:
        vectors.sweep(mismatch, _sum(lattices))


def _chosen(lattices: list[_LatticeFit]) -> tuple[Vectors, ...]:
    return tuple(Vectors(vectors.described, vectors.values) for vectors in lattices if vectors.values.any())
