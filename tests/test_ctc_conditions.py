"""Reading conditions, finding frames and choosing jobs. No codec runs here."""

import shutil
import sys

import numpy as np
import pytest
from ctc_bench import TOY, Bench

from tmnf.cli.ctc import main
from tmnf.cloud.ply import write_ply
from tmnf.cloud.sample import sample_cloud
from tmnf.harness.condition import load_condition
from tmnf.harness.content import clips_of, locate
from tmnf.harness.jobs import JobSettings, codec_hash
from tmnf.harness.measure import ESTIMATED_NORMALS
from tmnf.metrics.distortion import measure
from tmnf.metrics.normals import estimate_normals
from tmnf.report.results import anchor_files, read_results


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def labels(capsys):
    return [line[2:].removesuffix(" (new)") for line in capsys.readouterr().out.splitlines() if line.startswith("#")]


@pytest.mark.parametrize(
    ("name", "frames"), [("intra", 1), ("lossless", 1), ("ctc/sequences.yaml", 16), ("all-frames", 300)]
)
def test_shipped_conditions_are_found_from_anywhere(name, frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [(len(clip.numbers), clip.peak) for clip in clips_of(load_condition([name]))] == [(frames, 1023)] * 4


def test_the_shipped_anchors_cover_the_conditions():
    condition = load_condition(["intra", "lossless", "demo"])
    shipped = {(p.codec, p.sequence, p.rate_point): p for p in read_results(anchor_files())}
    for clip in clips_of(condition):
        for codec in ("gpcc-octree", "gpcc-trisoup") if "soldier" not in clip.name else ():
            for rate in condition.run[codec]:
                point = shipped[codec, clip.name, rate]
                assert point.bpp == pytest.approx(8 * point.bytes / point.points)
                assert point.points == clip.spec.points.get(f"{clip.name}.ply", point.points)
                assert point.lossless or point.d2_psnr > point.d1_psnr
    assert set(condition.anchors) <= {codec for codec, _, _ in shipped}
    assert all(point.source for point in shipped.values())


def test_the_shipped_anchors_match_todays_sample_and_normals():
    """If this fails, measure the anchors again; if the normals changed, raise ESTIMATED_NORMALS first."""
    (anchor,) = (
        point
        for point in read_results(anchor_files())
        if (point.codec, point.sequence, point.rate_point) == ("gpcc-octree", "sample_vox8", "r03")
    )
    source = sample_cloud(8, 0)
    halved = (source + 1) // 2 * 2  # what G-PCC decodes at a scale of 1/2
    result = measure(source, halved, 255, estimate_normals(source))
    assert (result.d1.psnr, result.d2.psnr) == pytest.approx((anchor.d1_psnr, anchor.d2_psnr), abs=1e-3)
    assert anchor.normals == ESTIMATED_NORMALS


@pytest.mark.parametrize("layout", ["8iVFBv2/soldier/Ply", "soldier/Ply", "."])
def test_frames_and_normals_are_found_in_the_download_or_a_flat_folder(layout, tmp_path):
    (tmp_path / "mine.yaml").write_text("clips: [soldier_vox10_536]")
    (clip,) = clips_of(load_condition([str(tmp_path / "mine.yaml")]))
    data = tmp_path / "data"
    frame = data / layout / "soldier_vox10_0536.ply"
    normals = data / layout.replace("/Ply", "_n") / "soldier_vox10_0536_n.ply"
    for path in (frame, normals):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_ply(path, np.eye(3))
    (found,) = locate(clip, data, tmp_path).frames
    assert (clip.name, found.path, found.normals) == ("soldier_vox10_0536", frame, normals)


def test_a_frame_with_another_point_count_is_refused(tmp_path, capsys):
    write_ply(tmp_path / "loot_vox10_1200.ply", np.eye(3))
    assert main(["intra", "--data", str(tmp_path), "--out", str(tmp_path / "out")]) == 1
    assert "has 3 points, but this frame should have 805,285" in capsys.readouterr().err


def test_missing_frames_and_programs_are_named_and_the_rest_runs(bench, capsys):
    absent = TOY | {"encode": "no-such-coder {input} {bitstream}", "optional": True}
    bench.describe(codecs={"other": absent}, clips=["ball", "ball_8"], run={"toy": ["r01"], "other": "all"})
    (bench.data / "ball_0009.ply").unlink()
    assert bench.run("--dry-run") == 0
    errors = capsys.readouterr().err
    assert "ball_0008-0010 is missing: ball_0009.ply not found" in errors
    assert "other was not run: no-such-coder" in errors
    assert "1 of 1 jobs to run" in errors
    assert not bench.out.exists()
    assert bench.run("--dry-run", "--codec", "other") == 1
    shutil.rmtree(bench.data)
    bench.data.mkdir()
    assert bench.run("--dry-run") == 1


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("decoder/new.py", True),
        ("priors/new", True),
        ("cli/enc.py", True),
        ("harness/new.py", False),
        ("process/new.py", False),
        ("render/new.py", False),
        ("baked/new.py", False),
        ("report/new.py", False),
        ("cli/ctc.py", False),
        ("decoder/__pycache__/new.pyc", False),
    ],
)
def test_tmnf_changes_with_its_codec_files_only(file, counts, tmp_path, monkeypatch):
    monkeypatch.setattr("tmnf.harness.jobs.PACKAGE", tmp_path)
    codec, settings = load_condition(["demo"]).codecs["tmnf"], JobSettings(out=tmp_path / "out")
    before = codec_hash(codec, settings)
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).touch()
    assert (codec_hash(codec, settings) != before) == counts


def test_filters(bench, capsys):
    bench.describe(codecs={"toy2": {"base": "toy"}}, clips=["ball_8", "ball_10"], run={"toy": "all", "toy2": ["r01"]})
    assert bench.run("--dry-run", "--sequence", "10", "--rate", "r0?") == 0
    assert labels(capsys) == ["toy ball_0010 r01", "toy ball_0010 r02", "toy2 ball_0010 r01"]
    assert bench.run("--dry-run", "--codec", "*2", "--sequence", "b*8") == 0
    assert labels(capsys) == ["toy2 ball_0008 r01"]
    assert bench.run("--dry-run", "--variant", "mine=toy2 --note a", "--sequence", "8", "--rate", "lossless") == 0
    assert labels(capsys) == ["mine ball_0008 lossless"]


def test_later_files_add_to_a_condition(bench, capsys):
    (bench.folder / "more.yaml").write_text("clips: [ball_9]\nrun: {toy: [r02]}")
    assert main([str(bench.condition), str(bench.folder / "more.yaml"), *bench.arguments("--dry-run")[1:]]) == 0
    assert labels(capsys) == [f"toy ball_000{frame} r0{rate}" for frame in (8, 9) for rate in (1, 2)]


def test_tmc3_gets_a_frame_pattern_and_the_ctc_settings(bench, capsys):
    bench.describe(clips=["ball"], run={"gpcc-trisoup": ["r04"]})
    assert bench.run("--dry-run", "--tmc3", sys.executable) == 0
    _, encoder, decoder = (line.split() for line in capsys.readouterr().out.splitlines())
    assert encoder[0] == decoder[0] == sys.executable
    assert {
        f"--uncompressedDataPath={bench.data}/ball_%04d.ply",
        "--firstFrameNum=8",
        "--frameCount=3",
        "--planarEnabled=0",
        "--trisoupNodeSizeLog2=2",
        "--inferredDirectCodingMode=0",
    } <= set(encoder)
    assert bench.run("--dry-run", "--tmc3", bench.folder / "absent") == 1


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"anchor": []}, [], "unknown key 'anchor'; did you mean 'anchors'?"),
        ({"anchors": ["unicorn-v1"]}, [], "did you mean 'Unicorn-v1'?"),
        ({"run": {"toi": "all"}}, [], "no codec 'toi'"),
        ({"run": {"toy": ["r09"]}}, [], "toy has no rate point 'r09'"),
        ({"run": {}}, [], "no codec to run"),
        ({"clips": []}, [], "no content"),
        ({"clips": ["ball_7-9"]}, [], "ball has the frames 8-10"),
        ({"clips": ["ball_9-8"]}, [], "the last frame comes before the first"),
        ({"clips": ["bal_8"]}, [], "did you mean 'ball'?"),
        ({"sequence": {"path": "ball_0008.ply"}}, [], "has no frame number"),
        ({"sequence": {"sample_seed": 1}}, [], "either a path or a sample_seed"),
        ({"codecs": {"toy": TOY | {"options": "{imput}"}}}, [], "did you mean 'input'?"),
        ({"codecs": {"toy": TOY | {"options": "> log"}}}, [], "needs a shell"),
        ({"codecs": {"toy": TOY | {"options": "'a"}}}, [], "no closing quotation"),
        ({"codecs": {"toy": TOY | {"decode": "cp {bitstream} out"}}}, [], "needs a command with {decoded}"),
        ({"codecs": {"toy": TOY | {"decode": "x {bitstream} {input} {decoded}"}}}, [], "from {bitstream} alone"),
        ({"codecs": {"toy": TOY | {"frame_bytes": "B"}}}, [], "frame_bytes: it needs one group"),
        ({"codecs": {"toy": TOY | {"attribute_bytes": "(B)"}}}, [], "attribute_bytes: it needs two groups"),
        ({"codecs": {"toy": TOY | {"watch": ["{here}/nothing"]}}}, [], "does not exist"),
        ({"codecs": {"a\nb": TOY}}, [], "cannot be a name"),
        ({}, ["--variant", "toy"], "expected 'NAME=CODEC OPTIONS'"),
        ({}, ["--variant", "tmnf=toy"], "the name 'tmnf' is taken"),
        ({}, ["--sequence", "cube"], "no sequence 'cube'; choose from ball_0008"),
        ({}, ["--rate", "r1"], "did you mean 'r01'?"),
    ],
)
def test_bad_input_gets_one_line(bench, capsys, keys, options, message):
    bench.describe(**keys)
    assert bench.run("--dry-run", *options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
