"""Octree nodes as Morton keys. A level is a sorted array of keys, which is also breadth-first order."""

import numpy as np

from tmnf.arrays import Bools, Ints, Keys

MAX_DEPTH = 21
"""Three coordinates of this many bits fill a 63-bit key."""
AXIS_MASKS = tuple(sum(1 << 3 * bit + shift for bit in range(MAX_DEPTH)) for shift in (2, 1, 0))

_SPREAD = sum((np.arange(1 << 11) >> bit & 1) << 3 * bit for bit in range(11)) + np.int64(0)
_NIBBLES = np.stack(
    [sum((np.arange(1 << 12) >> 3 * bit + shift & 1) << bit for bit in range(4)) for shift in (2, 1, 0)], axis=1
).astype(np.int32)


def to_keys(points: Ints) -> Keys:
    """The key of each row of x, y, z in [0, 2^21)."""
    spread = _SPREAD.take(points & 2047)
    if points.max(initial=0) > 2047:
        spread |= _SPREAD.take(points >> 11) << 33
    keys: Keys = spread[:, 0] << 2 | spread[:, 1] << 1 | spread[:, 2]
    return keys


def to_points(keys: Keys) -> Ints:
    """The inverse of `to_keys`, as int32."""
    points = _NIBBLES.take(keys & 4095, axis=0)
    for group in range(1, -(-int(keys.max(initial=0)).bit_length() // 12)):
        points |= (_NIBBLES << 4 * group).take(keys >> 12 * group & 4095, axis=0)
    return points


def run_starts(ordered: Ints) -> Bools:
    """True where a value differs from the one before it."""
    starts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def nodes_of(points: Ints) -> Keys:
    """The sorted keys of the points, without duplicates."""
    return distinct(to_keys(points))


def distinct(keys: Keys) -> Keys:
    """The level that has these keys, given in any order and shape."""
    return ancestors(np.sort(keys, axis=None), 0)


def ancestors(level: Keys, steps: int = 1) -> Keys:
    """The level that lies `steps` above."""
    keys = level >> 3 * steps
    return keys[run_starts(keys)]


def children(level: Keys) -> Keys:
    """All eight children of each node."""
    return (level[:, None] << 3 | np.arange(8)).ravel()


def descendants(level: Keys, occupied: Bools) -> Keys:
    """The level below, from one row of 8^steps flags for each node."""
    bits = occupied.shape[1].bit_length() - 1
    flat = np.flatnonzero(occupied)
    keys: Keys = level.take(flat >> bits) << bits | flat & occupied.shape[1] - 1
    return keys


def occupancy(level: Keys, below: Keys, steps: int = 1) -> Bools:
    """The inverse of `descendants`. Keys of `below` that lie in no node of `level` are left out."""
    rows = find(level, below >> 3 * steps)
    flags = np.zeros((len(level) + 1, 8**steps), bool)
    flags[rows, below & 8**steps - 1] = True
    return flags[:-1]


def find(level: Keys, keys: Keys) -> Ints:
    """The row of each key in the level, or the level's length where it has no such node."""
    rows = np.searchsorted(level, keys)
    rows[level.take(rows, mode="clip") != keys] = len(level)
    return rows


def moved(keys: Keys, axis: int, step: int) -> Keys:
    """The keys one node further (`step` 1) or back (-1) along an axis, wrapping around at 2^21."""
    mask = AXIS_MASKS[axis]
    lane = (keys | ~mask) + 1 if step > 0 else (keys & mask) - 1
    return lane & mask | keys & ~mask
