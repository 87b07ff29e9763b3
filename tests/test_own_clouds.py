"""Captures in their own coordinates: strays, mixed units, unlike frames, and errors that people can read."""

import json
from pathlib import Path

import numpy as np
import pytest
from cloud_kinds import ball, distances, is_inside, rms_error, terrain_in_degrees
from codec_bench import first_slice, same_points, sample

import tmnf
from tmnf.bitstream.parsing import parse_stream
from tmnf.cli import enc
from tmnf.cloud.formats import read_cloud, write_cloud
from tmnf.geometry.parts import far_apart

pytestmark = pytest.mark.usefixtures("short_search")

UTM = np.array([500_000, 5_400_000, 300])


def scan(count=1500, seed=0):
    return ball(count, np.random.default_rng(seed))


def fast(points, rate="r03", **options):
    return tmnf.encode(points, rate, preset="fast", **options)


@pytest.mark.parametrize(
    "strays", [[[0, 0, 0]], [[0, 0, 0]] * 900, [[3.4e38] * 3, [0, 0, 0]], [[500_020, 5_400_000, 300.5], [-9999] * 3]]
)
@pytest.mark.parametrize("options", [{}, {"bit_depth": 6}])
def test_stray_points_are_kept_and_change_nothing_else(strays, options):
    alone = tmnf.decode(fast(scan() + UTM, **options))
    decoded = tmnf.decode(fast(np.vstack([strays, scan() + UTM]), **options))
    assert np.array_equal(decoded[: len(alone)], alone)
    assert distances(strays, decoded[len(alone) :])[0].max() <= (0.04 if options else 0)


def test_two_scans_far_apart_each_get_their_grid():
    near, far = scan() / 50, scan(1400, seed=1) + UTM
    decoded = tmnf.decode(fast(np.vstack([near, far])))
    assert rms_error(near, decoded[decoded[:, 1] < 1]) < 0.002 and rms_error(far, decoded[decoded[:, 1] > 1]) < 0.1


def test_a_sweep_and_objects_side_by_side_are_one_part():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 5000)
    sweep = np.column_stack([np.cos(angle), np.sin(angle), 0 * angle]) * np.geomspace(2, 120, 5000)[:, None]
    assert [len(far_apart(points)) for points in (sweep, np.vstack([scan(), scan() + 5]))] == [1, 1]


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
@pytest.mark.parametrize("noise", [0, 8])
def test_degrees_beside_metres_keep_their_shape(axes, noise):
    rng = np.random.default_rng(0)
    source = (terrain_in_degrees(3000, rng) + rng.normal(0, 1, (3000, 3)) * (0, 0, noise))[:, axes]
    units = np.ptp(source, axis=0)
    assert rms_error(source / units, tmnf.decode(fast(source)) / units) < 0.04


def test_a_noisy_line_keeps_its_resolution_along_itself():
    source = np.random.default_rng(0).normal(0, 1e-4, (2000, 3)) + np.outer(np.linspace(0, 1, 2000), (100, 0, 0))
    assert rms_error(source, tmnf.decode(fast(source))) < 0.2


@pytest.mark.parametrize(
    ("source", "options", "remedy"),
    [
        (terrain_in_degrees(500, np.random.default_rng(0)), {"voxel_size": 0.1}, "different units"),
        (scan(), {"voxel_size": 5}, "give a --voxel-size below 0.1"),
        (scan(), {"bit_depth": 1}, "higher --bit-depth"),
        (sample(6), {"stretch": 4000, "mode_decision": False}, "higher rate point"),
    ],
)
def test_a_stream_that_loses_the_shape_is_refused_with_the_remedy(source, options, remedy):
    with pytest.raises(tmnf.TmnfError, match=f"lost the source's shape; .*{remedy}"):
        fast(source, **options)


def test_each_frame_is_about_as_good_as_alone():
    noise = np.random.default_rng(0).integers(2000, size=(4000, 3))
    frames = [scan() / 10, 5 * scan(1600), sample(6), noise, sample(6)]
    together = tmnf.decode_frames(tmnf.encode_frames(frames, "r03", preset="fast"))
    for source, decoded in zip(frames, together, strict=True):
        assert rms_error(source, decoded) <= 1.05 * rms_error(source, tmnf.decode(fast(source)))


def test_like_frames_in_metres_share_a_grid_and_are_predicted():
    frames = [scan(9000) * (1 + step / 100) + step / 37 for step in range(3)]
    data = tmnf.encode_frames(frames, "r03", preset="fast")
    slices = [frame.slices[0] for frame in parse_stream(data).frames]
    assert [bool(coded.motion) for coded in slices] == [False, True, True] and len(
        {coded.scaling for coded in slices}
    ) == 1
    assert all(map(is_inside, tmnf.decode_frames(data), frames, strict=True))


def test_a_requested_grid_serves_all_frames():
    frames = [scan(200), 2 * scan(300) + 0.123]
    for options in ({"voxel_size": 0.05}, {"bit_depth": 7}):
        stream = parse_stream(tmnf.encode_frames(frames, "lossless", gop=1, **options))
        assert len({frame.slices[0].scaling for frame in stream.frames}) == 1


def test_leaves_too_many_for_a_field_are_refused_before_any_work():
    source = np.argwhere(np.ones((129, 128, 128))) * 8
    source[0] = 1
    with pytest.raises(tmnf.TmnfError, match="leaf voxels limit"):
        tmnf.encode(source, "r02", mode_decision=False, quantise_sparse=False)


def summary_of(capsys, arguments):
    assert enc.main(["--preset", "fast", "--json", *arguments.split()]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_summary_gives_the_errors_in_the_clouds_units_and_no_stray_sets_the_peak(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_cloud(Path("a.ply"), scan())
    write_cloud(Path("b.ply"), source := np.vstack([scan(), [[900, 40, 7]]]))
    alone, summary = summary_of(capsys, "-i a.ply"), summary_of(capsys, "-i b.ply -o rec.ply")
    decoded = read_cloud(Path("rec.ply")).points
    assert summary["rms_error"] == pytest.approx(rms_error(source, decoded))
    assert summary["largest_error"] == pytest.approx(max(each.max() for each in distances(source, decoded)))
    assert (summary["far_points"], summary["peak"]) == (1, alone["peak"])
    assert summary["d1_psnr"] == pytest.approx(alone["d1_psnr"], abs=0.01)
    assert enc.main("--preset fast -i b.ply".split()) == 0
    assert f"{summary['rms_error']:.4g} RMS and {summary['largest_error']:.4g} at most" in capsys.readouterr().out


def test_a_grid_in_metres_comes_back_in_metres():
    source = sample(6) * 0.002 + (4_500_000.1234, -0.5, 12.0007)
    decoded = tmnf.decode(tmnf.encode(source, "lossless", voxel_size=0.002))
    assert len(decoded) == len(source) and rms_error(source, decoded) < 1e-8
    assert first_slice(fast(source)).scaling.voxel_size == pytest.approx(0.002, rel=1e-7)


def test_a_scan_is_voxelised_at_its_point_spacing_whatever_its_order():
    source = scan(30_000)
    data = fast(source, "r05")
    spacing = (4 * np.pi / len(source)) ** 0.5
    assert first_slice(data).scaling.voxel_size == pytest.approx(spacing, rel=0.2)
    assert rms_error(source, tmnf.decode(data)) < spacing
    assert fast(source[::-1], "r05") == data


def test_halving_a_grid_gives_cells_of_one_size_inside_the_box():
    line = [(x, 0, 0) for x in (0, 1, 5, 19)]
    assert tmnf.decode(tmnf.encode(line, "lossless", voxel_size=2))[:, 0].tolist() == [0, 2, 6, 18]


def test_bit_depth_coarsens_only_a_cloud_that_does_not_fit():
    assert same_points(tmnf.decode(fast(sample(), "lossless", bit_depth=7)), sample())
    coded = first_slice(fast(sample(), bit_depth=6))
    assert (coded.header.depth, coded.scaling.voxel_size) == (6, np.ptp(sample(), axis=0).max() / 63)
