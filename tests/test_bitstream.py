"""Syntax elements, units and the parser."""

from dataclasses import dataclass, replace

import pytest
from codec_bench import SUITE, altered, coded, first_slice
from hypothesis import given, settings
from hypothesis import strategies as st

import tmnf
from suite import changes
from suite.raw import RawUnit, raw_groups, resealed
from tmnf.bitstream import syntax
from tmnf.bitstream.attribute_syntax import Attribute
from tmnf.bitstream.elements import Reader, element, elements_of, holds, write
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.units import FIRST_SKIPPABLE, UNITS
from tmnf.bitstream.version1 import Version1Header
from tmnf.bitstream.writing import part_sizes, write_stream
from tmnf.decoder.stream import decode_frames

STRUCTURES = [syntax.GroupHeader, Version1Header, *(kind for unit in UNITS.values() for kind in unit.payloads)]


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
        if holds(each.when, values) and each.descriptor == "b(n)":
            (size,) = each.count
            values[size] = min(values[size], 300)
            values[name] = draw(st.binary(min_size=values[size], max_size=values[size]))
        elif holds(each.when, values):
            one = values_of(each.descriptor, each)
            values[name] = tuple(draw(one) for _ in range(each.repeats(values))) if each.count else draw(one)
    return kind(**values)


@settings(derandomize=True, max_examples=250, deadline=None)
@given(st.sampled_from(STRUCTURES).flatmap(structures))
def test_any_unit_parses_as_it_was_written(payload):
    assert Reader(write(payload)).structure(type(payload)) == payload


def test_known_bytes():
    assert write(syntax.UnitHeader(unit_type=4, payload_size=300)) == bytes([4, 0xAC, 0x02])
    assert write(syntax.Threshold(threshold=-1.5)) == bytes.fromhex("bfc00000")
    target = syntax.UpdatedLayer(
        updated_tensor=9, updated_field_flag=1, updated_layer_index=3, weight_step_log2=2, bias_step_log2=9
    )
    assert write(target) == bytes([9, 0b1_0000011, 0b010_01001])


def test_counted_bytes_end_where_their_count_says():
    data = bytes([0x00, 0x00, 2]) + b"abcde"
    unit = Reader(data).structure(Attribute)
    assert (unit.attribute_name, unit.attribute_bytes) == (b"ab", b"cde") and write(unit) == data
    with pytest.raises(ValueError, match="attribute_name has 3 values, not 2"):
        write(replace(unit, attribute_name=b"abc"))
    with pytest.raises(tmnf.BitstreamError, match="attribute_name at bit 24: the data end inside it"):
        Reader(data[:4]).structure(Attribute)


def test_writing_refuses_what_parsing_would():
    with pytest.raises(ValueError, match="leaf_count is outside"):
        write(syntax.Octree(leaf_count=0, sparse_lods=0, octree_data=b""))
    with pytest.raises(ValueError, match="q has 1 values, not 2"):
        write(syntax.QFloats(q_count=2, q=(1.0,)))
    with pytest.raises(ValueError, match="does not fit in 8 bytes"):
        write(syntax.GroupSize(group_size=2**56))


@dataclass(frozen=True, kw_only=True)
class LoneFlag:
    whole_byte: int = element("u(8)")
    flag: int = element("u(1)")


@dataclass(frozen=True, kw_only=True)
class FlagBeforeData:
    flag: int = element("u(1)")
    data: bytes = element("b(v)")


def test_a_partial_byte_is_an_error():
    with pytest.raises(ValueError, match="LoneFlag ends 1 bits into a byte"):
        write(LoneFlag(whole_byte=7, flag=1))
    with pytest.raises(ValueError, match=r"b\(v\) starts 1 bits into a byte"):
        write(FlagBeforeData(flag=1, data=b"?"))


def test_the_parts_add_up_and_the_fixed_overhead_is_small():
    data = coded("r01")
    stream = parse_stream(data)
    assert write_stream(stream.groups) == data and sum(part_sizes(stream.groups[0]).values()) == len(data)
    assert len(data) - len(first_slice(data).octree.octree_data) < 56


@pytest.mark.parametrize(
    ("file", "message"), [("r04.bin", "1 bytes follow it"), ("v2_r04.bin", "no group begins here")]
)
def test_every_cut_and_every_changed_byte_is_refused(file, message):
    data = (SUITE / file).read_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]):
            with pytest.raises(tmnf.BitstreamError):
                parse_stream(damaged)
    with pytest.raises(tmnf.BitstreamError, match=message):
        parse_stream(data + b"\n")


def test_an_unknown_prior_is_named():
    with pytest.raises(tmnf.BitstreamError, match="needs the prior 0000abcd, which this TMNF does not ship"):
        tmnf.decode(altered(coded("r03"), "header", prior_id=0xABCD))


@pytest.mark.parametrize(
    ("at", "value", "message"),
    [
        (0, 0x70, "not a TMNF stream"),
        (4, 3, "a newer TMNF is needed"),
        (6, 0x90, "profile_idc at bit 48: 9 is outside"),
    ],
)
def test_other_formats_are_named(at, value, message):
    data = (SUITE / "v2_one_point.bin").read_bytes()
    with pytest.raises(tmnf.BitstreamError, match=message):
        tmnf.decode(resealed(data[:at] + bytes([value]) + data[at + 1 :]))


def with_unit(data, place, unit):
    return changes.units(lambda old: [*old[:place], unit, *old[place:]])(data)


def test_an_unknown_unit_is_skipped_anywhere_if_its_type_allows_that():
    data = (SUITE / "v2_reference_slices.bin").read_bytes()
    (group,) = raw_groups(data)
    for place in range(len(group.units) + 1):
        assert parse_stream(with_unit(data, place, RawUnit(230, b"\1\2\3"))) == parse_stream(data)
    for unit_type in set(range(FIRST_SKIPPABLE, 256)) - set(UNITS):
        assert parse_stream(with_unit(data, 1, RawUnit(unit_type, b""))) == parse_stream(data)


def test_a_required_tool_that_the_decoder_lacks_is_named():
    data = (SUITE / "v2_one_point.bin").read_bytes()
    for unit_type in set(range(FIRST_SKIPPABLE)) - set(UNITS):
        with pytest.raises(tmnf.BitstreamError, match=f"needs coding tool {unit_type}, which this TMNF lacks"):
            tmnf.decode(with_unit(data, 1, RawUnit(unit_type, b"\0")))


def test_a_las_header_belongs_to_its_frame_and_comes_once():
    data = (SUITE / "v2_one_point.bin").read_bytes()
    unit = RawUnit.of(syntax.LasHeader(las_header_bytes=b"described"))
    described = with_unit(data, 1, unit)
    assert [next(decode_frames(parse_stream(each))).las_header for each in (data, described)] == [None, b"described"]
    with pytest.raises(tmnf.BitstreamError, match="the las_header unit comes twice"):
        parse_stream(with_unit(described, 3, unit))
