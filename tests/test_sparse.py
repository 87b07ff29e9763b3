"""The sparse mode of the octree."""

import itertools
import math

import numpy as np
import pytest

from independent_decoder.entropy import RangeDecoder
from independent_decoder.sparse import SparseMode
from tmnf.bitstream.entropy import RangeEncoder, ideal_bits
from tmnf.bitstream.tables import TOTAL, sigmoid_table
from tmnf.geometry import morton
from tmnf.parallel import Workers
from tmnf.profiles.main.sparse import code_sparse_lod, new_mixer

CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
WINDOW = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
TOUCHING = [(d, k) for d in WINDOW for k in range(8) if d.any() and set(2 * d + CORNERS[k]) <= {-1, 0, 1, 2}]


def split(points):
    lod = morton.nodes_of(points)
    parents = morton.ancestors(lod)
    return parents, morton.occupancy(parents, lod)


def code(parents, occupied, before):
    """Return the (row, child, frequency) of each decision in coding order, and the new state."""
    decisions = []

    def record(rows, child, ones):
        decisions.extend((row, child, one) for row, one in zip(rows.tolist(), ones.tolist(), strict=True))
        return occupied[rows, child]

    result, after = code_sparse_lod(parents, before, record, Workers())
    assert np.array_equal(result, occupied)
    return decisions, after


def clause_inputs(points, decided, m):
    """Follow step 1 of clause 12.1. `decided` gives each parent's children, or zeros."""
    children = dict(zip(map(tuple, points), decided, strict=True))
    mass, known, tilt, total = [0] * 15, [0] * 15, [0] * 15, 1
    for shift in (0, 349525):
        order = np.argsort(morton.to_keys(points + shift)).tolist()
        for step in [*range(-6, 0), *range(1, 7)]:
            q = order[min(max(order.index(m) + step, 0), len(points) - 1)]
            offset = points[q] - points[m]
            pull = 0 if q == m else 2**20 // (offset @ offset)
            total += pull
            for axis in range(3):
                slab, sides = 5 * axis + 2 + min(max(offset[axis], -2), 2), 2 * CORNERS[decided[q], axis] - 1
                mass[slab] += pull
                if len(sides):
                    known[slab] += pull
                    tilt[slab] += pull * (128 * sides.sum() // len(sides))
    return [
        *(96 * (tuple(points[m] + d) in children) for d in WINDOW),
        *(64 * children.get(tuple(points[m] + d), [0] * 8)[k] for d, k in TOUCHING),
        *(256 * value // total for value in mass),
        *(tilt[s] // (known[s] + (total >> 4) + 1) for s in range(15)),
        *(128 * total // (total + 2**e) for e in (22, 19, 16, 12)),
    ]


def clause_decisions(lods):
    """Follow clause 12.1, without floating point."""
    w, peak, mean, age = np.zeros((170, 64), np.int64), 0, 0, 0
    for n in range(118 * 64):
        h = n + 1
        for _ in range(3):
            h = h * 0x9E3779B1 % 2**32
            h ^= h >> 15
        w.flat[n] = (h >> 14) - 2**17
    for parents, occupied in lods:
        points, decided = morton.to_points(parents).astype(np.int64), np.zeros_like(occupied)
        lanes = min(max(math.isqrt(len(points)), 32), 512)
        batches, bias = (len(points) + lanes - 1) // lanes, np.zeros((lanes, 64), np.int64)
        for batch in range(batches):
            rows = np.arange(batch, len(points), batches)
            inputs = np.array([clause_inputs(points, decided, m) for m in rows])
            mean += (inputs.sum(axis=0) // len(rows) - mean + 2) >> 2
            x = np.column_stack([inputs - mean, [128] * len(rows)])
            hidden = ((bias[rows // batches] + x @ w[:118]) >> 18).clip(0, 4095)
            hidden[:, 0] = 1024
            y, errors = hidden @ w[118:].T, np.zeros((len(rows), 52), np.int64)
            for k, (lane, m) in itertools.product(range(8), enumerate(rows)):
                earlier = np.flatnonzero(occupied[m, :k])
                if k < 7 or len(earlier):
                    terms = k * (k + 5) // 2 + np.append(min(len(earlier), 2), 3 + earlier)
                    ones = sigmoid_table()[384 + np.clip(y[lane, terms].sum() >> 23, -384, 384)]
                    errors[lane, terms] = (TOTAL * occupied[m, k] - ones) >> 8
                    yield m, k, ones
            decided[rows], age = occupied[rows], age + 1
            delta = np.where(hidden, errors @ w[118:] >> 20, 0)
            bias[rows // batches] = (bias[rows // batches] + 128 * delta).clip(-(2**30), 2**30)
            gradient = np.vstack([x.T @ delta, errors.T @ hidden])
            peak = np.maximum(abs(gradient), peak - (peak >> 6))
            w = (w + (1024 + 2**21 // (50 + age)) * gradient // (peak + 2**22)).clip(-(2**23), 2**23)


def test_the_frequencies_are_those_of_version_1():
    rng = np.random.default_rng(0)
    clouds = [np.zeros((1, 3), np.int64), rng.integers(0, (24, 24, 4), (400, 3)), rng.integers(0, 90, (70, 3))]
    clouds.append(np.vstack([rng.integers(0, 2**21, (20, 3)), 2**21 - 1 - rng.integers(0, 8, (50, 3)), [[0, 0, 0]]]))
    lods, mixer, decisions = [split(cloud) for cloud in clouds], new_mixer(1), []
    for lod in lods:
        more, mixer = code(*lod, mixer)
        decisions += more
    assert decisions == list(clause_decisions(lods))


def test_the_independent_decoder_follows_nodes_that_are_adjacent_far_apart_and_at_the_edges():
    rng = np.random.default_rng(3)
    clouds = [rng.integers(0, 9, (200, 3)), 2**21 - 1 - rng.integers(0, 9, (50, 3)), rng.integers(0, 2**21, (30, 3))]
    parents, occupied = split(np.vstack([*clouds, rng.integers(0, 2, (9, 3)) * (2**21 - 1)]))
    rows, children, ones = np.array(code(parents, occupied, new_mixer())[0]).T
    coder = RangeEncoder()
    coder.bits(occupied[rows, children], ones)
    decoded = SparseMode().decode_lod(RangeDecoder("test", coder.finish()), morton.to_points(parents).astype(np.int64))
    assert np.array_equal(decoded, occupied)


def test_the_blocks_of_a_large_lod_do_not_see_each_other(monkeypatch):
    parents, occupied = split(np.random.default_rng(4).integers(0, 16, (300, 3)))
    second = [(row + 150, *rest) for row, *rest in code(parents[150:], occupied[150:], new_mixer())[0]]
    monkeypatch.setattr("tmnf.profiles.main.sparse._BLOCK_PARENTS", 150)
    assert code(parents, occupied, new_mixer())[0][-len(second) :] == second


def test_an_lod_leaves_the_state_before_it_alone():
    lod = split(np.random.default_rng(1).integers(0, 30, (1500, 3)))
    _, before = code(*lod, new_mixer())
    assert code(*lod, before)[0] == code(*lod, before)[0] != code(*lod, new_mixer())[0]


@pytest.mark.parametrize("axis", range(3))
def test_thinly_sampled_planes_cost_little_across_them_along_any_axis(axis):
    rng = np.random.default_rng(2)
    heights = 64 * np.arange(16) + rng.integers(0, 2, 16)
    parents, occupied = split(np.roll(np.c_[heights.repeat(300), rng.integers(0, 200, (4800, 2))], axis, axis=1))
    rows, children, ones = np.array(code(parents, occupied, new_mixer())[0]).T
    # Two bits a point within a plane are noise. The third is known only from nodes that are seldom adjacent.
    assert ideal_bits(occupied[rows, children], ones) < 2.6 * occupied.sum()
