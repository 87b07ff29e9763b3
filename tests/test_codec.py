import dataclasses
import itertools

import numpy as np
import pytest
from codec_bench import altered, coded, first_frame, same_points, sample, thick_cloud
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tmnf
from tmnf.bitstream.container import parse_stream, part_sizes
from tmnf.encoder.config import load_config
from tmnf.metrics.distortion import d1

RATES = ["r01", "r02", "r03", "r04", "r05", "r06"]


def distortion(data, source=None):
    return d1(sample() if source is None else source, tmnf.decode(data), 127)


def sweep():
    """Rings on the ground around a sensor, as a 16-bit LiDAR gives them."""
    angle, radius = np.meshgrid(np.linspace(0, 2 * np.pi, 400, endpoint=False), np.geomspace(1500, 32000, 16))
    height = np.random.default_rng(0).normal(200, 3, angle.shape)
    return np.rint(np.dstack([radius * np.cos(angle) + 32768, radius * np.sin(angle) + 32768, height])).reshape(-1, 3)


def test_each_rate_point_spends_more_and_is_better_than_the_last():
    points = [(len(coded(rate)), distortion(coded(rate)).psnr) for rate in [*RATES, "lossless"]]
    assert all(a[0] < b[0] and a[1] + 1 < b[1] for a, b in itertools.pairwise(points))
    assert points[-1][1] == np.inf


def test_the_shipped_prior_compresses():
    assert 8 * len(coded("lossless", bits=8)) / len(sample(8)) < 0.66
    assert 8 * len(coded("r03", bits=8)) / len(sample(8)) < 0.07
    assert distortion(coded("r03", bits=8), sample(8)).mse < 0.45


@pytest.mark.parametrize("rate", RATES)
def test_the_threshold_balances_the_two_directions(rate):
    result = distortion(tmnf.encode(sample(), rate, preset="fast", max_point_ratio=4))
    assert result.mse_ab == pytest.approx(result.mse_ba, rel=0.03)


def test_the_decoded_cloud_has_at_most_a_quarter_more_points():
    source = sample()[::3]
    free, held = (
        len(tmnf.decode(tmnf.encode(source, "r02", preset="fast", **ratio))) for ratio in ({"max_point_ratio": 4}, {})
    )
    assert free > 1.3 * len(source) and 1.24 * len(source) < held <= 1.25 * len(source)


@pytest.mark.parametrize(("rate", "switches"), [("r03", {}), ("r04", {"octree_search": False})])
def test_search_and_refinement_each_lower_the_cost(rate, switches):
    def cost(data):
        return 2 * distortion(data).mse * len(sample()) + load_config([rate]).lagrangian * 8 * len(data)

    assert cost(tmnf.encode(sample(), rate, **switches)) < 0.98 * cost(coded(rate))


def test_the_search_keeps_isolated_points():
    source = np.concatenate([sample(), [[500, 500, 500], [3, 400, 7]]])
    assert distortion(tmnf.encode(source, "r03"), source).hausdorff < 50


def test_a_weight_update_is_sent_only_where_it_pays():
    data, plain = (tmnf.encode(thick_cloud(), "lossless", weight_update=flag) for flag in (True, False))
    assert part_sizes(parse_stream(data))["y"] > 0 and len(data) < len(plain)
    assert same_points(tmnf.decode(data), thick_cloud())
    assert first_frame(coded("lossless", "medium", bits=4)).y is None
    target = dataclasses.replace(first_frame(data).y.updated_layers[0], updated_layer_index=9)
    with pytest.raises(tmnf.BitstreamError, match="has no layer 9"):
        tmnf.decode(altered(data, "y", updated_layers=(target,)))


def test_bytes_depend_on_neither_point_order_duplicates_type_nor_threads():
    source = sample(8)
    shuffled = np.random.default_rng(0).permutation(np.concatenate([source, source[:50]])).astype(np.float32)
    assert tmnf.encode(shuffled, "r04", threads=1) == tmnf.encode(source, "r04", threads=2)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    points=st.sampled_from([3, 40, 2**21 - 1]).flatmap(
        lambda top: arrays(np.int64, st.tuples(st.integers(1, 60), st.just(3)), elements=st.integers(0, top))
    ),
    shift=st.sampled_from([0, -17, 2**24 + 1, -(2**52)]),
)
def test_lossless_coding_is_exact_for_any_integers(points, shift):
    decoded = tmnf.decode(tmnf.encode(points + shift, "lossless"))
    assert decoded.dtype == np.int64 and same_points(decoded, np.unique(points + shift, axis=0))


@settings(derandomize=True, max_examples=15, deadline=None)
@given(seed=st.integers(0, 999), rate=st.sampled_from([*RATES, "lossless"]), kept=st.sampled_from([0.02, 0.5, 1]))
def test_the_order_of_the_points_never_matters(seed, rate, kept):
    rng = np.random.default_rng(seed)
    source = sample(6)[rng.random(len(sample(6))) < kept]
    assert tmnf.encode(rng.permutation(source), rate, preset="fast") == tmnf.encode(source, rate, preset="fast")


@pytest.mark.parametrize("rate", ["r01", "r04", "lossless"])
def test_one_point_a_plane_and_a_sweep(rate):
    assert tmnf.decode(tmnf.encode([[5, -6, 7]], rate)).tolist() == [[5, -6, 7]]
    plane = np.array([(x, y, 9) for x in range(70) for y in range(70)])
    for source, limit in [(plane, {"r01": 10, "r04": 1.5}), (sweep(), {"r01": 80, "r04": 2.5})]:
        assert distortion(tmnf.encode(source, rate), source).mse <= limit.get(rate, 0)


def test_a_sparse_cloud_is_quantised_which_beats_a_field():
    quantised, filled = (tmnf.encode(sweep(), "r03", preset="fast", quantise_sparse=flag) for flag in (True, False))
    assert parse_stream(quantised).header.leaf_size_log2 == 0 and len(tmnf.decode(quantised)) <= len(sweep())
    assert (
        len(quantised) < 1.03 * len(filled)
        and distortion(quantised, sweep()).mse < 0.9 * distortion(filled, sweep()).mse
    )
    rings = tmnf.encode(sweep() // 40, "r03", preset="fast")  # close enough for leaves to touch along each ring
    assert parse_stream(rings).header.leaf_size_log2 == 0
    assert same_points(tmnf.decode(tmnf.encode(sweep(), "lossless", stretch=64)), sweep())


def test_small_dense_objects_far_apart_are_not_quantised():
    source = np.concatenate([sample(4) + 64 * place for place in np.argwhere(np.ones((3, 3, 3)))])
    source = source[(source % 64 < 8).all(axis=1)]
    source = np.concatenate([source, source + 256, source + 512])
    assert len(source) > 1000 and distortion(tmnf.encode(source, "r01", preset="fast"), source).mse < 20


def test_sparse_and_dense_levels_are_told_apart():
    assert first_frame(tmnf.encode(sweep(), "lossless")).octree.sparse_levels >> 12 == 0b1111
    assert first_frame(coded("lossless")).octree.sparse_levels >> 3 == 0
    # A level too large to try whole, on which counting beats the network.
    checkerboard = np.argwhere(np.indices((56, 56, 56)).sum(axis=0) % 2)
    assert first_frame(tmnf.encode(checkerboard, "lossless", preset="fast")).octree.sparse_levels >> 5 == 1


def test_a_grid_in_metres_comes_back_in_metres():
    source = sample(6) * 0.002 + (4_500_000.1234, -0.5, 12.0007)
    decoded = tmnf.decode(tmnf.encode(source, "lossless", voxel_size=0.002))
    assert len(decoded) == len(source) and d1(source, decoded, 1).hausdorff < 1e-8**2
    assert parse_stream(tmnf.encode(source, preset="fast")).header.voxel_size == pytest.approx(0.002, rel=1e-7)
    with pytest.raises(tmnf.TmnfError, match="lossless coding would have to round"):
        tmnf.encode(source, "lossless")


def test_a_scan_is_voxelised_at_its_point_spacing_whatever_its_order():
    directions = np.random.default_rng(0).normal(size=(30_000, 3))
    source = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    data = tmnf.encode(source, "r05", preset="fast")
    spacing = (4 * np.pi / len(source)) ** 0.5
    assert parse_stream(data).header.voxel_size == pytest.approx(spacing, rel=0.2)
    assert distortion(data, source).mse < spacing**2
    assert tmnf.encode(source[::-1], "r05", preset="fast") == data


def test_halving_a_grid_gives_cells_of_one_size():
    line = [(x, 0, 0) for x in (0, 1, 5, 9)]
    assert tmnf.decode(tmnf.encode(line, "lossless", voxel_size=2))[:, 0].tolist() == [0, 2, 6, 10]


def test_a_stretch_trades_quality_for_bits_and_keeps_the_grid():
    plain, coarse = (tmnf.encode(sample(8), preset="fast", stretch=stretch) for stretch in (0, 32))
    assert len(coarse) < 0.65 * len(plain) and distortion(coarse, sample(8)).mse < 1.4
    assert np.unique(tmnf.decode(coarse) % 3).tolist() == [0, 2]


def test_bit_depth_coarsens_only_a_cloud_that_does_not_fit():
    assert tmnf.encode(sample(), "lossless", bit_depth=7, preset="fast") == coded("lossless")
    header = parse_stream(tmnf.encode(sample(), "lossless", bit_depth=5)).header
    assert (header.depth, header.voxel_size) == (5, np.ptp(sample(), axis=0).max() / 31)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (np.empty((0, 3)), {}, "N above 0"),
        ([[1, 2]], {}, "expected N x 3"),
        ([[1, 2, 3], [4, 5]], {}, "expected N x 3"),
        ("in.ply", {}, "expected N x 3"),
        ([[1, 2, np.nan]], {}, "not finite"),
        ([[0, 0, 0], [2**21, 0, 0]], {}, "more than 21 bits hold; give a --voxel-size"),
        ([[0, 0, 0], [1.5, 0, 0]], {"voxel_size": 0.001, "bit_depth": 8}, "more than 8 bits hold"),
        ([[2**53 + 1, 0, 0]], {}, "beyond the limit"),
        ([[1, 2, 3]], {"device": "cuda:63"}, "no such CUDA device"),
        ([[1, 2, 3]], {"presett": "fast"}, "did you mean 'preset'"),
    ],
)
def test_bad_calls_name_their_cause(points, options, message):
    with pytest.raises(tmnf.TmnfError, match=message):
        tmnf.encode(points, **options)
