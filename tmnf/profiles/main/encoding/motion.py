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

_COARSEST_LOG2, _SOLVED_LOG2, _FINER_LOG2 = 11, 7, (6, 5)
"""Lattices down to the second size are solved whole. For the finer ones, no motion is then a good start."""
_MATCHINGS, _POLISHINGS, _SWEEPS = 3, 2, 2
_USUAL_STRAIN = 1 / 100
"""A vector's usual length, over its lattice's spacing."""
_MIN_STEP_LOG2, _LIMIT = 3, 63
_NUDGES = np.indices((3, 3, 3)).reshape(3, -1).T - 1


class _LatticeFit:
    """Of one lattice, in steps."""

    def __init__(self, cells: Keys, spacing_log2: int, mismatch: Mismatch, lagrangian: float) -> None:
        lattice, self._lagrangian = Lattice.of(cells, spacing_log2), lagrangian
        self.spacing_log2, self.values = spacing_log2, np.zeros((len(lattice.corners), 3), np.int64)
        self._spread: Any = sparse.csr_array(
            (
                np.ldexp(lattice.weights.ravel(), -lattice.weight_bits),
                lattice.rows.ravel(),
                8 * np.arange(len(cells) + 1),
            )
        )
        # No cell has two corners of one parity, so those can be chosen together.
        parities = (np.flatnonzero(lattice.corners & 7 == parity) for parity in range(8))
        self._classes = [(rows, self._spread[:, rows]) for rows in parities if len(rows)]
        # The step at which a uniform quantiser has the slope lambda.
        stiffness = (self._spread.power(2).T @ np.trace(mismatch.stiffness, axis1=1, axis2=2)).mean()
        best = math.log2(6 * lagrangian / math.log(2) / stiffness) / 2 + FRACTION_BITS
        self.step_log2 = min(max(round(best), _MIN_STEP_LOG2), 7)
        self._step = 2.0 ** (self.step_log2 - FRACTION_BITS)

    @property
    def displacements(self) -> Floats:
        displacements: Floats = self._spread @ (self.values * self._step)
        return displacements

    @property
    def described(self) -> MotionLattice:
        moving = self.values[self.values.any(axis=1)]
        counts = np.bincount(moving.ravel() + _LIMIT, minlength=2 * _LIMIT + 1)
        return MotionLattice(
            spacing_log2=self.spacing_log2,
            vector_step_log2=self.step_log2,
            moving_share=min(max(round(256 * len(moving) / len(self.values)), 1), 255),
            vector_scale=int((code_lengths(_LIMIT, 0) @ counts).argmin()),
        )

    def solve(self, mismatch: Mismatch, others: Floats) -> None:
        """The best vectors under a Gaussian prior, rounded. One at a time, they could not slide a whole limb."""
        spread, count = sparse.kron(self._spread, sparse.eye_array(3), "csr"), len(others)
        stiffness = sparse.bsr_array((mismatch.stiffness, np.arange(count), np.arange(count + 1))).tocsr()
        ridge = self._lagrangian / (2 * math.log(2) * (_USUAL_STRAIN * 2**self.spacing_log2) ** 2)
        system = spread.T @ (stiffness @ spread) + ridge * sparse.eye_array(self.values.size)
        best = spsolve(system.tocsc(), spread.T @ mismatch.force(others).ravel()).reshape(-1, 3)
        self.values = np.rint(best / self._step).clip(-_LIMIT, _LIMIT).astype(np.int64)

    def sweep(self, mismatch: Mismatch, total: Floats) -> None:
        """Give each corner the best of no vector, its present one and those a step from it."""
        described, force = self.described, mismatch.force(total)
        lengths = code_lengths(_LIMIT, 0)[max(described.vector_scale, 22)]
        flag_bits = math.log2(256 / max(described.moving_share, 8) - 1)
        for rows, spread in self._classes:
            stiffness = (spread.power(2).T @ mismatch.stiffness.reshape(-1, 9)).reshape(-1, 3, 3)
            present = self.values[rows, None]
            trials = np.concatenate([0 * present, present + _NUDGES], axis=1).clip(-_LIMIT, _LIMIT)
            changes = (trials - present) * self._step
            errors = np.einsum("nta,nta->nt", changes, changes @ stiffness - 2 * (spread.T @ force)[:, None])
            bits = trials.any(axis=2) * (flag_bits + lengths[trials + _LIMIT].sum(axis=2))
            best = np.arange(len(rows)), (errors + self._lagrangian * bits).argmin(axis=1)
            self.values[rows] = trials[best]
            force -= np.einsum("nab,nb->na", mismatch.stiffness, spread @ changes[best])


def estimate_motion(previous: Keys, current: Keys, depth: int, lagrangian: float, threads: int) -> tuple[Vectors, ...]:
    cells, match = morton.ancestors(previous, CELL_LOG2), Matcher(previous, current, threads)
    spacings, total = (
        range(min(max(depth, _SOLVED_LOG2), _COARSEST_LOG2), _SOLVED_LOG2 - 1, -1),
        np.zeros((len(cells), 3)),
    )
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
    for _ in range(_POLISHINGS):
        _sweep(lattices, mismatch := match(_sum(lattices)))
    return _chosen(lattices)


def _sum(lattices: list[_LatticeFit]) -> Floats:
    total: Floats = np.sum([vectors.displacements for vectors in lattices], axis=0)
    return total


def _solved(cells: Keys, spacings: list[int], mismatch: Mismatch, lagrangian: float) -> list[_LatticeFit]:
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
