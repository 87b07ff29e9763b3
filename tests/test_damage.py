"""Damage stays within its group: tmnf-dec writes the other groups, and names the frames that are lost."""

import itertools
import json
import re
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from codec_bench import SUITE

import tmnf
from suite import changes
from suite.raw import RawUnit, raw_groups
from tmnf.bitstream import parsing, syntax
from tmnf.bitstream.elements import write
from tmnf.bitstream.writing import SIGNATURE
from tmnf.cli import dec
from tmnf.cloud.ply import read_ply
from tmnf.conformance.manifest import cloud_hash, read_manifest

pytestmark = pytest.mark.usefixtures("short_search")

ENTRY = next(entry for entry in read_manifest(SUITE).valid if entry.file == "v2_three_groups.bin")
WHOLE = (SUITE / ENTRY.file).read_bytes()
GROUPS = [group.sealed() for group in raw_groups(WHOLE)]
ENDS = list(itertools.accumulate(map(len, GROUPS)))
NUMBERS = [{10, 11}, {12, 13}, {14, 15}]
HASHES = dict(enumerate(ENTRY.frames, ENTRY.first_frame))


def flipped(bit):
    damaged = bytearray(WHOLE)
    damaged[bit // 8] ^= 128 >> bit % 8
    return bytes(damaged)


def frames_of(groups):
    return set().union(*(NUMBERS[index] for index in groups))


@pytest.fixture
def decode(tmp_path, capsys):
    """Give a function that runs tmnf-dec, checks the files' points, and tells what was written and said."""

    def run(data, *options):
        (tmp_path / "s.bin").write_bytes(data)
        status = dec.main(["-b", str(tmp_path / "s.bin"), "-o", str(tmp_path / "%d.ply"), "--threads", "1", *options])
        written = set()
        for path in tmp_path.glob("*.ply"):
            assert cloud_hash(read_ply(path).points) == HASHES[int(path.stem)]
            written.add(int(path.stem))
            path.unlink()
        out, err = capsys.readouterr()
        runs = re.findall(r"frames? (\d+)(?: to (\d+))? (?:is|are) lost", err)
        named = {number for first, last in runs for number in range(int(first), int(last or first) + 1)}
        return SimpleNamespace(outcome=(status, written, named), out=out, err=err)

    return run


def damaged_outcome(intact_groups):
    written = frames_of(intact_groups)
    return 1, written, set(HASHES) - written


def test_the_whole_stream_gives_all_its_frames(decode):
    assert decode(WHOLE).outcome == (0, set(HASHES), set())


@pytest.mark.parametrize("index", range(3))
def test_every_flipped_bit_loses_its_own_group_alone(index, decode):
    others = [group for at, group in enumerate(parsing.parse_stream(WHOLE).groups) if at != index]
    bits = range(8 * (ENDS[index] - len(GROUPS[index])), 8 * ENDS[index])
    for bit in bits:
        stream = parsing.salvage_stream(flipped(bit))
        assert list(stream.groups) == others and [set(loss.numbers) for loss in stream.losses] == [NUMBERS[index]]
    # The command works from these groups and losses alone, so a share of the bits is enough for it.
    for bit in bits[::19]:
        assert decode(flipped(bit)).outcome == damaged_outcome({0, 1, 2} - {index})


def test_every_cut_keeps_the_groups_before_it(decode):
    for size in range(len(WHOLE)):
        intact = [index for index, end in enumerate(ENDS) if end <= size]
        # Without an intact group, nothing tells the frames' numbers.
        assert decode(WHOLE[:size]).outcome == (damaged_outcome(intact) if intact else (1, set(), set()))


@pytest.mark.parametrize("index", range(3))
def test_a_group_that_lacks_its_start_or_its_end_is_lost_alone(index, decode):
    for part in (GROUPS[index][:30], GROUPS[index][30:]):
        data = b"".join([*GROUPS[:index], part, *GROUPS[index + 1 :]])
        assert decode(data).outcome == damaged_outcome({0, 1, 2} - {index})


ORDERS = [order for count in (1, 2, 3) for order in itertools.product(range(3), repeat=count) if order != (0, 1, 2)]


@pytest.mark.parametrize("order", [*ORDERS, (0, 0, 1, 2), (0, 1, 2, 1), (0, 1, 2, 0, 1, 2)], ids=str)
def test_dropped_repeated_and_swapped_groups_lose_only_the_frames_that_are_absent(order, decode):
    data = b"".join(GROUPS[index] for index in order)
    assert decode(data).outcome == damaged_outcome(order)
    with pytest.raises(tmnf.BitstreamError):
        tmnf.decode_frames(data)


@pytest.mark.parametrize("stray", [b"\n", SIGNATURE, (SUITE / "v2_reference_slices.bin").read_bytes()], ids=len)
def test_stray_bytes_and_another_streams_group_lose_no_frame(stray, decode):
    result = decode(GROUPS[0] + stray + GROUPS[1] + GROUPS[2])
    assert result.outcome == damaged_outcome([0, 1, 2]) and "no frame is lost" in result.err


@pytest.mark.parametrize(
    ("change", "lost", "cause"),
    [
        (changes.group_header(1, prior_id=0), {12, 13}, "needs the prior 00000000"),
        (changes.units(lambda old: [RawUnit(100, b""), *old], 1), {12, 13}, "needs coding tool 100"),
        (changes.slice_units(frame=1, group=1, pitch=syntax.Pitch(pitch=(2, 1, 1))), {13}, "reconstruction_hash"),
    ],
)
def test_a_group_with_a_right_checksum_is_lost_from_its_fault_on(change, lost, cause, decode):
    result = decode(change(WHOLE))
    assert result.outcome == (1, set(HASHES) - lost, lost) and cause in result.err


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ("--first-frame 14", (0, {14, 15}, set())),
        ("--first-frame 15", (0, {15}, set())),
        ("--first-frame 10 --frames 2", (0, {10, 11}, set())),
        ("--first-frame 11 --frames 2", (1, {11}, {12})),
        ("--first-frame 13", (1, {14, 15}, {13})),
        ("--first-frame 12 --frames 2", (1, set(), {12, 13})),
    ],
)
def test_a_selection_fails_only_if_it_has_a_lost_frame(options, outcome, decode):
    assert decode(flipped(8 * ENDS[0] + 200), *options.split()).outcome == outcome


def test_a_wrong_attribute_loses_its_frame_unless_the_geometry_alone_is_wanted(tmp_path, capsys):
    def with_a_wrong_hash(old):
        return [*old[:-2], old[-2]._replace(payload=bytes(4)), old[-1]]

    (tmp_path / "s.bin").write_bytes(
        changes.units(with_a_wrong_hash)((SUITE / "v2_attribute_sequence.bin").read_bytes())
    )
    for options, status, numbers in [([], 1, [3, 4, 6]), (["--geometry-only"], 0, [3, 4, 5, 6])]:
        assert dec.main(["-b", str(tmp_path / "s.bin"), "--threads", "1", "--json", *options]) == status
        out, err = capsys.readouterr()
        assert [frame["number"] for frame in json.loads(out)["frames"]] == numbers
        assert ("frame 5 is lost: attribute_hash" in err) == bool(status)


def test_a_stream_inside_a_damaged_groups_unit_is_not_taken_for_a_frame(decode):
    data = (SUITE / "v2_skipped_units.bin").read_bytes()
    assert (SUITE / "v2_one_point.bin").read_bytes() in data
    assert decode(b"?" + data[1:]).outcome == damaged_outcome([1, 2])


def test_the_summary_lists_the_lost_frames(decode):
    summary = json.loads(decode(flipped(8 * ENDS[0] + 200), "--json").out)
    assert [frame["number"] for frame in summary["frames"]] == [10, 11, 14, 15]
    assert [(loss["first_frame"], loss["frames"]) for loss in summary["lost"]] == [(12, 2)]


def test_the_search_for_groups_stays_linear(monkeypatch):
    checked = []

    def crc32(data):
        checked.append(len(data))
        return zlib.crc32(data)

    monkeypatch.setattr(parsing, "zlib", SimpleNamespace(crc32=crc32))
    for count in (1000, 8000):
        # Each false signature claims a group of half the stream, so checking them all would take quadratic time.
        data = GROUPS[0] + (SIGNATURE + write(syntax.GroupSize(group_size=4 * count))) * count
        checked.clear()
        assert len(parsing.salvage_stream(data).groups) == 1
        assert len(data) < sum(checked) < 70 * len(data)


def test_many_damaged_groups_do_not_end_the_search():
    stream = parsing.salvage_stream(GROUPS[0] + (GROUPS[1][:-1] + b"?") * 500 + GROUPS[2])
    assert [set(group.numbers) for group in stream.groups] == [NUMBERS[0], NUMBERS[2]]


def test_a_stream_holds_more_than_1024_frames():
    frames = [np.array([[number % 2, number % 3 // 2, 1]]) for number in range(1030)]
    data = tmnf.encode_frames(frames, "lossless", preset="fast", gop=1024, threads=1)
    assert [len(group.frames) for group in parsing.parse_stream(data).groups] == [1024, 6]
    assert np.array_equal(tmnf.decode_frames(data, threads=1), frames)
