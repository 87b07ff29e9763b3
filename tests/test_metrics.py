"""Nearest neighbours against a search of all pairs, and D1 and D2 on clouds whose errors are known."""

import math
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tmnf.errors import TmnfError
from tmnf.geometry import nearest as neighbours
from tmnf.geometry.bitmap import REACH, grid_squared
from tmnf.geometry.points import first_occurrences
from tmnf.metrics.distortion import d1, measure, nearest_squared, peak_for_bit_depth

PLANE = np.indices((8, 8, 1)).reshape(3, -1).T
UP = np.tile([0.0, 0, 1], (len(PLANE), 1))


def pair_of(kind):
    rng = np.random.default_rng(3)
    a, b = rng.integers(-6, 7, (2, 700, 3))
    return {
        "dense voxels": (a, b),
        "scattered voxels": (rng.integers(0, 90, (1500, 3)), rng.integers(0, 90, (25, 3))),
        "far from the origin": (a + 2**40, b + 2**40),
        "far apart": (a, b + 40),
        "too wide for a bitmap": (a * 10**6 + b, b * 10**6 + a),
        "coarse grid": (a * 3 + b, b[:200] * 4),
        "fractional grid": (a, b[:300] / 0.75),
        "floats": (rng.normal(size=(700, 3)) * 4, b),
        "one point": (a, b[:1]),
    }[kind]


@pytest.mark.parametrize("direct_pairs", [0, 10**9])
@pytest.mark.parametrize(
    "kind",
    [
        *("dense voxels", "scattered voxels", "far from the origin", "far apart", "too wide for a bitmap"),
        *("coarse grid", "fractional grid", "floats", "one point"),
    ],
)
def test_nearest_agrees_with_all_pairs(kind, direct_pairs, monkeypatch):
    monkeypatch.setattr(neighbours, "_DIRECT_PAIRS", direct_pairs)
    a, b = pair_of(kind)
    squared = cdist(a, b, "sqeuclidean")
    np.testing.assert_allclose(nearest_squared(a, b), squared.min(axis=1), rtol=1e-12)
    np.testing.assert_allclose(nearest_squared(b, a), squared.min(axis=0), rtol=1e-12)


def test_the_grid_settles_points_within_its_reach_and_no_others():
    offsets = np.indices((2 * REACH + 3,) * 3).reshape(3, -1).T - REACH - 1.0
    offsets = offsets[np.random.default_rng(0).random(len(offsets)) < 0.008]
    expected = (offsets**2).sum(axis=1)
    # The second point only keeps the reference from looking like a coarse grid.
    found = grid_squared(offsets, np.array([[0.0, 0, 0], [0, 101, 1]]))
    np.testing.assert_array_equal(found[expected < REACH**2], expected[expected < REACH**2])
    assert np.isinf(found[expected > REACH**2]).all()


def test_large_voxel_clouds_need_no_tree():
    script = """
import sys, numpy as np
from tmnf.metrics.distortion import d1
plane = np.indices((300, 300, 1)).reshape(3, -1).T
print(d1(plane, plane + (0, 0, 2), 1023).mse, d1(plane, plane + (0, 0, 0.5), 1023).mse, "scipy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["4.0", "0.25", "False"]


def test_first_occurrences():
    points = np.array([[1, 2, 3], [0.0, 0, 0], [3, 2, 1], [1, 2, 3], [-0.0, 0, 0], [1, 2, 3]])
    assert first_occurrences(points).tolist() == [0, 1, 2, 0, 1, 0]


def test_d1_takes_the_worse_direction_and_counts_duplicates_once():
    result = d1(np.array([[0, 0, 0], [0, 0, 0], [4, 0, 0]]), np.array([[1, 0, 0]]), peak_for_bit_depth(10))
    assert (result.mse_ab, result.mse_ba, result.mse, result.hausdorff) == (5, 1, 5, 9)
    assert result.psnr == pytest.approx(10 * math.log10(3 * 1023**2 / 5))


def test_equal_sets_have_infinite_psnr():
    result = measure(PLANE, PLANE[::-1], 7, UP)
    assert result.d1.psnr == result.d2.psnr == math.inf


def test_d2_counts_only_the_error_along_the_normal_in_double_precision():
    source = PLANE + 5e6
    result = measure(source, source + np.array([0.03, 0, 0.04]), 7, UP)
    assert (result.d1.mse, result.d2.mse) == pytest.approx((0.05**2, 0.04**2))
    assert measure(source, source, 7).d2 is None


def test_d2_averages_normals_without_rescaling_them():
    source = np.array([[-1, 0, 0], [1, 0, 0], [1, 0, 0]])
    result = measure(source, np.array([[0, 0, 2]]), 7, np.array([[0, 0, 1], [0, 1, 0], [0, 0, -1]]))
    assert (result.d2.mse_ab, result.d2.mse_ba) == (1, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((PLANE, PLANE[:0], 7), "decoded points: expected N x 3"),
        ((PLANE[:, :2], PLANE, 7), "source points: expected N x 3"),
        ((PLANE, PLANE + np.nan, 7), "not finite"),
        ((PLANE, PLANE, 0), "peak"),
        ((PLANE, PLANE, 7, UP[1:]), "63 normals for 64"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause):
    with pytest.raises(TmnfError, match=cause):
        measure(*arguments)


def test_slabs_give_the_distances_of_the_whole_cloud(monkeypatch):
    rng = np.random.default_rng(0)
    points, reference = rng.integers((300, 30, 30), size=(900, 3)), rng.integers((200, 30, 30), size=(150, 3))
    monkeypatch.setattr("tmnf.geometry.bitmap._SLAB_POINTS", 100)
    expected = np.square(points[:, None] - reference).sum(axis=2).min(axis=1)
    assert np.array_equal(nearest_squared(points, reference), expected)


@pytest.mark.parametrize("scale", [1, 0.37])
def test_d1_in_slabs_is_d1_of_the_whole_clouds(scale, monkeypatch):
    rng = np.random.default_rng(0)
    source = np.vstack([rng.integers(0, (200, 9, 9), (3000, 3)), [[90, 400, 0], [-500, 0, 0]]]) * scale
    decoded = np.vstack([source[source[:, 0] % 50 < 30][::2] + rng.integers(2, size=3), [[900, 0, 0]]]).astype(np.int32)
    whole = d1(source, decoded, 1)
    monkeypatch.setattr("tmnf.metrics.slabs.SLAB_POINTS", 200)
    assert vars(d1(source, decoded, 1)) == pytest.approx(vars(whole), rel=1e-12)
