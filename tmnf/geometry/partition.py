"""Cutting a cloud's voxels into pieces that each fit one slice."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tmnf.arrays import Bools, Ints
from tmnf.geometry import morton

_CUT_ALIGNMENT = 64
"""Cuts lie on the faces of large octree nodes where they can, so that they divide no leaf."""
_COUNTED_WHOLE = 1 << 22
_FEW_VOXELS = 4096
_MOSTLY_DISTINCT = 0.95
_UNBOUNDED = 1 << 60


class Piece(NamedTuple):
    """A piece is the points in one box, and those in a margin around it, which are its halo."""

    rows: Ints
    voxels: Ints
    """These are counted from `corner`."""
    corner: Ints
    box: Ints
    """The rows hold the lowest and the highest voxel of the box, counted from `corner`."""

    @property
    def in_box(self) -> Bools:
        inside: Bools = ((self.voxels >= self.box[0]) & (self.voxels <= self.box[1])).all(axis=1)
        return inside

    @property
    def excess_bits(self) -> int:
        """This many low bits of each coordinate do not fit an octree."""
        return max(int(self.voxels.max()).bit_length() - morton.MAX_DEPTH, 0)


def partition(voxels: Ints, most: int, margin: int, period: int) -> Iterator[Piece]:
    """Yield pieces of about equal size, each with at most about `most` distinct voxels in its box.

    A piece that spans more than 21 bits is halved, unless an octree of its top 21 bits tells its points apart.
    Corners are multiples of `period`, so that the pieces' stretched grids line up.
    """
    if len(voxels) > most and np.ptp(voxels, axis=0).max() < 1 << morton.MAX_DEPTH:
        most = int(most * _points_to_a_voxel(voxels))
    pending: list[tuple[Ints, Ints]] = [
        (np.arange(len(voxels), dtype=np.int32), np.array([[-_UNBOUNDED] * 3, [_UNBOUNDED] * 3]))
    ]
    while pending:
        rows, box = pending.pop()
        is_whole = len(rows) == len(voxels)
        ends = np.array([_ends(axis if is_whole else axis[rows]) for axis in voxels.T]).T
        own = np.stack([np.maximum(ends[0], box[0]), np.minimum(ends[1], box[1])])
        axis = int((own[1] - own[0]).argmax())
        values = voxels[rows, axis] if len(rows) > most else None
        if values is not None and own[1, axis] - own[0, axis] > 2 * margin:
            count = -(-len(rows) // most)
            rank = len(rows) * (count // 2) // count
            plane = int(np.partition(values, rank)[rank])
        else:
            corner = _corner(ends, period)
            local = voxels if is_whole else np.stack([axis[rows] for axis in voxels.T]).T
            piece = Piece(rows, local - corner if corner.any() else local, corner, box - corner)
            if not is_whole and not piece.in_box.any():
                continue
            if not piece.excess_bits or _needs_no_more_bits(piece):
                yield piece
                continue
            values = voxels[rows, axis]
            plane = int(own[:, axis].sum()) // 2
        pending += _halves(rows, values, box, axis, _aligned(plane, *own[:, axis]), margin)[::-1]


def _points_to_a_voxel(voxels: Ints) -> float:
    """A large cloud's voxels are counted on one of 16 families of planes: the one with the median number of points."""
    points = len(voxels)
    families = 1
    if points > _COUNTED_WHOLE:
        x, y, z = voxels.T
        residues = (x + y + z) & 15
        counts = np.bincount(residues)
        families = int(np.count_nonzero(counts))
        chosen = np.flatnonzero(residues == np.argsort(-counts, kind="stable")[families // 2])
        voxels = np.stack([x[chosen], y[chosen], z[chosen]]).T
    return max(points / families / len(morton.nodes_of(voxels - voxels.min(axis=0))), 1)


def _ends(values: Ints) -> tuple[int, int]:
    return int(values.min()), int(values.max())


def _corner(ends: Ints, period: int) -> Ints:
    """A piece near the grid's first voxel is counted from there, which needs no offset."""
    near = ends.min() >= 0 and ends.max() <= min(4 * (ends[1] - ends[0]).max(), (1 << morton.MAX_DEPTH) - 1)
    corner: Ints = ends[0] // period * period * (not near)
    return corner


def _needs_no_more_bits(piece: Piece) -> bool:
    nodes = morton.nodes_of(piece.voxels >> piece.excess_bits)
    return len(piece.rows) <= _FEW_VOXELS or len(nodes) >= _MOSTLY_DISTINCT * len(piece.rows)


def _aligned(plane: int, low: int, high: int) -> int:
    """Return the plane near this one that leaves some of the range from `low` to `high` on each side."""
    aligned = (plane + _CUT_ALIGNMENT // 2) // _CUT_ALIGNMENT * _CUT_ALIGNMENT
    return aligned if low < aligned <= high else min(max(plane, low + 1), high)


def _halves(rows: Ints, values: Ints, box: Ints, axis: int, plane: int, margin: int) -> list[tuple[Ints, Ints]]:
    below, above = box.copy(), box.copy()
    below[1, axis] = plane - 1
    above[0, axis] = plane
    halves = [(rows[values < plane + margin], below), (rows[values >= plane - margin], above)]
    return [half for half in halves if len(half[0])]
