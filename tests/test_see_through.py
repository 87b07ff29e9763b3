import math

import numpy as np
import pytest
from scipy.ndimage import maximum_filter

from tmnf.cloud.sample import sample_cloud
from tmnf.metrics.see_through import covering_scores, see_through


def plate(side, height):
    return np.stack(np.broadcast_arrays(*np.indices((side, side)), height), axis=-1).reshape(-1, 3)


def by_dense_pictures(source, decoded, size):
    hidden = []
    for axis in range(3):
        for sign in (1, -1):
            maps = np.full((2, size, size), np.inf)
            for picture, points in zip(maps, (source, decoded), strict=True):
                np.minimum.at(picture, tuple(np.delete(points, axis, axis=1).T), sign * points[:, axis])
            eroded = maximum_filter(maps[0], 7, mode="constant", cval=np.inf)
            hidden.append((maps[1] > eroded + 12)[np.isfinite(eroded)])
    return np.concatenate(hidden).mean()


def test_a_pinhole_counts_from_both_sides_and_an_edge_does_not():
    source = plate(20, 5)
    assert see_through(source, np.delete(source, [0, 41, 210], axis=0)) == 1 / 14**2


@pytest.mark.parametrize(("shift", "share"), [(12, 0), (13, 0.5), (-13, 0.5)])
def test_a_surface_far_behind_the_source_is_seen_through(shift, share):
    assert see_through(plate(20, 5), plate(20, 5 + shift)) == share


def test_it_agrees_with_dense_depth_maps_wherever_the_clouds_lie():
    source = sample_cloud(7)
    decoded = source[np.random.default_rng(0).uniform(size=len(source)) < 0.7]
    expected = by_dense_pictures(source, decoded, 128)
    assert expected > 0.05
    assert see_through(source, decoded) == pytest.approx(expected)
    assert see_through(source - 1e9, decoded - 1e9) == pytest.approx(expected)


def test_a_source_without_a_closed_surface_has_no_figure_and_a_cloud_elsewhere_covers_nothing():
    assert math.isnan(see_through(plate(6, 0), plate(6, 0)))
    assert see_through(plate(20, 0), plate(20, 0) + 100) == 1


def test_stripes_give_about_the_share_of_the_whole_for_each_threshold():
    source = plate(256, 5)
    scores = np.random.default_rng(0).integers(1, 101, len(source))
    whole, stripes = (covering_scores(source, source, scores, step) for step in (1, 4))
    assert (whole <= 30).mean() == see_through(source, source[scores > 30])
    assert len(stripes) < len(whole) / 4 and (stripes <= 30).mean() == pytest.approx(0.3, abs=0.02)
