import dataclasses
import zlib

import numpy as np
import pytest
from codec_bench import altered, coded, same_points, thick_cloud
from hypothesis import given, settings
from hypothesis import strategies as st

import tmnf
from tmnf.bitstream import syntax
from tmnf.bitstream.container import parse_stream, part_sizes, write_stream
from tmnf.bitstream.elements import Reader, write


def resealed(data):
    return data[:-4] + zlib.crc32(data[:-4]).to_bytes(4)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    offset=st.none() | st.tuples(*[st.integers(-syntax.MAX_ORIGIN, syntax.MAX_ORIGIN)] * 3),
    scale=st.none() | st.tuples(st.tuples(*[st.floats(-1e300, 1e300)] * 3), st.floats(1e-280, 1e280)),
    depth=st.integers(1, 21),
)
def test_a_header_parses_as_it_was_written(offset, scale, depth):
    origin, voxel_size = scale or (None, None)
    changes = {"offset_flag": offset is not None, "scale_flag": scale is not None, "depth": depth}
    header = dataclasses.replace(
        parse_stream(coded("r03")).header, offset=offset, origin=origin, voxel_size=voxel_size, **changes
    )
    assert Reader(write(header)).structure(syntax.Header) == header


def test_known_bytes():
    assert write(syntax.UnitHeader(unit_type=4, payload_size=300)) == bytes([4, 0xAC, 0x02])
    assert write(syntax.Threshold(threshold=-1.5)) == bytes.fromhex("bfc00000")
    target = syntax.UpdatedLayer(
        updated_tensor=9, updated_field_flag=1, updated_layer_index=3, weight_step_log2=2, bias_step_log2=9
    )
    assert write(target) == bytes([9, 0b1_0000011, 0b010_01001])


def test_writing_refuses_what_parsing_would():
    with pytest.raises(ValueError, match="leaf_count is outside"):
        write(syntax.Octree(leaf_count=0, sparse_levels=0, octree_data=b""))
    with pytest.raises(ValueError, match="q has 1 values, not 2"):
        write(syntax.QFloats(q_count=2, q=(1.0,)))


def test_the_parts_add_up_and_the_fixed_overhead_is_small():
    data = coded("r01")
    stream = parse_stream(data)
    assert write_stream(stream) == data and sum(part_sizes(stream).values()) == len(data)
    assert len(data) - len(stream.frames[0].octree.octree_data) < 48


def test_every_cut_and_every_changed_byte_is_refused():
    data = coded("r04")
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]):
            with pytest.raises(tmnf.BitstreamError):
                parse_stream(damaged)
    with pytest.raises(tmnf.BitstreamError, match="1 bytes follow the checksum"):
        parse_stream(data + b"\n")


def test_damage_under_a_valid_checksum_never_gives_another_cloud():
    rng, data = np.random.default_rng(0), tmnf.encode(thick_cloud()[:1500], "r04", preset="fast")
    right, refused = tmnf.decode(data), 0
    for at in [*range(5, 45), *rng.integers(45, len(data) - 4, 20)]:
        try:
            points = tmnf.decode(resealed(data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :]))
        except tmnf.TmnfError:
            refused += 1
        else:
            assert same_points(points, right)
    assert refused > 40


@pytest.mark.parametrize(
    ("config", "unit", "changes", "message"),
    [
        ("r03", "hash", {"reconstruction_hash": 1}, "reconstruction_hash: the decoded points are not"),
        ("r03", "header", {"offset_flag": 1, "offset": (1, 0, 0)}, "reconstruction_hash"),
        ("r03", "header", {"prior_id": 0xABCD}, "needs the prior 0000abcd"),
        ("r03", "header", {"depth": 1}, "leaf_size_log2: 2 is more than the depth"),
        ("r03", "octree", {"leaf_count": 5}, "more than leaf_count"),
        ("r03", "octree", {"leaf_count": 99_999}, "leaf_count: it is 99999"),
        ("r03", "octree", {"sparse_levels": 1 << 5}, "sparse_levels"),
        ("r04", "q", {"q_count": 1, "q": (1.0,)}, "q_count: it is 1"),
        ("lossless", "header", {"nonempty_leaves_flag": 1}, "nonempty_leaves_flag"),
    ],
)
def test_a_broken_constraint_is_named(config, unit, changes, message):
    with pytest.raises(tmnf.TmnfError, match=message):
        tmnf.decode(altered(coded(config), unit, **changes))


def test_a_threshold_that_keeps_nothing_is_refused():
    data = altered(altered(coded("r03"), "header", nonempty_leaves_flag=0), "threshold", threshold=256.0)
    with pytest.raises(tmnf.BitstreamError, match="keeps no voxel"):
        tmnf.decode(data)


@pytest.mark.parametrize(
    ("at", "value", "message"),
    [(0, 0x70, "not a TMNF stream"), (4, 2, "a newer TMNF is needed"), (7, 9, "profile_idc at bit 56: 9 is outside")],
)
def test_other_formats_are_named(at, value, message):
    data = coded("r03")
    with pytest.raises(tmnf.BitstreamError, match=message):
        tmnf.decode(resealed(data[:at] + bytes([value]) + data[at + 1 :]))
