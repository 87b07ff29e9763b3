"""`tmnf-pcerror` where it goes beyond pc_error: JSON, estimated normals, and answers in place of silent failures."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tmnf.cli.pcerror import main
from tmnf.cloud.formats import Cloud, write_cloud
from tmnf.cloud.ply import write_ply
from tmnf.metrics.compare import compare
from tmnf.metrics.options import ColourTies, Options

PLANE = np.indices((8, 8, 1)).reshape(3, -1).T
FILES = ["-a", "a.ply", "-b", "b.ply"]


def normals(z, count=64):
    return {"nx": np.zeros(count), "ny": np.zeros(count), "nz": np.full(count, z, np.float64)}


@pytest.fixture(autouse=True)
def clouds(tmp_path, monkeypatch):
    """B is A moved by 0.25 along its plane and 0.5 off it."""
    monkeypatch.chdir(tmp_path)
    write_ply(Path("a.ply"), PLANE)
    write_ply(Path("b.ply"), PLANE + np.array([0.25, 0, 0.5]))
    write_ply(Path("n.ply"), PLANE, normals(1))


def run_json(capsys, *flags):
    assert main([*FILES, "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_json_and_python_agree_and_double_normals_work(capsys):
    document = run_json(capsys, "--inputNorm=n.ply", "--resolution=1023", "--nbThreads=1")
    result = compare("a.ply", "b.ply", Options(peak=1023), normals="n.ply")
    assert (document["d1"]["mse"], document["d2"]["mse"]) == (result.d1.mse, result.d2.mse) == (0.3125, 0.25)
    assert document["d2"]["psnr"] == result.d2.psnr
    assert (document["normals"], document["peak"], document["peak_is_derived"]) == ("file", 1023, False)


def test_json_of_a_single_pass_without_error(capsys):
    document = run_json(capsys, "-b", "a.ply", "-s")
    assert document["d1"] == {"mse_ab": 0, "psnr_ab": None, "hausdorff_ab": 0, "hausdorff_psnr_ab": None}
    assert (document["peak"], document["peak_is_derived"], document["d2"]) == (1, True, None)


def test_estimated_normals_are_announced_and_never_replace_given_ones(capsys):
    assert main([*FILES, "-r", "7", "--estimateNormals"]) == 0
    output = capsys.readouterr().out
    assert "ESTIMATED" in output
    assert "   mseF      (p2plane): 0.25\n" in output
    assert run_json(capsys, "--estimateNormals")["normals"] == "estimated"
    assert run_json(capsys, "--estimateNormals", "-a", "n.ply")["normals"] == "source"


@pytest.mark.parametrize("extension", ["las", "laz", "pcd", "npy", "xyz", "pts", "bin"])
def test_every_format_gives_the_same_result(extension, capsys):
    write_cloud(Path(f"a.{extension}"), PLANE)
    write_cloud(Path(f"b.{extension}"), PLANE + np.array([0.25, 0, 0.5]))
    document = run_json(capsys, "-a", f"a.{extension}", "-b", f"b.{extension}", "-n", "n.ply")
    assert (document["d1"]["mse"], document["d2"]["mse"]) == (0.3125, 0.25)


@pytest.mark.parametrize("strays", [0, 1])
def test_map_coordinates_are_measured_as_near_the_origin(strays):
    source = np.vstack([PLANE + np.array([500_000.1, 5_000_000.1, 200]), np.zeros((strays, 3))])
    with_normals = Cloud(source, normals(1, len(source)))
    result = compare(Cloud(source), Cloud(source + np.array([0, 0.04, 0.03])), Options(peak=7), with_normals)
    assert (result.d1.mse, result.d2.mse) == pytest.approx((0.0025, 0.0009))


@pytest.mark.parametrize("flags", [[], ["--estimateNormals"]])
def test_what_float32_would_distort_is_true_by_default_and_pc_errors_with_a_flag(flags, capsys):
    """Two tiles lie so far apart that no common origin would help."""
    source = np.vstack([PLANE + np.array([500_000.1, north, 200]) for north in (5_000_000.1, 5_000_000.1, 7e6)])
    decoded = source + np.array([0.06, 0.06, 0])
    write_ply(Path("a.ply"), source)
    write_ply(Path("b.ply"), decoded)
    true, rounded = run_json(capsys, *flags), run_json(capsys, *flags, "--float32")
    assert (true["d1"]["mse"], true["precision"]) == (pytest.approx(0.0072), "float64")
    assert "the true figures" in true["notes"][-1]
    moved = decoded.astype(np.float32) - source.astype(np.float32)
    assert rounded["d1"]["mse"] == pytest.approx((moved**2).sum(axis=1).mean())
    assert (rounded["precision"], "not the true ones" in rounded["notes"][-1]) == ("float32", True)


def test_see_through_is_in_the_json_and_in_the_text_only_when_asked_for(capsys):
    write_ply(Path("b.ply"), PLANE[(PLANE != (3, 3, 0)).any(axis=1)])
    # The window leaves the plane's four middle pixels, and one of them is open.
    assert run_json(capsys)["see_through"] == 0.25
    for flags in ([], ["--seeThrough"]):
        assert main([*FILES, *flags]) == 0
        assert ("See-through (share of the surface): 0.25\n" in capsys.readouterr().out) == bool(flags)
    write_ply(Path("a.ply"), PLANE * 0.9)
    assert run_json(capsys)["see_through"] is None


def test_three_points(capsys):
    write_ply(Path("b.ply"), PLANE[:3] + np.array([0, 0, 2]))
    document = run_json(capsys, "-n", "n.ply")
    assert (document["d1"]["mse_ba"], document["d2"]["mse"]) == (4, 4)


def test_equal_colours_have_no_error_under_the_farthest_rule():
    cloud = Cloud(PLANE, dict.fromkeys(("red", "green", "blue"), np.arange(64, dtype=np.uint8)))
    result = compare(cloud, cloud, Options(peak=7, colour=True, colour_ties=ColourTies.FARTHEST))
    assert [channel.mse for channel in result.colour.channels] == [0, 0, 0]


@pytest.mark.parametrize(
    ("points", "attributes", "flags", "warning"),
    [
        (PLANE, None, ["--color"], "colour is not measured"),
        (PLANE, {"reflectance": np.full(64, 0.5)}, ["--lidar"], "reflectance is not measured"),
        (PLANE, normals(0), [], "normals are all zero"),
        (PLANE, normals(np.nan), [], "not all finite"),
        (PLANE + 5000000.1, None, [], "float32 moves points by up to"),
        (np.vstack([PLANE, [np.nan] * 3]), None, [], "a.ply: skipped 1 row of NaN"),
        (PLANE[[0, 1, 1]], None, [], "1 duplicate points merged"),
    ],
)
def test_warnings_go_to_standard_error(points, attributes, flags, warning, capsys):
    write_ply(Path("a.ply"), points, attributes)
    assert main([*FILES, "-r", "7", *flags]) == 0
    output = capsys.readouterr()
    assert warning in output.err.splitlines()[0]
    assert [line.split(":")[0] for line in output.out.splitlines()[-3:-1]] == [
        "   mseF      (p2point)",
        "   mseF,PSNR (p2point)",
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-b", "cut.ply"], "cut.ply: truncated"),
        (["-a", "absent.ply"], "absent.ply: No such file"),
        (["-n", "b.ply"], "b.ply: it needs normals"),
        (["-a", "b.ply", "-n", "n.ply"], "n.ply: its 64 positions are not"),
        (["-a", "one.ply"], "no peak can be derived"),
        (["-r", "-5"], "peak must be a number above 0"),
    ],
)
def test_bad_input_gets_one_line_and_no_result(flags, cause, capsys):
    Path("cut.ply").write_bytes(Path("b.ply").read_bytes()[:-5])
    write_ply(Path("one.ply"), PLANE[:1])
    assert main([*FILES, *flags]) == 1
    output = capsys.readouterr()
    assert cause in output.err
    assert (output.out, len(output.err.splitlines())) == ("", 1)


@pytest.mark.parametrize("flags", [FILES[:2], [*FILES, "--dropdups=3"], [*FILES, "--colour"]])
def test_a_bad_command_line_fails(flags):
    with pytest.raises(SystemExit) as raised:
        main(flags)
    assert raised.value.code == 2


def test_help_does_not_import_numpy():
    script = "import sys, tmnf.cli.pcerror as cli; cli.make_parser().format_help(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
