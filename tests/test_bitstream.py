import pytest
from codec_bench import altered, coded
from hypothesis import given, settings
from hypothesis import strategies as st

import tmnf
from suite.invalid import resealed
from tmnf.bitstream import syntax
from tmnf.bitstream.container import FRAME_UNITS, HEADER_UNIT, parse_stream, part_sizes, write_stream
from tmnf.bitstream.elements import Reader, elements_of, holds, write


def values_of(descriptor, syntax_element):
    low, high = syntax_element.low, syntax_element.high
    if not isinstance(descriptor, str):
        return structures(descriptor)
    if descriptor == "b(v)":
        return st.binary(max_size=9)
    if descriptor.startswith("f"):
        return st.floats(low, high, width=int(descriptor[2:-1]))
    return st.integers(low or 0, 2 ** int(descriptor[2:-1].replace("v", "56")) - 1 if high is None else high)


@st.composite
def structures(draw, kind):
    values = {}
    for name, each in elements_of(kind).items():
        if holds(each.when, values):
            one = values_of(each.descriptor, each)
            values[name] = tuple(draw(one) for _ in range(each.repeats(values))) if each.count else draw(one)
    return kind(**values)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.sampled_from([kind for unit in (HEADER_UNIT, *FRAME_UNITS) for kind in unit.payloads]).flatmap(structures))
def test_any_unit_parses_as_it_was_written(payload):
    assert Reader(write(payload)).structure(type(payload)) == payload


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
    with pytest.raises(tmnf.BitstreamError, match="1 bytes follow it"):
        parse_stream(data + b"\n")


def test_an_unknown_prior_is_named():
    with pytest.raises(tmnf.BitstreamError, match="needs the prior 0000abcd, which this TMNF does not ship"):
        tmnf.decode(altered(coded("r03"), "header", prior_id=0xABCD))


@pytest.mark.parametrize(
    ("at", "value", "message"),
    [(0, 0x70, "not a TMNF stream"), (4, 2, "a newer TMNF is needed"), (7, 9, "profile_idc at bit 56: 9 is outside")],
)
def test_other_formats_are_named(at, value, message):
    data = coded("r03")
    with pytest.raises(tmnf.BitstreamError, match=message):
        tmnf.decode(resealed(data[:at] + bytes([value]) + data[at + 1 :]))
