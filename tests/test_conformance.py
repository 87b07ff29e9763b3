"""The suite, and the command that runs a decoder on it."""

import ast
import contextlib
import hashlib
import json
import re
import runpy
import shutil
import struct
import sys
from pathlib import Path
from xml.etree import ElementTree

import coverage
import msgspec
import numpy as np
import pytest
from codec_bench import ROOT, SUITE

import tmnf
from independent_decoder import command as independent
from suite.mutations import REFUSAL, damaged_streams, refusal_of
from tmnf.bitstream import attribute_syntax, sweep_syntax, syntax
from tmnf.bitstream.elements import elements_of
from tmnf.bitstream.parsing import parse_stream, salvage_stream
from tmnf.bitstream.units import UNITS
from tmnf.bitstream.version1 import Version1Header
from tmnf.cli import dec
from tmnf.cloud.ply import read_ply
from tmnf.conformance import verdicts
from tmnf.conformance.manifest import Manifest, read_manifest, records_hash
from tmnf.decoder.stream import decode_frames
from tmnf.process.run import Failed

MANIFEST = read_manifest(SUITE)
SPECIFICATION = (ROOT / "docs" / "bitstream.md").read_text("utf-8")


def data_of(entry):
    return (SUITE / entry.file).read_bytes()


def copy_of_the_suite(folder, *kept):
    folder.mkdir()
    for name in kept:
        shutil.copy(SUITE / name, folder)
    entries = ([entry for entry in part if entry.file in kept] for part in (MANIFEST.valid, MANIFEST.invalid))
    (folder / "manifest.json").write_bytes(msgspec.json.encode(Manifest(*entries)))
    return folder


@pytest.fixture
def small_suite(tmp_path, monkeypatch):
    """Put three streams in a folder whose name would harm a shell."""
    monkeypatch.chdir(tmp_path)
    return copy_of_the_suite(tmp_path / "a b;$(c)", "lossless.bin", "group_lossless.bin", "invalid_hash.bin")


def test_the_suite_is_whole_and_small():
    listed = {entry.file for entry in (*MANIFEST.valid, *MANIFEST.invalid)}
    assert listed == {path.name for path in SUITE.glob("*.bin")}
    assert sum(path.stat().st_size for path in SUITE.rglob("*")) < 3_000_000
    assert {entry.level for entry in MANIFEST.valid} == {1, 2, 3, 4}
    assert all(data_of(entry)[4] == entry.version for entry in MANIFEST.valid)


def test_a_released_manifest_is_one_of_version_1_without_attributes(small_suite):
    path = small_suite / "manifest.json"
    before = read_manifest(small_suite)
    released, count = re.subn(r',"version":1|,"records":\[]|,"in_attributes":false', "", path.read_text())
    path.write_text(released)
    assert count == 6 and read_manifest(small_suite) == before


@pytest.mark.parametrize("entry", MANIFEST.invalid, ids=lambda entry: entry.file)
def test_an_invalid_stream_is_refused_for_its_own_fault(entry):
    with pytest.raises(tmnf.BitstreamError) as refusal:
        tmnf.decode_clouds(data_of(entry))
    assert REFUSAL.fullmatch(str(refusal.value))
    assert (refusal.value.element.partition("[")[0], refusal.value.clause) == (entry.element, entry.clause)
    assert re.search(rf"^#+ {entry.clause} ", SPECIFICATION, re.M) and f"**{entry.element}**" in SPECIFICATION


def test_a_fault_of_an_earlier_scaling_has_the_offset_of_that_unit():
    data = (SUITE / "v2_invalid_binary32_overflow.bin").read_bytes()
    offsets = {}
    parse_stream(data, lambda offset, name, _: offsets.setdefault(name, offset))
    with pytest.raises(tmnf.BitstreamError, match=f"^binary32_flag at bit {offsets['binary32_flag']}: "):
        tmnf.decode(data)
    assert offsets["scaling_index"] > offsets["binary32_flag"]


def test_a_refusal_gives_the_offset_of_the_element_in_its_own_frame():
    data = (SUITE / "invalid_hash_of_last_frame.bin").read_bytes()
    with pytest.raises(tmnf.BitstreamError, match=f"^reconstruction_hash at bit {8 * (len(data) - 10)}: "):
        tmnf.decode_frames(data)


@pytest.mark.parametrize("entry", [each for each in MANIFEST.invalid if each.clause == "13.3"], ids=lambda e: e.file)
def test_a_fault_in_a_model_leaves_the_geometry_intact(entry):
    assert entry.in_attributes and len(tmnf.decode(data_of(entry)))


def test_a_fault_of_a_later_attribute_has_the_offset_of_that_unit():
    data = (SUITE / "v2_invalid_name_twice.bin").read_bytes()
    last_offsets = {}
    parse_stream(data, lambda offset, name, _: last_offsets.update({name: offset}))
    with pytest.raises(tmnf.BitstreamError, match=f"^attribute_name at bit {last_offsets['attribute_name']}: "):
        tmnf.decode_cloud(data)


def test_a_ramp_keeps_the_sign_of_zero():
    values = tmnf.decode_cloud((SUITE / "v2_attribute_mappings.bin").read_bytes()).attributes["minus_zero"]
    assert np.signbit(values).all() and not values.any()


def test_the_records_hash_is_as_documented():
    points = np.array([[2, 0, 0], [1, 0, 0]])
    columns = {"b c": np.array([-np.nan, -0.0], "f4"), "a": np.array([True, False])}
    records = [struct.pack("<4dQ", 2, 0, 0, 1, 0x7FF8 << 48), struct.pack("<5d", 1, 0, 0, 0, 0)]
    assert records_hash(points, columns) == hashlib.sha256(b"a b_c\n" + b"".join(sorted(records))).hexdigest()


def values_by_element(entries):
    seen = {}
    for entry in entries:
        parse_stream(data_of(entry), lambda _, name, value: seen.setdefault(name.split("[")[0], set()).add(value))
    return seen


def element_names(structures):
    return {name for kind in structures for name, e in elements_of(kind).items() if isinstance(e.descriptor, str)}


def test_the_valid_streams_have_every_element_and_both_values_of_every_flag():
    seen = values_by_element(MANIFEST.valid)
    defined = (Version1Header, *vars(syntax).values(), *vars(attribute_syntax).values(), *vars(sweep_syntax).values())
    names = element_names(kind for kind in defined if hasattr(kind, "clause"))
    assert set(seen) == names
    assert [name for name in names if name.endswith("_flag") and seen[name] != {0, 1}] == []
    assert seen["leaf_size_log2"] == set(range(7)) and seen["remainder_mode"] == {0, 1, 2}


def test_the_streams_of_version_2_alone_have_every_unit_and_every_level():
    seen = values_by_element(entry for entry in MANIFEST.valid if entry.version == 2)
    assert seen["unit_type"] > set(UNITS) and seen["level_minus1"] == {0, 1, 2, 3}
    flags = element_names([syntax.GroupHeader, syntax.SliceHeader, syntax.Scaling])
    assert [name for name in flags if name.endswith("_flag") and seen[name] != {0, 1}] == []


def test_the_valid_streams_have_each_kind_of_slice_at_each_leaf_size():
    streams = {entry.file: parse_stream(data_of(entry)) for entry in MANIFEST.valid}
    groups = [group for stream in streams.values() for group in stream.groups if group.header.prior_id]
    slices = [coded for group in groups for frame in group.frames for coded in frame.slices]
    kinds = {(coded.header.leaf_size_log2, bool(coded.motion), bool(coded.z)) for coded in slices}
    assert kinds >= {(n, predicted, n > 0) for n in range(4) for predicted in (False, True)}
    assert [len(stream.groups) for file, stream in streams.items() if re.match("group|.*motion", file)] == [1] * 9


def test_the_valid_streams_have_each_sample_type_and_each_mapping_of_each_model():
    frames = [frame for entry in MANIFEST.valid for frame in parse_stream(data_of(entry)).frames]
    units = [unit for frame in frames for coded in frame.slices for unit in coded.attributes]
    planes = {(unit.sample_type, unit.delta_flag) for unit in units if not unit.attribute_coding}
    assert len(planes) == 2 * len(attribute_syntax.SAMPLE_TYPES)
    modelled = [unit for unit in units if unit.attribute_coding]
    assert len({(unit.attribute_coding, unit.mapping_idc) for unit in modelled}) == 2 * 3
    forms = {(unit.attribute_coding, unit.colour_flag, unit.bit_depth_minus1 + 1) for unit in modelled}
    assert forms >= {(coding, colour, bits) for coding in (1, 2) for colour in (0, 1) for bits in (8, 16)}


def test_the_suite_takes_every_branch_of_the_decoding_process(tmp_path):
    patterns = """
        bitstream/parsing.py bitstream/version?.py decoder/stream.py networks/mixing.py networks/reference.py
        profiles/*/decoding/*.py profiles/main/sparse*.py profiles/main/motion.py
        profiles/main/sweep/*.py
        profiles/shared/output.py profiles/shared/remainders.py profiles/shared/voxels.py
        attributes/decoding.py attributes/byte_planes.py
    """
    files = [path for pattern in patterns.split() for path in (ROOT / "tmnf").glob(pattern)]
    tracer = coverage.Coverage(data_file=None, branch=True, include=list(map(str, files)), config_file=False)
    with tracer.collect():
        for entry in MANIFEST.valid:
            tmnf.decode_clouds(data_of(entry), threads=1)
        for entry in MANIFEST.invalid:
            with pytest.raises(tmnf.BitstreamError):
                tmnf.decode_clouds(data_of(entry), threads=1)
            with contextlib.suppress(tmnf.BitstreamError):
                list(decode_frames(salvage_stream(data_of(entry)), threads=1, on_loss=lambda _: None))
        damaged = salvage_stream((SUITE / "v2_invalid_checksum.bin").read_bytes())
        list(decode_frames(damaged, threads=1, numbers=damaged.numbers[-1:]))
    tracer.json_report(list(map(str, files)), outfile=str(tmp_path / "coverage.json"))
    report = json.loads((tmp_path / "coverage.json").read_text())["files"]
    functions = {
        f"{file} {name}": found for file in report for name, found in report[file]["functions"].items() if name
    }
    missed = {name: found["missing_lines"] + found["missing_branches"] for name, found in functions.items()}
    of_the_encoder = (" remainders_unit", " cropped", " planes_of", " differences_pay", " compress")
    assert len(functions) > 70
    assert {name: lines for name, lines in missed.items() if lines and not name.endswith(of_the_encoder)} == {}


def test_the_independent_decoder_passes_the_suite(monkeypatch):
    def run_in_this_process(words, log, *_):
        monkeypatch.setattr(sys, "argv", words)
        with log.with_suffix(".err").open("w") as errors, contextlib.redirect_stderr(errors):
            if status := independent.main():
                raise Failed(status)

    monkeypatch.setattr(verdicts, "run_command", run_in_this_process)
    results = list(verdicts.run_suite(SUITE, ["decoder", "{bitstream}", "{output}"], 4, timeout=120, jobs=1))
    assert [result for result in results if result.verdict != "pass"] == []
    assert len(results) == len(MANIFEST.valid) + len(MANIFEST.invalid)


def test_the_independent_decoder_is_a_command_that_needs_only_numpy(small_suite):
    decoder = ROOT / "tools" / "independent_decoder"
    command = f"'{sys.executable}' '{decoder}' {{bitstream}} {{output}}"
    assert dec.main(["--conformance", str(small_suite), "--decoder", command]) == 0

    nodes = [node for path in decoder.glob("*.py") for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {"numpy", "independent_decoder"}


def test_the_own_decoder_is_the_default(small_suite, capsys):
    assert dec.main(["--conformance", str(small_suite)]) == 0
    *lines, total = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["pass"] * 3 and total == "3 of 3 streams passed"


WRAPPER = """
import os, sys, time, tmnf
from pathlib import Path
from tmnf.cloud.ply import write_ply
fault, bitstream, output = sys.argv[1:]
if fault == "abort": os.abort()
if fault == "traceback": raise ValueError("<oops>")
if fault == "hang": time.sleep(60)
if fault == "idle": sys.exit(0)
if fault == "refuse": sys.exit("no")
try:
    frames = tmnf.decode_frames(Path(bitstream).read_bytes())
except tmnf.TmnfError:
    sys.exit(2)
for number, points in enumerate(frames, 2**31 - 1):
    changed = {"reverse": points[::-1], "drop": points[1:], "repeat": points[[0, *range(len(points))]]}[fault]
    write_ply(Path(output.replace("%04d", str(number))), changed)
"""


@pytest.mark.parametrize(
    ("fault", "valid", "invalid"),
    [
        ("reverse", "pass", "pass"),
        ("drop", "mismatch", "pass"),
        ("repeat", "mismatch", "pass"),
        ("refuse", "mismatch", "pass"),
        ("idle", "mismatch", "wrongly accepted"),
        ("abort", "crash", "crash"),
        ("traceback", "crash", "crash"),
        ("hang", "timeout", "timeout"),
    ],
)
def test_each_fault_of_a_decoder_gets_its_verdict(fault, valid, invalid, small_suite, capsys):
    Path("my decoder.py").write_text(WRAPPER)
    command = f"'{sys.executable}' 'my decoder.py' {fault} {{bitstream}} {{output}}"
    options = ["--timeout", "0.3" if fault == "hang" else "60", "--junit", "report.xml", "--json"]
    status = dec.main(["--conformance", str(small_suite), "--decoder", command, *options])
    verdicts = [result["verdict"] for result in json.loads(capsys.readouterr().out)["streams"]]
    assert verdicts == [valid, valid, invalid] and status == (fault != "reverse")
    junit = ElementTree.parse("report.xml").getroot()
    assert [case[0].get("type") if len(case) else "pass" for case in junit] == verdicts
    assert int(junit.get("failures")) + int(junit.get("errors")) == 3 - verdicts.count("pass")


RECOLOURING_WRAPPER = """
import sys, tmnf
from pathlib import Path
from tmnf.cloud.ply import write_ply
fault, bitstream, output = sys.argv[1:]
try:
    cloud = tmnf.decode_cloud(Path(bitstream).read_bytes(), threads=1)
except tmnf.TmnfError:
    sys.exit(0 if fault == "drop" else 2)
points, columns = cloud.points, {name: cloud.attributes[name].astype("f8") for name in reversed(cloud.attributes)}
if fault == "drop": columns = {}
if fault == "change": columns["blue"][5] += 1
if fault == "swap": columns["red"], columns["blue"] = columns["blue"], columns["red"]
if fault != "misplace": points = points[::-1]
write_ply(Path(output), points, {name: values[::-1] for name, values in columns.items()})
"""


@pytest.mark.parametrize(
    ("fault", "options", "verdicts"),
    [
        ("none", [], ["pass", "pass"]),
        ("change", [], ["mismatch", "pass"]),
        ("swap", [], ["mismatch", "pass"]),
        ("misplace", [], ["mismatch", "pass"]),
        ("drop", [], ["mismatch", "wrongly accepted"]),
        ("drop", ["--geometry-only"], ["pass"]),
        (None, ["--geometry-only"], ["pass"]),
    ],
)
def test_attributes_are_judged_by_their_values_alone(fault, options, verdicts, tmp_path, capsys):
    suite = copy_of_the_suite(tmp_path / "suite", "v2_attribute_units_first.bin", "v2_invalid_attribute_hash.bin")
    (tmp_path / "decoder.py").write_text(RECOLOURING_WRAPPER)
    command = f"'{sys.executable}' '{tmp_path / 'decoder.py'}' {fault} {{bitstream}} {{output}}"
    dec.main(["--conformance", str(suite), "--json", *options, *(["--decoder", command] if fault else [])])
    assert [result["verdict"] for result in json.loads(capsys.readouterr().out)["streams"]] == verdicts


def test_the_attributes_survive_the_own_decoders_files(tmp_path):
    for entry in (entry for entry in MANIFEST.valid if entry.records and entry.first_frame is None):
        assert dec.main(["-b", str(SUITE / entry.file), "-o", str(tmp_path / "decoded.ply"), "--threads", "1"]) == 0
        cloud = read_ply(tmp_path / "decoded.ply")
        assert (records_hash(cloud.points, cloud.attributes),) == entry.records, entry.file


def test_a_bad_suite_or_command_is_named(small_suite, capsys):
    for command, message in [
        ("cat {bitstream}", "has no {output}"),
        ("nowhere {bitstream} {output}", "not a program"),
        ("'", "quotation"),
    ]:
        assert dec.main(["--conformance", str(small_suite), "--decoder", command]) == 1
        assert message in capsys.readouterr().err
    (small_suite / "lossless.bin").write_bytes(b"")
    assert dec.main(["--conformance", str(small_suite)]) == 1 and "suite is damaged" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        dec.main("-b s.bin --junit report.xml".split())
    assert "--junit goes with --conformance" in capsys.readouterr().err


def test_a_higher_level_is_refused_from_the_header(capsys):
    assert dec.main(["-b", str(SUITE / "quantised.bin"), "--max-level", "3"]) == 0
    assert dec.main(["-b", str(SUITE / "quantised.bin"), "--max-level", "2", "--trace"]) == 1
    out, err = capsys.readouterr()
    assert (
        "level_minus1 at bit 110: the stream has level 3, and at most 2 is allowed" in err and "leaf_count" not in out
    )


def test_a_share_of_the_damaged_streams_gives_the_right_points_or_one_line():
    entries = {entry for entry in MANIFEST.valid if entry.level == 1}
    streams = list(damaged_streams(SUITE, range(4 * len(entries))))
    refusals = [refusal_of(entry, data) for entry, data in streams]
    assert {entry for entry, _ in streams} == entries
    assert None in refusals and len({refusal.split()[0] for refusal in refusals if refusal}) > 15


def test_the_tool_keeps_existing_streams_and_makes_missing_ones(small_suite, monkeypatch, capsys):
    tool = runpy.run_path(str(ROOT / "tools" / "make_bitstreams.py"))
    tables = [tool[name] for name in ("VALID", "INVALID", "INVALID_SCANS", "INVALID_ATTRIBUTES")]
    assert len(tables[0]) == sum(entry.version == 2 for entry in MANIFEST.valid)
    assert sum(map(len, tables[1:])) == sum(entry.version == 2 for entry in MANIFEST.invalid)
    assert len(tables[3]) == sum(entry.in_attributes for entry in MANIFEST.invalid)
    for recipes, kept in zip(tables, [{"one_point", "pitch"}, {"no_hash"}, set(), set()], strict=True):
        for name in set(recipes) - kept:
            monkeypatch.delitem(recipes, name)

    def run(*options):
        return tool["main"](["--folder", str(small_suite), *options])

    shutil.copy(SUITE / "v2_crop.bin", small_suite / "v2_pitch.bin")
    assert run() == 0
    assert capsys.readouterr().out == "wrote v2_one_point.bin\nwrote v2_invalid_no_hash.bin\n"
    assert (small_suite / "v2_pitch.bin").read_bytes() == (SUITE / "v2_crop.bin").read_bytes()
    assert run("--replace", "all") == 0
    made = read_manifest(small_suite)
    assert len(made.valid) == 4 and set(made.valid) < set(MANIFEST.valid)
    assert len(made.invalid) == 2 and set(made.invalid) < set(MANIFEST.invalid)
    assert run("--replace", "lossless.bin") == 1 and "no recipe for lossless.bin" in capsys.readouterr().err
    for file in ("v2_pitch.bin", "lossless.bin"):
        shutil.copy(SUITE / "r05.bin", small_suite / file)
        assert run() == 1 and f"{file}: it or its points are not what the manifest" in capsys.readouterr().err
