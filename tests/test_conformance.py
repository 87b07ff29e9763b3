"""The suite, and the command that runs a decoder on it."""

import ast
import json
import re
import runpy
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import coverage
import msgspec
import pytest
from codec_bench import ROOT, SUITE

import tmnf
from suite.mutations import REFUSAL, damaged_streams, refusal_of
from tmnf.bitstream import syntax
from tmnf.bitstream.container import parse_stream
from tmnf.bitstream.elements import elements_of
from tmnf.cli import dec
from tmnf.conformance.manifest import Manifest, read_manifest
from tmnf.decoder.stream import decode_frames

MANIFEST = read_manifest(SUITE)
SPECIFICATION = (ROOT / "docs" / "bitstream.md").read_text("utf-8")


def data_of(entry):
    return (SUITE / entry.file).read_bytes()


@pytest.fixture
def small_suite(tmp_path, monkeypatch):
    """In a folder whose name would harm a shell."""
    monkeypatch.chdir(tmp_path)
    folder, kept = tmp_path / "a b;$(c)", ("lossless.bin", "group_lossless.bin", "invalid_hash.bin")
    folder.mkdir()
    for name in kept:
        shutil.copy(SUITE / name, folder)
    entries = ([entry for entry in part if entry.file in kept] for part in (MANIFEST.valid, MANIFEST.invalid))
    (folder / "manifest.json").write_bytes(msgspec.json.encode(Manifest(*entries)))
    return folder


def test_the_suite_is_whole_and_small():
    listed = {entry.file for entry in (*MANIFEST.valid, *MANIFEST.invalid)}
    assert listed == {path.name for path in SUITE.glob("*.bin")}
    assert sum(path.stat().st_size for path in SUITE.rglob("*")) < 3_000_000
    assert {entry.level for entry in MANIFEST.valid} == {1, 2, 3, 4}


@pytest.mark.parametrize("entry", MANIFEST.invalid, ids=lambda entry: entry.file)
def test_an_invalid_stream_is_refused_for_its_own_fault(entry):
    with pytest.raises(tmnf.BitstreamError) as refusal:
        tmnf.decode_frames(data_of(entry))
    assert REFUSAL.fullmatch(str(refusal.value))
    assert (refusal.value.element, refusal.value.clause) == (entry.element, entry.clause)
    assert re.search(rf"^#+ {entry.clause} ", SPECIFICATION, re.M) and f"**{entry.element}**" in SPECIFICATION


def test_a_refusal_gives_the_offset_of_the_element_in_its_own_frame():
    data = (SUITE / "invalid_hash_of_last_frame.bin").read_bytes()
    with pytest.raises(tmnf.BitstreamError, match=f"^reconstruction_hash at bit {8 * (len(data) - 10)}: "):
        tmnf.decode_frames(data)


def test_the_valid_streams_have_every_element_and_both_values_of_every_flag():
    seen = {}
    for entry in MANIFEST.valid:
        parse_stream(data_of(entry), lambda _, name, value: seen.setdefault(name.split("[")[0], set()).add(value))
    structures = [kind for kind in vars(syntax).values() if getattr(kind, "clause", "9") != "9"]
    names = {name for kind in structures for name, e in elements_of(kind).items() if isinstance(e.descriptor, str)}
    assert set(seen) == names
    assert [name for name in names if name.endswith("_flag") and seen[name] != {0, 1}] == []
    assert seen["leaf_size_log2"] == set(range(7)) and seen["unit_type"] == set(range(1, 10))


def test_the_valid_streams_have_each_kind_of_frame_at_each_leaf_size():
    streams = [parse_stream(data_of(entry)) for entry in MANIFEST.valid]
    frames = [(s.header.leaf_size_log2, frame) for s in streams if s.header.prior_id for frame in s.frames]
    kinds = {(size_log2, bool(frame.motion), bool(frame.z)) for size_log2, frame in frames}
    assert kinds >= {(n, predicted, n > 0) for n in range(4) for predicted in (False, True)}
    named = [
        stream for entry, stream in zip(MANIFEST.valid, streams, strict=True) if re.match("group|.*motion", entry.file)
    ]
    assert [len(stream.groups) for stream in named] == [1] * 9


def test_the_suite_takes_every_branch_of_the_decoding_process(tmp_path):
    files = [
        *(ROOT / "tmnf" / "decoder").glob("*.py"),
        *(ROOT / "tmnf" / "profiles").glob("*/decoding/*.py"),
        *(ROOT / "tmnf" / "profiles" / "main" / name for name in ("sparse.py", "motion.py")),
        *(ROOT / "tmnf" / "networks" / name for name in ("mixing.py", "reference.py")),
    ]
    tracer = coverage.Coverage(data_file=None, branch=True, include=list(map(str, files)), config_file=False)
    with tracer.collect():
        for entry in MANIFEST.valid:
            tmnf.decode_frames(data_of(entry), threads=1)
        list(decode_frames(parse_stream((SUITE / "two_groups.bin").read_bytes()), threads=1, indices=range(3, 4)))
        for entry in MANIFEST.invalid:
            with pytest.raises(tmnf.BitstreamError):
                tmnf.decode_frames(data_of(entry), threads=1)
    tracer.json_report(list(map(str, files)), outfile=str(tmp_path / "coverage.json"))
    report = json.loads((tmp_path / "coverage.json").read_text())["files"]
    functions = {
        f"{file} {name}": found for file in report for name, found in report[file]["functions"].items() if name
    }
    missed = {name: found["missing_lines"] + found["missing_branches"] for name, found in functions.items()}
    assert len(functions) > 40 and {name: lines for name, lines in missed.items() if lines} == {}


def test_the_independent_decoder_passes_the_suite(capsys):
    decoder = ROOT / "tools" / "independent_decoder"
    command = f"'{sys.executable}' '{decoder}' {{bitstream}} {{output}}"
    status = dec.main(["--conformance", str(SUITE), "--decoder", command, "--json"])
    report = json.loads(capsys.readouterr().out)
    assert [result for result in report["streams"] if result["verdict"] != "pass"] == []
    assert status == 0 and report["passed"] == len(MANIFEST.valid) + len(MANIFEST.invalid)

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
    refusals = [refusal_of(entry, data) for entry, data in damaged_streams(SUITE, range(400))]
    assert None in refusals and len({refusal.split()[0] for refusal in refusals if refusal}) > 15


def test_the_tool_keeps_existing_streams_and_makes_missing_ones(tmp_path, monkeypatch, capsys):
    tool = runpy.run_path(str(ROOT / "tools" / "make_bitstreams.py"))
    for recipes, kept in [(tool["VALID"], {"lossless", "one_point", "r03"}), (tool["INVALID"], {"hash"})]:
        assert len(recipes) in (len(MANIFEST.valid), len(MANIFEST.invalid))
        for name in set(recipes) - kept:
            monkeypatch.delitem(recipes, name)
    shutil.copy(SUITE / "r03.bin", tmp_path)
    shutil.copy(SUITE / "r05.bin", tmp_path / "lossless.bin")
    assert tool["main"](["--folder", str(tmp_path)]) == 0
    assert capsys.readouterr().out == "wrote one_point.bin\nwrote invalid_hash.bin\n"
    assert (tmp_path / "lossless.bin").read_bytes() == (SUITE / "r05.bin").read_bytes()
    assert tool["main"](["--folder", str(tmp_path), "--replace", "lossless.bin"]) == 0
    assert read_manifest(tmp_path).valid[1].frames == next(e for e in MANIFEST.valid if e.file == "lossless.bin").frames
    shutil.copy(SUITE / "r05.bin", tmp_path / "lossless.bin")
    assert tool["main"](["--folder", str(tmp_path)]) == 1 and "not what the manifest" in capsys.readouterr().err
