"""Attributes through the whole codec: nothing is dropped unasked, and lossless returns every property."""

import json
from pathlib import Path

import laspy
import numpy as np
import pytest
from cloud_kinds import ball
from codec_bench import first_slice, sample

import tmnf
from tmnf.attributes.recolouring import Recolouring
from tmnf.bitstream.parsing import parse_stream
from tmnf.cli import dec, enc
from tmnf.cloud.cloud import Cloud
from tmnf.cloud.formats import read_cloud, write_cloud
from tmnf.metrics.compare import compare
from tmnf.metrics.options import Options

pytestmark = pytest.mark.usefixtures("short_search")

FAST = {"preset": "fast", "threads": 1}
RGB = ("red", "green", "blue")


def colours(points, noise=6):
    waves = 128 + 90 * np.sin(points @ np.array([[0.21, 0.1, 0], [0.05, 0.3, 0.1], [0.1, 0, 0.25]]))
    values = waves + np.random.default_rng(0).normal(0, noise, (len(points), 1))
    return dict(zip(RGB, values.clip(0, 255).astype(np.uint8).T, strict=True))


def records(points, attributes):
    """Return the points' records as sorted bytes, so that NaN and -0 count too."""
    columns = [np.asarray(points, float), *(np.ascontiguousarray(each)[:, None] for each in attributes.values())]
    return sorted(map(bytes, np.hstack([np.ascontiguousarray(each).view(np.uint8) for each in columns])))


def luma_psnr(points, attributes, decoded):
    return compare(Cloud(points * 1.0, attributes), decoded, Options(peak=1, colour=True)).colour.channels[0].psnr


def every_type(count):
    rng = np.random.default_rng(1)
    columns = {
        f"of_{kind}": rng.integers(256, size=8 * count, dtype=np.uint8).view(kind)[:count] for kind in "bBhHiIqQefd"
    }
    return columns | {
        "seen": rng.random(count) < 0.5,
        "intensity": (rng.integers(100, size=count) / 100).astype(np.float32),
        "Reflectivity": rng.integers(-5, 5, count).astype(">i2"),
        "gps_time é": 4e5 + np.arange(count) / 1e5,
    }


@pytest.mark.parametrize(
    "colour", [np.uint8, lambda values: values * np.uint16(257), lambda values: values / np.float32(255)]
)
@pytest.mark.parametrize("points", [sample(5), ball(700, np.random.default_rng(0)), np.array([[1, 2, 3]])], ids=len)
def test_lossless_returns_every_record(points, colour):
    points = np.vstack([points, points[::5], [[5e6, 0, 0]]])
    attributes = {name: colour(values) for name, values in colours(points).items()} | every_type(len(points))
    decoded = tmnf.decode_cloud(data := tmnf.encode(points, "lossless", attributes=attributes, **FAST))
    native = {name: values.astype(values.dtype.newbyteorder("=")) for name, values in attributes.items()}
    assert [(name, each.dtype) for name, each in decoded.attributes.items()] == [
        (name, each.dtype) for name, each in native.items()
    ]
    assert records(decoded.points, decoded.attributes) == records(points, native)
    order = np.random.default_rng(0).permutation(len(points))
    assert (
        tmnf.encode(
            points[order], "lossless", attributes={name: each[order] for name, each in attributes.items()}, **FAST
        )
        == data
    )


def test_each_colour_rate_point_spends_more_and_is_better():
    points, attributes = sample(6), colours(sample(6))
    streams = [
        tmnf.encode(points, ["lossless", f"colour/r0{rate}"], attributes=attributes, **FAST) for rate in range(1, 7)
    ]
    psnrs = [luma_psnr(points, attributes, tmnf.decode_cloud(data)) for data in streams]
    assert sorted(streams, key=len) == streams and np.diff(psnrs).min() > 0.5 and psnrs[-1] > 38
    assert len(streams[-1]) < 0.6 * len(tmnf.encode(points, "lossless", attributes=attributes, **FAST))


@pytest.mark.parametrize(
    "options", [{}, {"slice_points": 1500}, {"stretch": 20}, {"max_error": 1.5}, {"voxel_size": 1.3}]
)
def test_colour_follows_lossy_geometry(options):
    points, attributes = sample(6), colours(sample(6), noise=0)
    data = tmnf.encode(points, attributes=attributes, **FAST | options)
    assert luma_psnr(points, attributes, tmnf.decode_cloud(data)) > 26
    assert np.array_equal(tmnf.decode(data), tmnf.decode(tmnf.encode(points, **FAST | options)))


def test_recolouring_beats_the_nearest_colour_in_the_symmetric_error():
    points, attributes = sample(7), colours(sample(7), noise=20)
    decoded = tmnf.decode(tmnf.encode(points, "r02", **FAST)).astype(float)
    recolouring = Recolouring(points * 1.0, decoded, 1)
    values = np.column_stack(list(attributes.values()))
    nearest, blended = (
        luma_psnr(
            points,
            attributes,
            Cloud(decoded, dict(zip(RGB, np.rint(each).clip(0, 255).astype(np.uint8).T, strict=True))),
        )
        for each in (recolouring.nearest(values), recolouring.blended(values))
    )
    assert blended > nearest + 1


@pytest.mark.parametrize(
    "convert",
    [
        lambda v: v * np.uint16(256),
        lambda v: v / np.float32(255),
        lambda v: v / 200,
        lambda v: v.astype(np.int32) - 999,
    ],
)
def test_lossy_coding_keeps_each_type_and_its_range(convert):
    points = sample(6)
    attributes = {name: convert(values) for name, values in colours(points, 0).items()}
    attributes["intensity"] = attributes["green"].copy()
    decoded = tmnf.decode_cloud(tmnf.encode(points, ["lossless", "colour/r06"], attributes=attributes, **FAST))
    assert np.array_equal(decoded.points, points)
    for name, values in attributes.items():
        errors = decoded.attributes[name].astype(float) - values
        assert decoded.attributes[name].dtype == values.dtype and np.sqrt(np.mean(errors**2)) < 0.03 * np.ptp(values)


def test_a_few_bright_returns_do_not_flatten_the_other_intensities():
    intensity = colours(sample(6), 0)["red"].astype(np.uint16)
    intensity[0] = 65535
    decoded = tmnf.decode_cloud(
        tmnf.encode(sample(6), ["lossless", "colour/r05"], attributes={"intensity": intensity}, **FAST)
    )
    assert np.median(np.abs(decoded.attributes["intensity"].astype(int) - intensity)) < 5


def test_a_label_is_never_smeared():
    label = np.where(sample(6)[:, 1] > 32, 200, 3).astype(np.uint8)
    decoded = tmnf.decode_cloud(tmnf.encode(sample(6), attributes={"classification": label}, **FAST))
    clear = np.abs(decoded.points[:, 1] - 32) > 2
    assert set(decoded.attributes["classification"]) == {3, 200}
    assert np.array_equal(decoded.attributes["classification"][clear] == 200, decoded.points[clear, 1] > 32)


def test_few_colours_are_never_larger_lossy_than_exact():
    attributes = {
        name: np.where(values > 128, 255, 0).astype(np.uint8) for name, values in colours(sample(6), 0).items()
    }
    lossy, exact = (
        tmnf.encode(sample(6), ["lossless", *more], attributes=attributes, **FAST) for more in (["colour/r06"], [])
    )
    assert len(lossy) <= len(exact)


def test_a_sequence_has_each_frames_attributes():
    frames = [sample(6), sample(6) + 1, sample(5)]
    attributes = [colours(frames[0]), colours(frames[1]), {}]
    data = tmnf.encode_frames(frames, "lossless", attributes=iter(attributes), **FAST)
    assert parse_stream(data).frames[1].slices[0].motion
    for cloud, points, columns in zip(tmnf.decode_clouds(data), frames, attributes, strict=True):
        assert records(cloud.points, cloud.attributes) == records(points, columns)


@pytest.mark.parametrize(
    ("config", "attributes", "message"),
    [
        ("r03", colours(sample(4)), 'would drop red, green, blue; add a config such as "colour/r03"'),
        ((), {"nx": sample(4)[:, 0]}, 'would drop nx; use "lossless"'),
        ((), {"red": [1, 2]}, "one value for each point"),
        ((), sample(4), "expected a mapping"),
        ("lossless", {"a\n": sample(4)[:, 0]}, "printable name"),
        ("lossless", {"a": sample(4)[:, 0].astype(str)}, "only plain numbers"),
    ],
)
def test_a_call_that_would_lose_an_attribute_is_refused(config, attributes, message):
    with pytest.raises(tmnf.TmnfError, match=message):
        tmnf.encode(sample(4), config, attributes=attributes)


@pytest.fixture
def coloured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cloud(
        Path("in.ply"),
        sample(6),
        colours(sample(6)) | {"reflectance": colours(sample(6))["red"], "nx": np.ones(len(sample(6)))},
    )


def test_the_summary_has_pc_errors_figures_and_names_what_is_left_out(coloured, capsys):
    assert enc.main("--preset fast -i in.ply -b s.bin -o rec.ply --json".split()) == 0
    summary = json.loads(capsys.readouterr().out)
    assert dec.main("-b s.bin -o dec.ply".split()) == 0 and Path("dec.ply").read_bytes() == Path("rec.ply").read_bytes()
    measured = compare("in.ply", "dec.ply", Options(peak=63, colour=True, reflectance=True))
    expected = [each.psnr for each in (*measured.colour.channels, measured.reflectance)]
    assert [summary[f"{name}_psnr"] for name in ("y", "u", "v", "reflectance")] == pytest.approx(expected, abs=0.02)
    assert summary["dropped_attributes"] == ["nx"] and list(summary["attribute_bytes"]) == ["colour", "reflectance"]
    assert sum(summary["attribute_bytes"].values()) + 6 == summary["parts"]["attributes"]
    assert sum(summary["parts"].values()) == Path("s.bin").stat().st_size


def test_the_rate_points_stay_geometry_conditions_and_say_how_to_keep_the_colour(coloured, capsys):
    assert enc.main("-c r03 --preset fast -i in.ply -b s.bin".split()) == 0
    assert "add -c colour/r03 to keep colour" in capsys.readouterr().out
    assert Path("s.bin").read_bytes() == tmnf.encode(sample(6), "r03", preset="fast")


def test_decoding_geometry_only_does_none_of_the_attributes_work(coloured, monkeypatch):
    assert (
        enc.main("--preset fast -i in.ply -b s.bin".split()) == 0 and first_slice(Path("s.bin").read_bytes()).attributes
    )
    monkeypatch.delattr("tmnf.attributes.decoding._values")
    assert dec.main("-b s.bin -o dec.ply --geometry-only".split()) == 0 and not read_cloud(Path("dec.ply")).attributes


def test_a_laz_file_comes_back_with_the_same_records(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header = laspy.LasHeader(version="1.4", point_format=8)
    header.add_extra_dim(laspy.ExtraBytesParams("height", "f4"))
    source = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(600, header=header))
    raw = source.points.array.view(np.uint8)
    raw[:] = np.random.default_rng(0).integers(64, size=raw.shape)
    source.X, source.Y, source.Z = np.random.default_rng(0).integers(12, size=(3, 600))
    source.write("a.laz")
    assert enc.main("-c lossless --preset fast -i a.laz -b s.bin".split()) == dec.main("-b s.bin -o b.laz".split()) == 0
    assert sorted(map(bytes, laspy.read("b.laz").points.array)) == sorted(map(bytes, source.points.array))


def test_an_attribute_whose_name_no_header_can_hold_is_written_under_another(tmp_path):
    columns = {name: np.array([index], np.uint8) for index, name in enumerate(["强度", "é", "attribute_1", "a b"])}
    write_cloud(tmp_path / "a.ply", np.zeros((1, 3)), columns)
    written = {name: values[0] for name, values in read_cloud(tmp_path / "a.ply").attributes.items()}
    assert written == {"attribute_0": 0, "attribute_2": 1, "attribute_1": 2, "a_b": 3}
