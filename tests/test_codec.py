import dataclasses
import itertools

import numpy as np
import pytest
from codec_bench import altered, coded, first_slice, same_points, sample, thick_cloud
from hypothesis import given, settings
from hypothesis import strategies as st

import tmnf
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.writing import part_sizes
from tmnf.encoder.config import load_config
from tmnf.metrics.distortion import d1
from tmnf.metrics.see_through import see_through
from tmnf.profiles.main.encoding import fitting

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
    assert all(a[0] < b[0] and a[1] + 0.5 < b[1] for a, b in itertools.pairwise(points))
    assert points[-1][1] == np.inf


def test_the_shipped_prior_compresses():
    assert 8 * len(coded("lossless", bits=8)) / len(sample(8)) < 0.66
    assert 8 * len(coded("r03", bits=8)) / len(sample(8)) < 0.07
    assert distortion(coded("r03", bits=8), sample(8)).mse < 0.45


@pytest.mark.parametrize("rate", RATES)
def test_the_threshold_balances_the_two_directions(rate, monkeypatch):
    monkeypatch.setattr(fitting, "has_a_surface", lambda _: False)  # or closing the surface might lower it
    result = distortion(tmnf.encode(sample(), rate, preset="fast", max_point_ratio=4))
    assert result.mse_ab == pytest.approx(result.mse_ba, rel=0.03)


@pytest.mark.parametrize(("rate", "limit"), list(zip(RATES, [0.003] * 2 + [0.0006] * 4, strict=True)))
def test_no_rate_point_leaves_holes(rate, limit):
    assert see_through(sample(8), tmnf.decode(tmnf.encode(sample(8), rate, preset="fast"))) <= limit


def test_a_porous_field_is_thickened_until_it_closes():
    thin, closed = (
        tmnf.decode(tmnf.encode(sample(8), "r01", preset="fast", prior="surfaces", **limit))
        for limit in ({"max_point_ratio": 1}, {})
    )
    assert len(thin) <= len(sample(8)) and see_through(sample(8), thin) > 0.01 > 3 * see_through(sample(8), closed)


def test_gaps_between_surfaces_are_not_closed_at_a_great_loss():
    strips = np.argwhere(np.ones((64, 64, 1)))
    strips[:, 2] = strips[:, 0] // 5 % 2 * 30 + (strips[:, 1] + strips[:, 0]) // 3
    options = {"preset": "fast", "mode_decision": False}
    closed, balanced = (
        distortion(tmnf.encode(strips, "r03", **options, **ratio), strips).psnr
        for ratio in ({}, {"max_point_ratio": 1.01})
    )
    assert closed > balanced - 0.3


@pytest.mark.parametrize(("size_log2", "silhouettes"), [(4, 0.02), (5, 0.1)])
def test_upsampled_leaves_take_fewer_bytes_and_leave_no_slits(size_log2, silhouettes):
    data = tmnf.encode(sample(8), "r01", leaf_size_log2=size_log2, preset="fast")
    assert len(data) < len(tmnf.encode(sample(8), "r01", preset="fast"))
    decoded = tmnf.decode(data)
    assert see_through(sample(8), decoded) < silhouettes and len(np.unique(decoded[:, 1])) == np.ptp(decoded[:, 1]) + 1


def test_simplifying_lies_between_the_highest_rate_point_and_lossless_coding():
    data = tmnf.encode(sample(6), leaf_size_log2=0, simplify=True, lagrangian=0.8)
    assert len(data) < 0.9 * len(tmnf.encode(sample(6), "lossless"))
    assert 0 < distortion(data, sample(6)).mse < distortion(tmnf.encode(sample(6), "r06", preset="fast"), sample(6)).mse


def test_the_decoded_cloud_has_at_most_15_percent_more_points_for_the_sake_of_d1():
    source = sample()[::3]
    free, held = (
        len(tmnf.decode(tmnf.encode(source, "r02", preset="fast", mode_decision=False, **ratio)))
        for ratio in ({"max_point_ratio": 4}, {})
    )
    assert free > 1.3 * len(source) and 1.14 * len(source) < held <= 1.15 * len(source)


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
    assert part_sizes(parse_stream(data).groups[0])["y"] > 0 and len(data) < len(plain)
    assert same_points(tmnf.decode(data), thick_cloud())
    assert first_slice(coded("lossless", "medium", bits=4)).y is None
    target = dataclasses.replace(first_slice(data).y.updated_layers[0], updated_layer_index=9)
    with pytest.raises(tmnf.BitstreamError, match="has no layer 9"):
        tmnf.decode(altered(data, "y", updated_layers=(target,)))


def test_bytes_depend_on_neither_point_order_duplicates_type_nor_threads(monkeypatch):
    source = sample(7)
    monkeypatch.setattr("tmnf.profiles.main.encoding.tiles._TILE_PARENTS", [150] * 4)
    shuffled = np.random.default_rng(0).permutation(np.concatenate([source, source[:50]])).astype(np.float32)
    assert tmnf.encode(shuffled, "r04", threads=1) == tmnf.encode(source, "r04", threads=2)


@settings(derandomize=True, max_examples=8, deadline=None)
@given(seed=st.integers(0, 999), rate=st.sampled_from([*RATES, "lossless"]), kept=st.sampled_from([0.02, 0.5, 1]))
def test_the_order_of_the_points_never_matters(seed, rate, kept):
    rng = np.random.default_rng(seed)
    source = sample(6)[rng.random(len(sample(6))) < kept]
    assert tmnf.encode(rng.permutation(source), rate, preset="fast") == tmnf.encode(source, rate, preset="fast")


@pytest.mark.parametrize("rate", ["r01", "r04", "lossless"])
def test_one_point_a_plane_and_a_sweep(short_search, rate):
    assert tmnf.decode(tmnf.encode([[5, -6, 7]], rate)).tolist() == [[5, -6, 7]]
    plane = np.array([(x, y, 9) for x in range(70) for y in range(70)])
    for source, limit in [(plane, {"r01": 10, "r04": 1.5}), (sweep(), {"r01": 80, "r04": 2.5})]:
        assert distortion(tmnf.encode(source, rate), source).mse <= limit.get(rate, 0)


def test_a_sparse_cloud_is_quantised_which_beats_a_field():
    quantised, filled = (
        tmnf.encode(sweep(), "r03", preset="fast", mode_decision=False, quantise_sparse=flag) for flag in (True, False)
    )
    assert first_slice(quantised).header.leaf_size_log2 == 0 and len(tmnf.decode(quantised)) <= len(sweep())
    assert (
        len(quantised) < 1.03 * len(filled)
        and distortion(quantised, sweep()).mse < 0.9 * distortion(filled, sweep()).mse
    )
    rings = tmnf.encode(sweep() // 40, "r03", preset="fast")  # close enough for leaves to touch along each ring
    assert first_slice(rings).header.leaf_size_log2 == 0


def test_small_dense_objects_far_apart_are_not_quantised():
    source = np.concatenate([sample(4) + 64 * place for place in np.argwhere(np.ones((3, 3, 3)))])
    source = source[(source % 64 < 8).all(axis=1)]
    source = np.concatenate([source, source + 256, source + 512])
    data = tmnf.encode(source, "r01", preset="fast", mode_decision=False)
    assert len(source) > 1000 and first_slice(data).header.leaf_size_log2 == 3 and distortion(data, source).mse < 25


def test_sparse_and_dense_lods_are_told_apart():
    assert first_slice(tmnf.encode(sweep() // 8, "lossless", sweep_mode=False)).octree.sparse_lods >> 9 == 0b1111
    assert first_slice(coded("lossless")).octree.sparse_lods >> 3 == 0
    # An LoD too large to try whole, on which counting beats the network.
    checkerboard = np.argwhere(np.indices((56, 56, 56)).sum(axis=0) % 2)
    assert first_slice(tmnf.encode(checkerboard, "lossless", preset="fast")).octree.sparse_lods >> 5 == 1


def test_a_stretch_trades_quality_for_bits_and_keeps_the_grid():
    plain, coarse = (tmnf.encode(sample(8), preset="fast", stretch=stretch) for stretch in (0, 32))
    assert len(coarse) < 0.65 * len(plain) and distortion(coarse, sample(8)).mse < 1.4
    assert np.mean(tmnf.decode(coarse) % 3 == 1) < 0.002  # but on the faces of the source's box


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (np.empty((0, 3)), {}, "N above 0"),
        ([[1, 2]], {}, "expected N x 3"),
        ([[1, 2, 3], [4, 5]], {}, "expected N x 3"),
        ("in.ply", {}, "expected N x 3"),
        ([[1, 2, np.nan]], {}, "not finite"),
        ([[0, 0, 0], [1e101, 0, 0]], {}, "beyond the limit of 1e"),
        ([[0, 0, 0], [1.5, 0, 0]], {"voxel_size": 0.001, "bit_depth": 8}, "more than 8 bits hold"),
        ([[2**53 + 1, 0, 0]], {}, "beyond the limit of 2"),
        ([[1, 2, 3]], {"device": "cuda:63"}, "no such CUDA device"),
        ([[1, 2, 3]], {"presett": "fast"}, "did you mean 'preset'"),
    ],
)
def test_bad_calls_name_their_cause(points, options, message):
    with pytest.raises(tmnf.TmnfError, match=message):
        tmnf.encode(points, **options)
