"""max_error bounds the distance from each source point to the decoded cloud, and back."""

import numpy as np
import pytest
from cloud_kinds import KINDS, SEEDS, ball, cloud_of, distances, is_inside
from codec_bench import first_slice, sample
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tmnf
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.writing import write_group
from tmnf.cloud.cloud import Cloud
from tmnf.encoder.bounded import schemes
from tmnf.encoder.config import load_config
from tmnf.encoder.frames import FrameCoder
from tmnf.encoder.groups import group_of
from tmnf.encoder.sources import Sources
from tmnf.parallel import Workers
from tmnf.progress import silent


def largest_error(source, data):
    return max(each.max() for each in distances(source, tmnf.decode(data, threads=1)))


@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, max_examples=3, deadline=None, phases=[Phase.generate])
@given(seed=SEEDS, spacings=st.sampled_from([1, 1e-9, 0.05, 0.4, 2, 3**0.5, 7, 1e6]))
def test_no_point_is_further_than_the_bound(kind, seed, spacings):
    source = cloud_of(kind, seed)
    unique = np.unique(source, axis=0)
    bound = spacings * (np.median(distances(unique[::2], unique[1::2])[0]) if len(unique) > 1 else 1)
    data = tmnf.encode(source, max_error=bound, preset="fast", threads=1)
    assert largest_error(source, data) <= bound and is_inside(tmnf.decode(data), source)
    assert len(data) <= len(tmnf.encode(source, "lossless", preset="fast", threads=1))


@pytest.mark.parametrize("scheme", list(schemes()), ids=str)
def test_each_scheme_meets_the_bound_also_where_it_would_not_be_chosen(scheme):
    rng = np.random.default_rng(0)
    source = np.vstack([sample(6), rng.integers(0, 64, (40, 3))]).astype(float)
    coder = FrameCoder(load_config([], {"max_error": 2.5, "preset": "fast", "slice_points": 1500}), None, scheme)
    (frame,) = coder(Sources(lambda _: Cloud(source)), range(1), Workers(), silent)
    data = write_group(group_of([(frame.coded, frame.demand)], None, 0, coder.header_elements))
    assert 1.5 < largest_error(source, data) <= 2.5


def test_a_dense_surface_takes_two_thirds_of_the_bytes_of_the_coarsest_grid_with_that_bound():
    data = tmnf.encode(sample(8), max_error=2, preset="fast")
    on_a_grid = tmnf.encode((sample(8) + 1) // 3, "lossless", geometry_only=True, preset="fast")
    assert largest_error(sample(8), data) <= 2 and len(data) < 2 / 3 * len(on_a_grid)
    assert first_slice(data).header.leaf_size_log2 and tmnf.decode(data).dtype == np.int64


def test_scattered_points_take_fewer_bytes_than_on_a_cubic_grid():
    source = np.random.default_rng(0).uniform(0, 10, (3000, 3))
    data = tmnf.encode(source, max_error=0.01, preset="fast")
    cubic = tmnf.encode(source, "lossless", voxel_size=0.02 / 3**0.5, preset="fast")
    assert first_slice(data).stagger and len(data) < len(cubic) - 0.5 * len(source) / 8


def test_each_frame_of_a_sequence_meets_it():
    frames = [sample(7), sample(7) + np.array([2, 0, 1]), 40 * ball(500, np.random.default_rng(0)), [[1, 2, 3]]]
    data = tmnf.encode_frames(frames, "r03", max_error=2, preset="fast")
    assert parse_stream(data).frames[1].slices[0].motion
    for source, decoded in zip(frames, tmnf.decode_frames(data), strict=True):
        assert max(each.max() for each in distances(source, decoded)) <= 2
