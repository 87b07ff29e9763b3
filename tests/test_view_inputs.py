"""The viewer opens every format of cloud and every kind of stream, and the picture is never blank."""

import json

import numpy as np
import pytest
from codec_bench import SUITE, sample
from view_bench import SIDE, covered, painted, shown, still

import tmnf
from tmnf.bitstream.parsing import parse_stream
from tmnf.cli import enc
from tmnf.cloud.formats import write_cloud

pytestmark = pytest.mark.usefixtures("short_search")

POINTS = sample(6)


@pytest.mark.parametrize("extension", ["las", "laz", "pcd", "npy", "xyz", "csv", "pts", "bin"])
def test_a_cloud_looks_the_same_in_every_format(tmp_path, extension):
    colours = painted(POINTS)
    attributes = {"reflectance": colours["red"].astype(np.float32) / 256} if extension == "bin" else colours
    other = tmp_path / f"in.{extension}"
    for path in (tmp_path / "in.ply", other):
        write_cloud(path, POINTS, attributes)
    expected = still(tmp_path, tmp_path / "in.ply")
    assert covered(expected).mean() > 0.1 and np.array_equal(still(tmp_path, other), expected)
    assert np.array_equal(still(tmp_path, tmp_path / "in.ply", "--reference", other), np.hstack([expected] * 2))


def test_a_stream_of_several_slices_looks_like_its_source_under_any_name(tmp_path):
    write_cloud(tmp_path / "in.ply", POINTS, painted(POINTS))
    data = tmnf.encode(POINTS, "lossless", attributes=painted(POINTS), preset="fast", slice_points=1000)
    assert len(parse_stream(data).frames[0].slices) > 2
    for name in ("s.bin", "s.tmnf", "s"):
        (tmp_path / name).write_bytes(data)
        assert np.array_equal(still(tmp_path, tmp_path / name), still(tmp_path, tmp_path / "in.ply"))


def test_a_stream_of_format_version_1_is_shown(tmp_path, capsys):
    path = SUITE / "empty_leaves.bin"
    assert path.read_bytes()[4] == 1
    assert shown(capsys, path, "-o", tmp_path / "p.html")["parts"] == {"geometry": path.stat().st_size, "attributes": 0}
    assert covered(still(tmp_path, path)).any()


@pytest.mark.parametrize(("scale", "distance"), [(1, 10**4), (1, 10**12), (0.0137, 1e7), (0.0137, 1e30)])
@pytest.mark.parametrize("configs", ["-c r04 -c colour/r04", "-c lossless"])
def test_far_points_are_measured_and_do_not_shrink_the_picture(tmp_path, capsys, scale, distance, configs):
    source, coded = tmp_path / "in.ply", tmp_path / "s.bin"
    points = np.vstack([sample(5) * scale, [[distance, 0, 0], [0, -distance, distance]]])
    write_cloud(source, points, painted(np.vstack([sample(5), POINTS[:2]])))
    assert enc.main([*configs.split(), "--preset", "fast", "--json", "-i", str(source), "-b", str(coded)]) == 0
    expected = json.loads(capsys.readouterr().out)
    found = shown(capsys, coded, "--reference", source, "-o", tmp_path / "p.html")
    assert [found["frames"][0][key] for key in ("hidden_points", "voxels_per_cell")] == [2, 1]
    assert [found[key] for key in ("d1_psnr", "y_psnr")] == pytest.approx(
        [expected[key] for key in ("d1_psnr", "y_psnr")], abs=0.01
    )
    for picture in (still(tmp_path, coded, "--reference", source)[:, SIDE:], still(tmp_path, coded)):
        assert covered(picture).mean() > 0.1


def test_frames_on_different_grids_have_the_encoders_figures(tmp_path, capsys):
    source, coded = tmp_path / "%d.ply", tmp_path / "s.bin"
    for number, frame in enumerate([POINTS * 0.0137, POINTS * 3700.137 - 1e7, POINTS, 1e10 + sample(7)]):
        write_cloud(tmp_path / f"{number}.ply", frame, painted(sample(7)[: len(frame)]))
    assert enc.main(["--preset", "fast", "--json", "--frames", "4", "-i", str(source), "-b", str(coded)]) == 0
    expected = json.loads(capsys.readouterr().out)
    found = shown(capsys, coded, "--reference", source, "-o", tmp_path / "p.html")
    for own, theirs in zip([found, *found["frames"]], [expected, *expected["frames"]], strict=True):
        assert [own["d1_psnr"], own["peak"]] == pytest.approx([theirs["d1_psnr"], theirs["peak"]], abs=0.01)
        # Which fractional points tie as nearest depends on where float32 rounds them.
        assert own["y_psnr"] == pytest.approx(theirs["y_psnr"], abs=0.03)
    for number in range(4):
        assert covered(still(tmp_path, coded, "--first-frame", number)).mean() > 0.1


def test_a_sequence_may_lose_its_colour(tmp_path, capsys):
    write_cloud(tmp_path / "0.ply", POINTS, painted(POINTS))
    write_cloud(tmp_path / "1.ply", POINTS)
    found = shown(capsys, tmp_path / "%d.ply", "--reference", tmp_path / "%d.ply", "--frames", 2, "-o", tmp_path / "p")
    assert [frame["y_mse"] for frame in found["frames"]] == [0, None]
