"""Octree nodes as Morton keys.

The nodes of one size form a level of detail (LoD). It is held as a sorted array of keys, which is breadth-first order.
"""

import numpy as np

from tmnf.arrays import Array, Bools, Ints, Keys

MAX_DEPTH = 21
"""Three coordinates of this many bits fill a 63-bit key."""
AXIS_MASKS = tuple(sum(1 << 3 * bit + shift for bit in range(MAX_DEPTH)) for shift in (2, 1, 0))

_KEYS_AT_ONCE = 1 << 20
_SPREAD = sum((np.arange(1 << 11) >> bit & 1) << 3 * bit for bit in range(11)) + np.int64(0)
"""This table moves bit b of an 11-bit number to bit 3b."""
_NIBBLES = np.stack(
    [sum((np.arange(1 << 12) >> 3 * bit + shift & 1) << bit for bit in range(4)) for shift in (2, 1, 0)], axis=1
).astype(np.int32)
"""This table turns 12 bits of a key into four bits each of x, y and z."""


def to_keys(points: Ints) -> Keys:
    """Return the key of each row of x, y, z in [0, 2^21)."""
    if len(points) > _KEYS_AT_ONCE:
        return np.concatenate([to_keys(part) for part in np.array_split(points, len(points) // _KEYS_AT_ONCE + 1)])
    spread = _SPREAD.take(points & 2047)
    if points.max(initial=0) > 2047:
        spread |= _SPREAD.take(points >> 11) << 33
    keys: Keys = spread[:, 0] << 2 | spread[:, 1] << 1 | spread[:, 2]
    return keys


def to_points(keys: Keys) -> Ints:
    """Return the x, y and z of each key, as int32."""
    points = _NIBBLES.take(keys & 4095, axis=0)
    for group in range(1, -(-int(keys.max(initial=0)).bit_length() // 12)):
        points |= (_NIBBLES << 4 * group).take(keys >> 12 * group & 4095, axis=0)
    return points


def run_starts(ordered: Array) -> Bools:
    """Mark each value that differs from the one before it."""
    starts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def nodes_of(points: Ints) -> Keys:
    """Return the sorted keys of the points, without duplicates."""
    return distinct(to_keys(points))


def distinct(keys: Keys) -> Keys:
    """Return the LoD that has these keys, given in any order and shape."""
    return ancestors(np.sort(keys, axis=None), 0)


def ancestors(nodes: Keys, steps: int = 1) -> Keys:
    """Return the LoD that lies `steps` above."""
    keys = nodes >> 3 * steps
    return keys[run_starts(keys)]


def children(nodes: Keys) -> Keys:
    """Return all eight children of each node."""
    return (nodes[:, None] << 3 | np.arange(8)).ravel()


def descendants(nodes: Keys, occupied: Bools) -> Keys:
    """Return the LoD below, from one row of 8^steps flags for each node."""
    bits = occupied.shape[1].bit_length() - 1
    flat = np.flatnonzero(occupied)
    keys: Keys = nodes.take(flat >> bits) << bits | flat & occupied.shape[1] - 1
    return keys


def occupancy(nodes: Keys, below: Keys, steps: int = 1) -> Bools:
    """Return the flags that `descendants` takes. Keys of `below` that lie in none of the nodes are left out."""
    rows = find(nodes, below >> 3 * steps)
    flags = np.zeros((len(nodes) + 1, 8**steps), bool)
    flags[rows, below & 8**steps - 1] = True
    return flags[:-1]


def find(nodes: Keys, keys: Keys) -> Ints:
    """Return the row of each key among the nodes, or their number where it is not one of them."""
    rows = np.searchsorted(nodes, keys)
    if len(nodes):
        rows[nodes.take(rows, mode="clip") != keys] = len(nodes)
    return rows


def moved(keys: Keys, axis: int, step: int) -> Keys:
    """Return the keys one node further (`step` 1) or back (-1) along an axis, wrapping around at 2^21."""
    mask = AXIS_MASKS[axis]
    coordinate = (keys | ~mask) + 1 if step > 0 else (keys & mask) - 1
    return coordinate & mask | keys & ~mask


def runs(nodes: Keys, count: int, size: int) -> list[Keys]:
    """Return `count` evenly spaced runs of at most `size` nodes. A run in Morton order is a compact patch."""
    return [part[max(len(part) - size, 0) // 2 :][:size] for part in np.array_split(nodes, min(count, len(nodes)))]
