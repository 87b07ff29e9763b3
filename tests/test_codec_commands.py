import importlib.util
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
import pytest
from codec_bench import coded, run_python, same_points, sample

from tmnf.cli import dec, enc
from tmnf.cloud.formats import read_cloud, write_cloud
from tmnf.cloud.ply import read_ply, write_ply
from tmnf.files import atomic_write, shipped
from tmnf.metrics.distortion import d1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_ply(Path("in.ply"), sample())
    return tmp_path


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_summary_holds_what_another_process_decodes(capsys):
    assert enc.main(f"-c {shipped('cfg')}/r04.yaml --preset fast -i in.ply -b s.bin -o rec.ply --json".split()) == 0
    summary, data = json.loads(capsys.readouterr().out), Path("s.bin").read_bytes()
    decoded = json.loads(run_python("-m", "tmnf.cli.dec", "-b", "s.bin", "-o", "dec.ply", "--json", check=True).stdout)
    assert data == coded("r04") and Path("dec.ply").read_bytes() == Path("rec.ply").read_bytes()
    assert summary["frames"][0]["reconstruction_hash"] == decoded["frames"][0]["reconstruction_hash"]
    assert summary["bytes"] == sum(summary["parts"].values()) == len(data)
    assert summary["bpp"] == 8 * len(data) / len(sample()) and summary["peak"] == 127
    assert summary["d1_psnr"] == d1(sample(), read_ply(Path("dec.ply")).points, 127).psnr


def test_without_an_input_it_codes_the_sample_and_says_so(capsys, folder):
    assert enc.main(["--preset", "fast"]) == 0
    out, err = capsys.readouterr()
    assert "generated sample" in err and "not saved" in out and re.search(r"D1 +\d+\.\d+ dB .*peak 255", out)
    assert names(folder) == ["in.ply"]


def test_it_reports_merged_points_dropped_attributes_and_voxelisation(capsys):
    points = np.concatenate([sample(5), sample(5)[:7]])
    write_ply(Path("a.ply"), points, {"red": np.zeros(len(points), np.uint8)})
    assert enc.main("-c lossless --geometry-only -i a.ply".split()) == 0
    assert re.search(
        r"merged +7 duplicates\ndropped +attributes red .as --geometry-only asks.*D1 +exact",
        capsys.readouterr().out,
        re.S,
    )

    source = sample(5) * 0.25 + np.random.default_rng(0).uniform(0, 0.1, sample(5).shape) + 5_000_000
    write_ply(Path("a.ply"), source)
    assert enc.main("-c lossless -i a.ply -o rec.ply --voxel-size 0.25 --json".split()) == 0
    summary, decoded = json.loads(capsys.readouterr().out), read_ply(Path("rec.ply")).points
    assert summary["voxel_size"] == 0.25 and b"property float64 x" in Path("rec.ply").read_bytes()
    assert 0 < summary["frames"][0]["d1_mse"] == pytest.approx(d1(source, decoded, 1).mse / 0.25**2)


def test_later_settings_win(capsys):
    Path("a.yaml").write_text("input: in.ply\nlagrangian: 3\nlatent_quality: 1\npreset: slow\n")
    Path("b.yaml").write_bytes("\ufeff# saved on Windows\r\nlagrangian: 4e0\r\nlatent_quality: 2\r\n".encode())
    assert enc.main("--set latent_quality=9 -c r04 -c a.yaml -c b.yaml --preset fast --json".split()) == 0
    config = json.loads(capsys.readouterr().out)["config"]
    expected = {"input": "in.ply", "latents": True, "lagrangian": 4, "latent_quality": 9, "preset": "fast"}
    assert expected.items() <= config.items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-c typo.yaml", "typo.yaml: unknown key 'leaf_size_log'; did you mean 'leaf_size_log2'?"),
        ("-c twice.yaml", "twice.yaml: line 2: the key 'preset' is given twice"),
        ("-c blank.yaml", "blank.yaml: expected lines of the form 'key: value', but it has none"),
        ("--set preset=Fast", "'Fast' is not one of fast, medium, slow"),
        ("-c r3", "did you mean 'r03'?"),
        ("--set lagrangain=3", "did you mean 'lagrangian'?"),
        ("--set leaf_size_log2=7", "<= 6 - at `leaf_size_log2`"),
        ("-i missing.ply", "missing.ply: No such file"),
        ("-i empty.ply", "empty.ply: "),
        ("-i cut.ply", "cut.ply: "),
        ("-i huge.ply", "huge.ply: the cloud has 2,000,000,000 points; the limit is 100,000,000"),
        ("--set rate_loss=false", "rate_loss would have no effect, since it belongs to the paper profile"),
        ("-i in.ply --voxel-size 90", "in.ply: the decoded cloud has lost the source's shape"),
        ("-i in.ply -o rec.e57", "rec.e57: .e57 files are not written"),
        ("-i in.ply --prior in.ply", "in.ply: magic at bit 0: not a TMNF prior"),
        ("-i in.ply -o in.ply", "in.ply: this output is also an input"),
        ("-i in.ply -o link.ply", "link.ply: this output is also an input"),
        ("-i in.ply -o s.bin", "s.bin: this output is also another output"),
        ("-i missing.ply -o nowhere/rec.ply", "nowhere/rec.ply: cannot be written"),
        ("-i in.ply -o .", "it is a folder"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(arguments, message, capsys, folder):
    header = (
        "ply\nformat ascii 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\nend_header\n"
    )
    Path("typo.yaml").write_text("leaf_size_log: 2\n")
    Path("blank.yaml").touch()
    Path("twice.yaml").write_text("preset: fast\npreset: slow\n")
    Path("empty.ply").write_text(header.format(0))
    Path("huge.ply").write_text(header.format(2_000_000_000))
    Path("cut.ply").write_bytes(Path("in.ply").read_bytes()[:-5])
    Path("link.ply").symlink_to("in.ply")
    before = names(folder)
    assert enc.main(["-b", "s.bin", *arguments.split()]) == 1
    out, err = capsys.readouterr()
    assert not out and err.count("error") == 1 and message in err.splitlines()[-1]
    assert names(folder) == before and same_points(read_ply(Path("in.ply")).points, sample())


def test_the_decoder_keeps_an_existing_output_when_the_stream_is_damaged(capsys):
    Path("s.bin").write_bytes(coded("r03")[:-20])
    before = Path("in.ply").read_bytes()
    Path("whole.bin").write_bytes(coded("r03"))
    assert dec.main("-b s.bin -o in.ply".split()) == 1 and dec.main("-b whole.bin -o whole.bin".split()) == 1
    first, second = capsys.readouterr().err.splitlines()
    assert "s.bin: " in first and "the stream is damaged or cut short" in first and "also an input" in second
    assert Path("in.ply").read_bytes() == before


def test_the_trace_gives_each_element_its_offset(capsys):
    data = coded("r04")
    Path("s.bin").write_bytes(data)
    assert dec.main("-b s.bin --trace".split()) == 0
    rows = [line.split(None, 2) for line in capsys.readouterr().out.splitlines()[:-1]]
    elements = {name: (int(offset), value) for offset, name, value in rows}
    assert elements["format_version"] == (32, "2") and elements["leaf_size_log2"] == (elements["depth"][0] + 5, "2")
    assert elements["checksum"] == (8 * len(data) - 32, f"0x{data[-4:].hex()}")
    assert {"q[0]", "threshold", "octree_data", "latent_data", "reconstruction_hash"} <= elements.keys()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_encoder_leaves_no_file(stop, folder):
    command = [sys.executable, *"-m tmnf.cli.enc -c r06 --preset slow -b s.bin -o rec.ply".split()]

    def as_on_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=as_on_a_terminal) as process:
        assert any(line.startswith("searching") for line in process.stderr)
        process.send_signal(stop)
        rest = [line for line in process.stderr if not line.startswith("searching")]
        assert rest == ["tmnf-enc: interrupted\n"] and process.wait() == 130
    assert names(folder) == ["in.ply"]


@pytest.mark.parametrize(("fault", "seen"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "full"), OSError)])
def test_a_write_that_fails_keeps_the_old_file(fault, seen, folder):
    before = Path("in.ply").read_bytes()
    with pytest.raises(seen), atomic_write(Path("in.ply")) as file:
        file.write(b"half")
        raise fault
    assert names(folder) == ["in.ply"] and Path("in.ply").read_bytes() == before


LIMITED = """
import os, resource, signal, sys
from tmnf.cli import dec
if sys.argv[1] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
else:
    os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
sys.exit(dec.main("-b s.bin -o dec.ply".split()))
"""


@pytest.mark.parametrize(("fault", "status", "left"), [("full", 1, []), ("kill", -signal.SIGKILL, [".partial"])])
def test_a_full_disk_or_a_kill_leaves_nothing_that_looks_complete(fault, status, left, folder):
    Path("s.bin").write_bytes(coded("r03"))
    result = run_python("-c", LIMITED, fault)
    assert result.returncode == status and ("dec.ply: cannot be written" in result.stderr) == (fault == "full")
    assert [Path(name).suffix for name in names(folder)] == [*left, ".ply", ".bin"]


def test_a_config_cannot_run_code(capsys):
    Path("c.yaml").write_text("input: !!python/object/apply:os.mkdir [made]\n")
    assert enc.main("-c c.yaml".split()) == 1 and "c.yaml: line 1" in capsys.readouterr().err
    assert not Path("made").exists()


@pytest.mark.parametrize("extension", ["laz", "pcd", "npy", "xyz", "pts", "bin"])
def test_each_format_goes_in_and_comes_out(extension):
    write_cloud(Path(f"a.{extension}"), (sample(5) / 8).astype(np.float32))
    assert enc.main(f"-c lossless -i a.{extension} -b s.tmnf -o rec.{extension}".split()) == 0
    assert dec.main(f"-b s.tmnf -o dec.{extension}".split()) == 0
    assert Path(f"dec.{extension}").read_bytes() == Path(f"rec.{extension}").read_bytes()
    assert same_points(read_cloud(Path(f"dec.{extension}")).points, sample(5) / 8)


@pytest.mark.parametrize("options", ["-c lossless", "--max-error 0.025"])
def test_a_survey_keeps_its_scale_offset_and_coordinate_system(options):
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = [0.01, 0.01, 0.001], [637_000.5, 850_000, -3]
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["a test"]'))
    source = laspy.LasData(header)
    source.X, source.Y, source.Z = (sample(6) * (1, 1, 10) + np.random.default_rng(0).integers(2, size=(1, 3))).T
    source.write("a.laz")
    assert enc.main(f"{options} --preset fast -i a.laz -b s.bin".split()) == dec.main("-b s.bin -o b.laz".split()) == 0
    decoded = laspy.read("b.laz")
    assert (decoded.header.scales.tolist(), decoded.header.offsets.tolist()) == (
        [0.01, 0.01, 0.001],
        [637_000.5, 850_000, -3],
    )
    assert decoded.header.vlrs.get("WktCoordinateSystemVlr")[0].string == 'PROJCS["a test"]'
    assert d1(source.xyz, decoded.xyz, 1).hausdorff <= (0.025**2 if "error" in options else 0)


def test_an_output_on_standard_output_is_all_that_goes_there(folder):
    Path("log").write_bytes(b"earlier")
    for command in ("tmnf.cli.enc --preset fast -i in.ply -b /dev/stdout", "tmnf.cli.dec -b s.bin -o /dev/stdout"):
        Path("s.bin").write_bytes(coded("r03"))
        with Path("log").open("ab") as log:
            assert (
                "decoded"
                in subprocess.run(
                    [sys.executable, "-m", *command.split()], stdout=log, stderr=subprocess.PIPE, text=True
                ).stderr
            )
    assert dec.main("-b s.bin -o dec.ply".split()) == 0
    assert Path("log").read_bytes() == b"earlier" + coded("r03") + Path("dec.ply").read_bytes()


def test_a_missing_frame_is_named_before_any_is_coded(capsys):
    write_ply(Path("f_0.ply"), sample(5))
    assert enc.main("-i f_%d.ply --frames 2 --gop 1 -o rec_%d.ply".split()) == 1
    assert "f_1.ply: No such file" in capsys.readouterr().err and not Path("rec_0.ply").exists()


def test_a_command_ends_quietly_once_torch_has_loaded_triton():
    if not importlib.util.find_spec("triton"):
        pytest.skip("this build of torch has no triton")
    code = "import sys, triton; from tmnf.cli import enc; sys.argv[1:] = ['-c', 'lossless', '--json']; enc.main()"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "leaked" not in ended.stderr
