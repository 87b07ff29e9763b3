"""Reading conditions, finding frames and choosing jobs. No codec runs here."""

import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from ctc_bench import TOY, Bench, ball

from tmnf.cli import dec, enc
from tmnf.cli.ctc import main
from tmnf.cloud.ply import write_ply
from tmnf.cloud.sample import sample_cloud
from tmnf.encoder.config import AnySettings, load_config
from tmnf.harness.condition import load_condition
from tmnf.harness.content import clips_of, locate
from tmnf.harness.jobs import JobSettings, codec_hash
from tmnf.harness.measure import ESTIMATED_NORMALS
from tmnf.metrics.distortion import measure
from tmnf.metrics.normals import estimate_normals
from tmnf.report.catalogue import mpeg_sequences
from tmnf.report.results import anchor_files, read_results
from tmnf.settings import overrides_of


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


def commands(bench, capsys, *options):
    """The words of each encoder and decoder that is due."""
    assert bench.run("--dry-run", *options) == 0
    return [shlex.split(line) for line in capsys.readouterr().out.splitlines() if not line.startswith("#")]


def tmc3_settings(words):
    """Of two values for one option, tmc3 takes the later."""
    return dict(word[2:].split("=", 1) for word in words[1:])


@pytest.mark.parametrize(
    ("sequence", "scales", "planar"),
    [
        ({"bit_depth": 10}, [1 / 8, 1 / 4, 1 / 2, 3 / 4, 7 / 8, 15 / 16], "0"),
        ({"bit_depth": 11}, [1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 7 / 8], "0"),
        ({"bit_depth": 12, "class": "sparse"}, [1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4], "1"),
        ({"bit_depth": 14}, [1 / 256, 1 / 128, 1 / 64, 1 / 16, 1 / 8, 1 / 4], "1"),
        ({"bit_depth": 18, "class": "cat3-frame"}, [1 / 512, 1 / 256, 1 / 64, 1 / 32, 1 / 8, 1 / 4], "1"),
    ],
)
def test_the_octree_gets_mpegs_settings_for_the_depth_and_the_class(bench, capsys, sequence, scales, planar):
    bench.describe(sequence=sequence, run={"gpcc-octree": "all"})
    encoders = list(map(tmc3_settings, commands(bench, capsys, "--tmc3", sys.executable)[::2]))
    assert [float(each["positionQuantizationScale"]) for each in encoders] == [*scales, 1]
    assert {each["planarEnabled"] for each in encoders} == {planar}


def test_a_users_own_scale_wins_over_mpegs(bench, capsys):
    mine = {"base": "gpcc-octree", "rates": {"r01": "--positionQuantizationScale=0.3"}}
    bench.describe(codecs={"mine": mine}, run={"mine": "all"})
    assert tmc3_settings(commands(bench, capsys, "--tmc3", sys.executable)[0])["positionQuantizationScale"] == "0.3"


def test_mpegs_content_is_known_by_name_with_its_own_settings():
    condition = load_condition(["mpeg-cat1", "mpeg-cat2", "mpeg-cat3"])
    clips = {clip.name: clip for clip in clips_of(condition)}
    assert {name: (clip.spec.sequence_class, clip.spec.bit_depth, clip.peak) for name, clip in clips.items()} == {
        name: (each.sequence_class, each.bit_depth, each.peak) for name, each in mpeg_sequences().items()
    }
    assert (len(clips), clips["ford_02_q1mm"].numbers, clips["ford_02_q1mm"].peak) == (70, range(100, 1600), 30000)

    def settings(codec, name, *keys):
        found = tmc3_settings(condition.codecs[codec].encoder("r01", clips[name].anchor_content))
        return [found[key] for key in keys]

    keys = "positionQuantizationScale", "trisoupNodeSizeLog2", "planarEnabled"
    assert settings("gpcc-trisoup", "ulb_unicorn_vox13", *keys) == ["0.25", "7", "1"]
    assert settings("gpcc-trisoup", "boxer_viewdep_vox12", *keys) == ["0.5", "5", "0"]
    assert settings("gpcc-octree", "innovizQC1", "positionQuantizationScale") == ["0.03125"]
    count, heights = settings("gpcc-octree", "ford_02_q1mm", "numLasers", "lasersZ")
    assert int(count) == len(heights.split(",")) == 64


@pytest.mark.parametrize("name", ["lidar", "owlii", "owlii-sequences"])
def test_the_published_anchors_are_for_the_conditions_content(name):
    condition = load_condition([name])
    clips = {clip.name: clip for clip in clips_of(condition)}
    for anchor in set(condition.anchors) - {"gpcc-octree", "gpcc-trisoup"}:
        points = [p for p in read_results(anchor_files()) if p.codec == anchor and p.sequence in clips]
        assert points and all(
            (p.peak, p.frames) == (clips[p.sequence].peak, len(clips[p.sequence].numbers)) for p in points
        )


def test_two_sequences_with_one_file_name_never_share_a_file(bench, capsys):
    sequences = {day: {"path": f"{day}/scan.ply", "bit_depth": 5} for day in ("day1", "day2")}
    for radius, day in enumerate(sequences, 8):
        (bench.folder / day).mkdir()
        write_ply(bench.folder / day / "scan.ply", ball(radius))
    bench.describe(sequences=sequences, clips=list(sequences))
    bench.data = bench.folder / "day1"
    sources = [words[words.index("--source") + 1] for words in commands(bench, capsys)[::2]]
    assert sources == [str(bench.folder / day / "scan.ply") for day in sequences]

    bench.describe(sequences={"day2": sequences["day2"]}, clips=["day2"])
    assert bench.run("--dry-run") == 1
    assert "day2 could be" in capsys.readouterr().err

    shutil.rmtree(bench.folder / "day2")
    bench.describe(sequences=sequences, clips=list(sequences))
    assert bench.run("--dry-run") == 0
    assert "day2 is missing: day2/scan.ply not found" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "prior"),
    [
        ("", None),
        ("--prior mine.tmnp", "mine.tmnp"),
        ("--set prior=mine.tmnp", "mine.tmnp"),
        ("-c mine.yaml", "in a file.tmnp"),
        ("--config=mine.yaml", "in a file.tmnp"),
        ("--prior=mine.tmnp --set prior=other.tmnp -c mine.yaml", "mine.tmnp"),
        ("--set=prior=null -c mine.yaml", None),
    ],
)
def test_the_decoder_gets_the_prior_that_the_encoder_takes(bench, capsys, monkeypatch, options, prior):
    monkeypatch.chdir(bench.folder)
    (bench.folder / "mine.yaml").write_text("prior: in a file.tmnp")
    encoder, decoder = commands(bench, capsys, "--variant", f"idea=tmnf {options}", "--rate", "r03")
    args = enc.make_parser().parse_args(encoder[4:])
    assert load_config(args.config, overrides_of(vars(args), AnySettings)).prior == prior
    assert dec.make_parser().parse_args(decoder[4:]).prior == (prior and Path(prior))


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
