"""Whole runs of `tmnf-ctc` with the toy codec."""

import hashlib
import json
import os
import re
import shutil
import signal
import sys

import numpy as np
import psutil
import pytest
from ctc_bench import GROUP_TOY, TOY, Bench, ball, wait_for
from scipy.spatial import cKDTree

from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.writing import write_group
from tmnf.cli.ctc import main
from tmnf.cloud.formats import write_cloud
from tmnf.cloud.ply import read_ply, write_ply
from tmnf.decoder.complexity import complexity
from tmnf.metrics.distortion import measure
from tmnf.networks.prior import DEFAULT_PRIOR, load_prior, prior_bytes
from tmnf.process.run import run_command


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("finished") / "100% of it")
    bench.describe(
        codecs={"shuffler": {"base": "toy", "options": "--fault reorder"}},
        run={"toy": "all", "shuffler": ["r01", "r02"]},
        anchors=["shuffler"],
    )
    assert bench.run("--keep-decoded", draws=True) == 0
    return bench


def test_rate_is_the_file_and_distortion_is_the_decoders(finished):
    source = ball(8)
    for row in finished.rows()[:2]:
        folder = finished.out / "jobs/toy/ball_0008" / row["rate_point"]
        decoded = read_ply(folder / "decoded.ply").points
        mse = max(np.mean(cKDTree(a).query(b)[0] ** 2) for a, b in ((source, decoded), (decoded, source)))
        assert float(row["bpp"]) == pytest.approx(8 * (folder / "stream.bin").stat().st_size / len(source))
        assert float(row["d1_psnr"]) == pytest.approx(10 * np.log10(3 * 31**2 / mse))
        assert float(row["d2_psnr"]) > float(row["d1_psnr"])
        assert (row["normals"], row["source"]) == ("estimated-v1", "toy 1.0")
    assert finished.rows()[2]["d1_psnr"] == "inf"
    assert len(list((finished.out / "normals").glob("*.npy"))) == 1


def test_records_hold_hashes_usage_and_the_encoders_summary(finished):
    job = finished.jobs()[0]
    outcome, folder = job["outcome"], finished.out / job["folder"]
    assert outcome["bitstream_sha256"] == hashlib.sha256((folder / "stream.bin").read_bytes()).hexdigest()
    assert outcome["parts"] == {"header": 5, "cells": outcome["bytes"] - 5}
    assert outcome["encoder_summary"] == json.loads((folder / "encoder.log").read_text())
    assert outcome["encoder"].keys() == outcome["decoder"].keys() == {"cpu_s", "wall_s", "peak_mb"}
    assert str(finished.folder) not in (finished.out / "results.csv").read_text()


def test_the_report_compares_with_the_anchor(finished):
    page = (finished.out / "report.html").read_text()
    assert "toy against shuffler" in page
    assert "+0.00 %" in page
    assert "Where the bits went" in page


def test_cross_check(finished, tmp_path, capsys):
    assert main(["--cross-check", str(finished.out), str(finished.out / "run.json")]) == 0
    assert capsys.readouterr().out == "5 of 5 jobs match\n"
    run = json.loads((finished.out / "run.json").read_text())
    run["jobs"][0]["outcome"]["bitstream_sha256"] = "0"
    run["jobs"][0]["fingerprint"]["codec"] = "0"
    run["jobs"][1]["outcome"]["frames"][0]["score"] |= {"d1_psnr": 1.0, "decoded_sha256": "0"}
    run["jobs"][2]["outcome"]["encoder"]["cpu_s"] = 99
    run["jobs"][3] |= {"outcome": None, "failure": {"cause": "x"}}
    del run["jobs"][4]
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert main(["--cross-check", str(finished.out), str(tmp_path)]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert "r01: bitstreams differ" in lines[0] and "different codec" in lines[0]
    assert "r02: decoded clouds differ; D1" in lines[1]
    assert lines[2:] == [
        f"shuffler ball_0008 r01: failed in {tmp_path}",
        "1 of 4 jobs match; 1 more, in one run only, not checked",
    ]


def test_a_cross_check_of_some_jobs_passes_and_one_of_none_does_not(finished, tmp_path, capsys):
    run = json.loads((finished.out / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(run | {"jobs": run["jobs"][:2]}))
    assert main(["--cross-check", str(finished.out), str(tmp_path)]) == 0
    assert capsys.readouterr().out == "2 of 2 jobs match; 3 more, in one run only, not checked\n"
    (tmp_path / "run.json").write_text(json.dumps(run | {"jobs": [run["jobs"][0] | {"folder": "other"}]}))
    assert main(["--cross-check", str(finished.out), str(tmp_path)]) == 1
    assert "no job in common" in capsys.readouterr().err


def test_every_file_that_the_decoder_gets_is_counted(bench, capsys):
    rates = {"one": "--shift 1", "two": "--shift 1 --fault beside", "far": "--shift 1 --fault far"}
    bench.describe(codecs={"toy": TOY | {"rates": rates, "discard": ["*.tmp"]}}, run={"toy": "all"})
    assert bench.run("--no-d2") == 1
    one, two = bench.rows()
    assert (two["rate_point"], two["bytes"]) == ("two", one["bytes"])
    assert "counts 2 files: stream.bin, stream.bin_F.bin" in bench.page()
    (bench.out / "jobs/toy/ball_0008/two/stream.bin_F.bin").write_text("other")
    capsys.readouterr()
    assert bench.run("--no-d2", "--dry-run") == 0
    assert "two (bitstream changed)" in capsys.readouterr().out


def test_a_codec_that_reads_only_ply_gets_other_formats_converted(bench):
    plane = np.indices((16, 16, 1)).reshape(3, -1).T
    write_cloud(bench.data / "plane.xyz", plane)
    sequences = {"plane": {"path": "plane.xyz", "bit_depth": 4, "class": "flat"}}
    bench.describe(codecs={"toy": TOY | {"ply_only": True}}, sequences=sequences, clips=["plane"], run={"toy": ["r02"]})
    assert bench.run("--no-d2") == 0
    (row,) = bench.rows()
    assert (row["points"], row["decoded_points"], row["sequence_class"]) == ("256", "64", "flat")
    # Each decoded point covers one pixel in four.
    assert float(row["see_through"]) == float(bench.rows("frames.csv")[0]["see_through"]) == 0.75
    assert "75.00 %" in bench.page()


def test_a_record_of_a_later_format_is_refused(tmp_path, capsys):
    (tmp_path / "run.json").write_text('{"format_version": 2}')
    assert main(["--cross-check", str(tmp_path), str(tmp_path)]) == 1
    assert "needs a later TMNF" in capsys.readouterr().err


def test_only_changed_jobs_are_due(bench, capsys):
    config, model = bench.folder / "extra.txt", bench.folder / "model"
    model.mkdir()
    for path in (config, model / "weights", model / "notes.md"):
        path.write_text("0")
    (bench.folder / "named.yaml").write_text("model: {prior: prior.bin, log: model/notes.md}")
    (bench.folder / "prior.bin").write_bytes(b"\xff")
    rates = {"r01": "--shift 2 --config={here}/extra.txt", "r02": "--shift 1 --note {here}/named.yaml"}
    toy = TOY | {"rates": rates, "watch": ["{here}/model"], "ignore": ["*.md"]}
    bench.describe(codecs={"toy": toy}, run={"toy": "all"})
    assert bench.run("--no-d2") == 0

    def due(*options):
        capsys.readouterr()
        assert bench.run("--no-d2", "--dry-run", *options) == 0
        return [line.split(" ", 3)[3] for line in capsys.readouterr().out.splitlines() if line.startswith("#")]

    def due_with_changed(path):
        before = path.read_bytes()
        path.write_bytes(before + b"\n")
        found = due()
        path.write_bytes(before)
        return found

    assert due_with_changed(config) == ["r01 (settings changed)"]
    assert due_with_changed(bench.folder / "prior.bin") == ["r02 (settings changed)"]
    assert due_with_changed(bench.folder / "toy.py") == ["r01 (codec changed)", "r02 (codec changed)"]
    assert due_with_changed(model / "weights") == ["r01 (codec changed)", "r02 (codec changed)"]
    assert due_with_changed(model / "notes.md") == []
    assert due_with_changed(bench.data / "ball_0008.ply") == ["r01 (input changed)", "r02 (input changed)"]
    assert due_with_changed(bench.out / "jobs/toy/ball_0008/r02/stream.bin") == ["r02 (bitstream changed)"]
    assert due("--threads", "2", "--rate", "r02") == ["r02 (settings changed)"]
    bench.data = shutil.move(bench.data, bench.folder / "moved")
    assert due() == []

    before = bench.rows()
    config.write_text("1")
    assert bench.run("--no-d2", "--rate", "r01") == 0
    assert len(bench.calls()) == 3
    assert int(bench.rows()[0]["bytes"]) < int(before[0]["bytes"])
    assert bench.rows()[1] == before[1]

    # A curve never mixes two versions of a codec.
    (model / "weights").write_text("1")
    assert bench.run("--no-d2", "--rate", "r01") == 0
    assert [row["rate_point"] for row in bench.rows()] == ["r01"]
    assert "toy has changed" in capsys.readouterr().err


def test_failed_jobs_are_reported_and_the_others_finish(bench, capsys):
    rates = {fault: f"--shift 1 --fault {fault}" for fault in ("crash", "silent", "miscount", "drift")}
    bench.describe(codecs={"toy": TOY | {"rates": rates | {"lossless": "--shift 1", "good": ""}}}, run={"toy": "all"})
    assert bench.run("--no-d2") == 1
    assert [row["rate_point"] for row in bench.rows()] == ["good"]
    errors = capsys.readouterr().err
    for text in (
        "crash: the encoder exited with 1: the toy broke",
        "--fault crash\n  log: " + str(bench.out / "jobs/toy/ball_0008/crash/encoder.err"),
        "the encoder did not write stream.bin",
        "parts add up to",
        "encoder and decoder disagree",
        "the decoded cloud is not the source",
        "5 of the jobs failed",
    ):
        assert text in errors
    assert "the toy broke" in (bench.out / "jobs/toy/ball_0008/crash/encoder.err").read_text()
    assert "the toy broke" in (bench.out / "report.html").read_text()
    bench.run("--no-d2", "--dry-run")
    assert capsys.readouterr().out.count("(failed before)") == 5

    bench.describe(codecs={"toy": TOY | {"rates": {"good": ""}}}, run={"toy": "all"})
    assert bench.run("--no-d2") == 0
    assert "Failed jobs" not in (bench.out / "report.html").read_text()


def test_a_hanging_encoder_times_out(bench, capsys):
    assert bench.run("--variant", f"stuck=toy --gate {bench.folder}", "--timeout", "1") == 1
    assert "the encoder ran for more than 1 s" in capsys.readouterr().err


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("kill", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 130)])
def test_a_killed_run_leaves_no_encoder_and_resumes(bench, kill, status):
    rates = {"r01": "--shift 2", "r02": "--shift 1 --gate {here}"}
    bench.describe(codecs={"toy": TOY | {"rates": rates}}, run={"toy": "all"})
    process = bench.start("--no-d2", "--jobs", "1")
    try:
        wait_for(lambda: len(bench.calls()) == 2)
    finally:
        process.send_signal(kill)
    assert process.wait() == status
    wait_for(lambda: not alive(bench.calls()[1][0]))
    (bench.folder / "open").touch()
    assert bench.run("--no-d2") == 0
    assert [shift for _, _, shift in bench.calls()] == [2, 1, 1]
    assert sorted(path.name for path in (bench.out / "jobs/toy/ball_0008").iterdir()) == ["r01", "r02"]


def test_frames_are_totalled_whether_coded_singly_or_in_groups(tmp_path):
    bench = Bench(tmp_path / "50%d")
    bench.describe(codecs={"grouped": GROUP_TOY}, clips=["ball"], run={"toy": ["r01"], "grouped": ["r01"]}, group=2)
    assert bench.run("--no-d2") == 0
    single, grouped = bench.rows()
    frames = bench.rows("frames.csv")
    assert [row["frames_in_stream"] for row in frames] == ["1", "1", "1", "2", "2", "1"]
    assert (single["sequence"], int(single["points"])) == ("ball_0008-0010", sum(len(ball(r)) for r in (8, 9, 10)))
    assert int(single["bytes"]) == sum(int(row["bytes"]) for row in frames[:3])
    # The toy's stream has a header of one byte.
    assert int(grouped["bytes"]) == int(single["bytes"]) - 1
    assert int(frames[4]["bytes"]) == int(frames[1]["bytes"]) - 1
    assert float(grouped["d1_psnr"]) == pytest.approx(np.mean([float(row["d1_psnr"]) for row in frames[:3]]))
    assert not list(bench.out.rglob("*.ply"))


def test_a_rate_point_that_lacks_a_frame_is_not_totalled(bench):
    bench.describe(clips=["ball_8-9"])
    write_ply(bench.data / "ball_0009.ply", ball(9) + 5000)  # beyond the toy's range
    assert bench.run("--no-d2") == 1
    assert bench.rows() == []
    assert [row["frame"] for row in bench.rows("frames.csv")] == ["8"]


def test_supplied_normals_are_used_in_any_order(bench, capsys):
    points = ball(8)[::-1]
    normals = np.random.default_rng(0).normal(size=points.shape).astype(np.float32)
    columns = dict(zip(("nx", "ny", "nz"), normals.T, strict=True))
    write_ply(bench.data / "ball_0008_n.ply", points, columns)
    bench.describe(sequence={"normals": "set/ball_n/ball_%04d_n.ply"})
    assert bench.run("--keep-decoded") == 0
    decoded = read_ply(bench.out / "jobs/toy/ball_0008/r01/decoded.ply").points
    (row,) = bench.rows()
    assert float(row["d2_psnr"]) == pytest.approx(measure(points, decoded, 31, normals).d2.psnr)
    assert row["normals"].startswith("file-")

    write_ply(bench.data / "ball_0008_n.ply", points + 1, columns)
    assert bench.run() == 1
    assert "its points are not those of the frame" in capsys.readouterr().err


def test_a_variant_passes_its_options_as_text_and_stays_in_its_folder(bench):
    note = "$(echo a); `b` * > c"
    assert bench.run("--no-d2", "--threads", "2", "--variant", f"../<b>x = toy --shift 3 --note '{note}'") == 0
    (job,) = bench.jobs()
    assert (job["codec"], bench.calls()[0][2]) == ("../<b>x", 3)
    assert job["outcome"]["encoder_summary"]["note"] == note
    assert job["outcome"]["encoder_summary"]["threads"] == "2"
    assert [path.name for path in (bench.out / "jobs").iterdir()] == ["%2E.%2F%3Cb%3Ex"]


def test_a_folder_with_the_users_results_is_not_overwritten(bench, capsys):
    bench.out.mkdir()
    (bench.out / "results.csv").write_text("mine")
    assert bench.run() == 1
    assert "choose another --out" in capsys.readouterr().err
    assert (bench.out / "results.csv").read_text() == "mine"


def test_the_demo_runs_tmnf_against_the_shipped_anchors(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path), "--codec", "tmnf-fast", "--rate", "r03", "lossless"]) == 0
    lossy, exact = (job["outcome"] for job in json.loads((tmp_path / "run.json").read_text())["jobs"])
    assert "z: the latents" in (tmp_path / "report.html").read_text()
    assert lossy["agreement_checked"] and lossy["parts"]["octree"] > 0
    assert lossy["bytes"] < exact["bytes"]
    assert exact["frames"][0]["score"]["d1_mse"] == 0 < lossy["frames"][0]["score"]["d1_mse"]
    assert re.search(r"Lossless size.*\n.*\nsample_vox8 .* \d+\.\d\d %", capsys.readouterr().out)


def test_tmnf_codes_a_group_with_its_own_prior_and_counts_each_frame_and_its_macs(bench):
    prior = bench.folder / "mine.tmnp"
    # Without its last network, which lossless coding does not need, the prior is one that TMNF does not ship.
    prior.write_bytes(prior_bytes(dict(sorted(load_prior(DEFAULT_PRIOR).networks.items())[:-1])))
    (bench.folder / "mine.yaml").write_text(f"prior: {prior}")
    bench.describe(clips=["ball"], run={"tmnf-group": ["lossless"]})
    variant = f"idea=tmnf-group -c {bench.folder / 'mine.yaml'} --preset fast --gop 2"
    assert bench.run("--no-d2", "--complexity", "--variant", variant) == 0
    (row,) = bench.rows()
    sizes = [int(frame["bytes"]) for frame in bench.rows("frames.csv")]
    data = (bench.out / "jobs/idea/ball_0008-0010/lossless/0008/stream.bin").read_bytes()
    assert sizes[0] + sizes[1] == len(write_group(parse_stream(data).groups[0])) and sum(sizes) == len(data)
    counted = complexity(data, prior)
    assert (int(row["weights"]), row["device"]) == (counted.weights, "cpu")
    assert float(row["macs_per_point"]) == pytest.approx(counted.macs / int(row["points"]), abs=0.1)
    assert "idea is not compared with its base: add --codec tmnf-group" in bench.page()


def test_stills_join_the_report_and_json_is_all_that_is_printed(tmp_path, capsys):
    bench = Bench(tmp_path)
    assert bench.run("--json") == 0
    points = json.loads(capsys.readouterr().out)["points"]
    assert [point["bytes"] for point in points] == [int(row["bytes"]) for row in bench.rows()]
    assert "image/png" not in (bench.out / "report.html").read_text()
    one = "--rate", points[0]["rate_point"], "--codec", points[0]["codec"], "--stills"
    assert bench.run(*one, "--dry-run", "--json") == 0
    assert [job["reason"] for job in json.loads(capsys.readouterr().out)["due"]] == ["no still"]
    assert bench.run(*one) == 0
    assert (bench.out / "report.html").read_text().count("data:image/png;base64,iVBOR") == 1


def test_peak_memory_is_the_commands_own(tmp_path):
    ballast = np.ones(20_000_000)
    small, large = (
        run_command([sys.executable, "-S", "-c", f"b'x' * {size}"], tmp_path / "log", tmp_path, 1).peak_mb
        for size in (1, 100_000_000)
    )
    assert small < 50 < 100 < large < ballast.nbytes / 1e6


def test_folders_may_have_names_that_are_not_utf8(tmp_path, capsys):
    bench = Bench(tmp_path / os.fsdecode(b"caf\xe9"))
    rates = {"r01": "--shift 2 --note {bitstream}", "crash": "--fault crash"}
    bench.describe(codecs={"toy": TOY | {"rates": rates}}, run={"toy": "all"})
    assert bench.run("--no-d2") == 1
    good, bad = bench.jobs()
    assert good["outcome"]["encoder_summary"]["note"].startswith(str(bench.out))
    assert str(bench.out) in bad["failure"]["command"]
    assert "the toy broke" in (bench.out / "report.html").read_text()
    assert bench.run("--no-d2", "--dry-run", "--rate", "r01") == 0
    assert "0 of 1 jobs to run" in capsys.readouterr().err
