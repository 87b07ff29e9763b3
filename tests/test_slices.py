"""A frame is cut into slices where its size or its span calls for it, and no seam shows."""

import threading

import numpy as np
import pytest
from cloud_kinds import distances, in_order
from codec_bench import sample
from hypothesis import given, settings
from hypothesis import strategies as st

import tmnf
from suite.groups import walk
from tmnf.bitstream.parsing import parse_stream
from tmnf.geometry.partition import partition
from tmnf.parallel import start_workers
from tmnf.profiles.main.encoding import group


def slices_of(data, frame=0):
    return parse_stream(data).frames[frame].slices


@settings(derandomize=True, max_examples=40, deadline=None)
@given(seed=st.integers(0, 999), bits=st.sampled_from([2, 8, 21, 23, 50]), margin=st.sampled_from([0, 9]))
def test_each_point_lies_in_the_box_of_one_piece(seed, bits, margin):
    rng = np.random.default_rng(seed)
    voxels = np.vstack([rng.integers(-(1 << bits), 1 << bits, (500, 3)), rng.integers(0, 200, (6000, 3))])
    pieces = list(partition(voxels, 2000, margin, 71))
    assert sorted(np.concatenate([piece.rows[piece.in_box] for piece in pieces])) == list(range(len(voxels)))
    for piece in pieces:
        assert np.array_equal(piece.voxels + piece.corner, voxels[piece.rows])
        assert piece.voxels.min() >= 0 and not (piece.corner % 71).any()
        assert len(np.unique(piece.voxels[piece.in_box], axis=0)) <= 2400


def test_lossless_slices_give_the_points_on_any_number_of_threads():
    source = np.vstack([sample(7), sample(7)[:50]]) - 30
    one, two = (tmnf.encode(source, "lossless", preset="fast", slice_points=3000, threads=count) for count in (1, 2))
    assert one == two and len(slices_of(one)) >= 4
    assert np.array_equal(in_order(tmnf.decode(one)), in_order(source))


def test_dense_content_may_span_more_than_21_bits():
    source = np.vstack([sample(6) + np.array([step << 19, 0, 0]) for step in range(9)])
    data = tmnf.encode(source, "r03", preset="fast")
    assert len(slices_of(data)) > 1 and all(coded.header.leaf_size_log2 for coded in slices_of(data))
    assert max(each.max() for each in distances(source, tmnf.decode(data))) < 4


def error_at_the_cuts(source, data, whole):
    """Return the mean squared error near the cuts, as a multiple of the uncut stream's there."""
    planes = {
        (axis, coded.crop.crop_low[axis] + (coded.header.offset or (0, 0, 0))[axis])
        for coded in slices_of(data)
        if coded.crop
        for axis in range(3)
    } or {(1, 128)}
    errors = []
    for decoded in map(tmnf.decode, (data, whole)):
        total = 0
        for points, found in zip((source, decoded), distances(source, decoded), strict=True):
            near = np.any([np.abs(points[:, axis] - at + 0.5) < 2 for axis, at in planes if at], axis=0)
            total += np.mean(found[near] ** 2)
        errors.append(total)
    return errors[0] / errors[1]


@pytest.mark.parametrize("rate", ["r01", "r03", "r05"])
def test_no_seam_shows_at_a_cut(rate):
    whole, cut = (tmnf.encode(sample(8), rate, preset="fast", slice_points=most) for most in (10**6, 40_000))
    decoded = tmnf.decode(cut)
    assert len(slices_of(cut)) == 2 and len(np.unique(decoded, axis=0)) == len(decoded)
    assert error_at_the_cuts(sample(8), cut, whole) < 1.12


def test_a_seam_would_show_without_the_halo(monkeypatch):
    monkeypatch.setattr(group, "_HALO_LEAVES", 0)
    whole, cut = (tmnf.encode(sample(8), "r03", preset="fast", slice_points=most) for most in (10**6, 40_000))
    assert error_at_the_cuts(sample(8), cut, whole) > 1.2


def test_each_slice_is_predicted_from_the_one_in_its_place():
    frames = [points - 100 for points in walk(8, 2)]
    group, alone = (tmnf.encode_frames(frames, "r03", preset="fast", slice_points=40_000, gop=gop) for gop in (2, 1))
    assert [coded.motion and coded.reference and coded.reference.reference_index for coded in slices_of(group, 1)] == [
        None,
        1,
    ]
    assert all(coded.motion for coded in slices_of(group, 1)) and len(group) < 0.9 * len(alone)


def test_slices_are_worked_on_at_once_and_only_a_few_are_taken_ahead():
    meeting = threading.Barrier(2, timeout=60)
    taken = []

    def work(item):
        meeting.wait()
        return sum(workers.map(abs, [item, -item]))

    with start_workers(2) as workers:
        results = workers.side_by_side(work, (taken.append(item) or item for item in range(6)))
        assert next(results) == 0 and len(taken) == 2
        assert list(results) == [2, 4, 6, 8, 10]


def test_the_cuts_count_voxels_whatever_the_order_and_the_duplicates(monkeypatch):
    monkeypatch.setattr("tmnf.geometry.partition._COUNTED_WHOLE", 1000)
    surface = sample(7)
    voxels = np.vstack([np.zeros((20_000, 3), int), surface.repeat(3, axis=0)])
    boxes = [[piece.box.tolist() for piece in partition(each, 6000, 0, 64)] for each in (voxels, voxels[::-1])]
    assert boxes[0] == boxes[1]
    once = [piece.box.tolist() for piece in partition(surface, 6000, 0, 64)]
    assert 1 < len(once) <= len(boxes[0]) <= 2 * len(once)
