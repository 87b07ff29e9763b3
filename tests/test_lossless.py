"""Lossless coding gives back every coordinate of every point, whatever its type."""

import numpy as np
import pytest
from cloud_kinds import KINDS, SEEDS, ball, cloud_of, in_order
from codec_bench import coded, first_slice, same_points, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tmnf
from tmnf.bitstream.entropy import RangeDecoder, RangeEncoder
from tmnf.bitstream.parsing import parse_stream

SHAPES = st.tuples(st.integers(1, 90), st.just(3))


def lossless(points, **options):
    data = tmnf.encode(points, "lossless", preset="fast", threads=1, **options)
    assert np.array_equal(in_order(tmnf.decode(data, threads=1)), in_order(points))
    return data


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    points=st.sampled_from([3, 40, 2**21 - 1, 2**33, 2**53 - 2**29]).flatmap(
        lambda top: arrays(np.int64, SHAPES, elements=st.integers(-top, top))
    )
)
def test_any_integers(points):
    assert tmnf.decode(lossless(points)).dtype == np.int64


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    points=st.sampled_from([(32, 1.0), (32, 2.0**127), (64, 2.0**-1000), (64, 10.0), (64, 1e100)]).flatmap(
        lambda kind: arrays(np.float64, SHAPES, elements=st.floats(-kind[1], kind[1], width=kind[0]))
    )
)
def test_any_floats(points):
    lossless(points)


@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, max_examples=2, deadline=None)
@given(seed=SEEDS)
def test_each_kind_of_cloud_with_duplicates_in_any_order(kind, seed):
    source = cloud_of(kind, seed)
    source = np.vstack([source, source[::7], source[:1]])
    assert lossless(source) == lossless(np.random.default_rng(seed).permutation(source))


def test_wide_random_integers_need_few_slices():
    source = np.random.default_rng(0).integers(-(2**52), 2**52, (5000, 3))
    data = lossless(source)
    assert len(parse_stream(data).frames[0].slices) == 1 and 8 * len(data) < 150 * len(source)


@pytest.mark.parametrize(
    "to_metres",
    [
        lambda voxels: voxels / 1000,
        lambda voxels: voxels * 0.001,
        lambda voxels: (voxels / 100).astype(np.float32),
        lambda voxels: voxels.astype(np.float32) * np.float32(0.0021) - np.float32(0.3),
        lambda voxels: voxels * 0.01 + (637_000.0, 5_400_000.1234, -0.005),
        lambda voxels: voxels * (0.5, 0.25, 1 / 3),
    ],
)
def test_fractions_on_a_grid_cost_little_more_than_its_integers(to_metres):
    assert len(lossless(to_metres(sample(7)))) < len(coded("lossless")) + 250


def test_a_grid_that_was_printed_with_too_few_decimals_is_found():
    assert len(lossless(np.round(sample(7) / 300, 6))) < 2.2 * len(coded("lossless"))


def test_fractions_on_no_grid_cost_less_than_their_bits():
    source = ball(4000, np.random.default_rng(0))
    assert 8 * len(lossless(source.astype(np.float32))) < 70 * len(source)
    flat = source.astype(np.float32) * (1, 1, 0)
    assert 8 * len(lossless(flat)) < 44 * len(flat)


def test_geometry_only_merges_duplicates():
    source = np.vstack([sample(7), sample(7)[:99]])
    assert first_slice(lossless(source)).duplicates
    assert tmnf.encode(source, "lossless", preset="fast", geometry_only=True) == coded("lossless")
    floats = ball(300, np.random.default_rng(0))
    assert same_points(tmnf.decode(tmnf.encode(np.vstack([floats, floats]), "lossless", geometry_only=True)), floats)


def test_a_voxel_size_still_rounds_and_keeps_the_count():
    source = ball(900, np.random.default_rng(0))
    decoded = tmnf.decode(tmnf.encode(source, "lossless", voxel_size=0.1))
    assert len(decoded) == len(source) > len(np.unique(decoded, axis=0))
    assert np.abs(source[:, None] - decoded).max(axis=2).min(axis=1).max() <= 0.05 + 1e-12


def test_a_bit_depth_never_rescales_integers():
    lossless(np.array([[1, 0, 0], [1024, 3, 5]]), bit_depth=10)
    with pytest.raises(tmnf.TmnfError, match="span 1024, which needs 11 bits"):
        tmnf.encode([[0, 0, 0], [1024, 3, 5]], "lossless", bit_depth=10)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.one_of(st.integers(0, 3), st.integers(0, 2**64 - 1)), max_size=200))
def test_integer_lists(values):
    coder = RangeEncoder()
    coder.integers(np.array(values, np.uint64))
    assert RangeDecoder(coder.finish(), "test").integers(len(values)).tolist() == values
