"""A lossy stream is never larger than the exact one, a higher rate point is never worse, and distortion counts."""

import itertools

import numpy as np
import pytest
from cloud_kinds import KINDS, box, cloud_of, is_inside, rms_error
from codec_bench import first_slice, same_points, sample

import tmnf
from tmnf.geometry import morton
from tmnf.profiles.main.encoding.modes import is_scan

RATES = ["r01", "r02", "r03", "r04", "r05", "r06"]


def check_the_rate_points(source, rates=RATES, **options):
    exact = tmnf.encode(source, "lossless", geometry_only=True, threads=1, **options)
    streams = [tmnf.encode(source, rate, threads=1, **options) for rate in rates]
    assert max(map(len, streams)) <= len(exact)
    decoded = [tmnf.decode(data, threads=1) for data in streams]
    assert all(is_inside(points, source) for points in decoded)
    return streams, decoded


@pytest.mark.parametrize("kind", KINDS)
def test_no_rate_point_is_larger_than_exact_or_worse_than_a_lower_one(kind):
    source = cloud_of(kind, 1)
    _, decoded = check_the_rate_points(source, preset="fast")
    units = np.ptp(source, axis=0) if kind == "degrees" else 1
    errors = [rms_error(source / units, points / units) for points in decoded]
    assert all(higher <= lower * 1.001 + 1e-9 for lower, higher in itertools.pairwise(errors))


def test_the_same_holds_with_the_search_and_where_only_a_sample_is_tried():
    small = cloud_of("turned box", 1)
    errors = [rms_error(small, points) for points in check_the_rate_points(small, RATES[:4])[1]]
    assert errors == sorted(errors, reverse=True)
    cells = np.argwhere(np.ones((100, 90, 70)))
    large = cells[((cells == 0) | (cells == cells.max(axis=0))).any(axis=1)]
    assert len(large) > 40_000
    assert same_points(check_the_rate_points(large, ["r04"], preset="fast")[1][0], large)


def test_without_the_decision_a_box_is_larger_than_exact():
    source = box(np.random.default_rng(3))
    forced = tmnf.encode(source, "r06", preset="fast", mode_decision=False)
    assert first_slice(forced).z and len(forced) > len(tmnf.encode(source, "lossless", preset="fast"))


@pytest.mark.parametrize("rate", ["r01", "r03", "paper/r01"])
@pytest.mark.parametrize("side", [1, 2.5, 1000])
def test_the_corners_of_a_cube_come_back(rate, side):
    corners = np.argwhere(np.ones((2, 2, 2))) * side - 1
    assert same_points(tmnf.decode(tmnf.encode(corners, rate)), corners)


def test_integers_on_a_pitch_cost_what_they_cost_on_their_own_grid():
    plain, spread = (tmnf.encode(sample(6) * pitch, "r03", preset="fast") for pitch in (1, 4))
    decoded = tmnf.decode(spread)
    assert len(spread) < len(plain) + 25 and decoded.dtype == np.int64 and not (decoded % 4).any()
    assert rms_error(sample(6) * 4, decoded) < 4.4 * rms_error(sample(6), tmnf.decode(plain))


def test_a_lattice_with_unequal_pitches_gives_way_to_the_exact_stream():
    source = np.argwhere(np.ones((150, 150, 1))) * (3, 5, 1)
    assert same_points(check_the_rate_points(source, ["r05"], preset="fast")[1][0], source)


def test_a_still_sequence_is_never_larger_than_its_exact_stream():
    frames = [sample(5)] * 12
    lossy, exact = (tmnf.encode_frames(frames, rate, preset="fast") for rate in ("r06", "lossless"))
    assert len(lossy) <= len(exact)


@pytest.mark.parametrize("height", [0, 3])
def test_a_field_keeps_a_plane_on_its_plane(height):
    source = np.column_stack([np.argwhere(np.ones((40, 40))), np.full(1600, height)])
    data = tmnf.encode(source, "r03", preset="fast", mode_decision=False)
    decoded = tmnf.decode(data)
    assert (
        first_slice(data).bounds and set(decoded[:, 2]) == {height} and len(np.unique(decoded, axis=0)) == len(decoded)
    )


def test_only_an_irregular_dense_surface_is_a_scan():
    cells = np.argwhere(np.ones((40, 40, 40)))
    shell = cells[((cells == 0) | (cells == 39)).any(axis=1)]
    noise = cells[np.random.default_rng(0).random(len(cells)) < 0.5]
    clouds = [sample(7), sample(7)[::4], shell, noise, sample(5)]
    assert [is_scan(morton.nodes_of(points)) for points in clouds] == [True, False, False, False, False]
