"""Runs of `tmnf-ctc` with colour and reflectance, and the shipped conditions for them."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from ctc_bench import Bench, ball

from tmnf.cli.ctc import main
from tmnf.cloud.ply import write_ply
from tmnf.errors import TmnfError
from tmnf.harness.condition import load_condition
from tmnf.harness.records import AttributeBytes
from tmnf.harness.sizes import Report, attribute_bytes
from tmnf.report.results import anchor_files, read_results

TMC3_SIZES = load_condition(["colour"]).codecs["gpcc-octree"].attribute_bytes
VALUES = np.random.default_rng(0).integers(0, 256, (len(ball(8)), 4), np.uint8)
PAINTER = {
    "encode": "{python} -S {here}/painter.py {bitstream} {reconstruction} --source {input}",
    "decode": "{python} -S {here}/painter.py {bitstream} {decoded}",
    "attribute_bytes": TMC3_SIZES,
    "attributes": ["colour", "reflectance"],
}


def painted_bench(folder, rates):
    bench = Bench(folder)
    shutil.copy(Path(__file__).with_name("toy_colour_codec.py"), folder / "painter.py")
    columns = dict(zip(("red", "green", "blue", "intensity"), VALUES.T, strict=True))
    write_ply(bench.data / "ball_0008.ply", ball(8), columns)
    bench.describe(codecs={"painter": PAINTER | {"rates": rates}}, run={"painter": "all"})
    return bench


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    bench = painted_bench(tmp_path_factory.mktemp("painted"), {"r01": "--drop 4", "r02": "--shift 1", "lossless": ""})
    assert bench.run("--no-d2", draws=True) == 0
    return bench


def test_bits_are_charged_to_what_they_code(finished):
    point = read_results([finished.out / "results.csv"])[1]
    log = (finished.out / "jobs/painter/ball_0008/r02/encoder.log").read_text()
    positions, colour, reflectance = (8 * int(size) / point.points for size in re.findall(r"\d+", log))
    # The stream's header of one byte counts as geometry.
    assert point.on_curve("D1") == (pytest.approx(positions + 8 / point.points), point.d1_psnr)
    assert point.on_curve("Y") == (pytest.approx(colour), point.y_psnr)
    assert point.on_curve("Reflectance") == (pytest.approx(reflectance), point.reflectance_psnr)
    assert point.on_curve("Y-total") == (pytest.approx(8 * point.bytes / point.points), point.y_psnr)


def test_attribute_psnrs_follow_their_definitions(finished):
    lossy, _, exact = read_results([finished.out / "results.csv"])
    errors = (VALUES % 16).astype(float)
    matrix = np.array([[0.2126, 0.7152, 0.0722], [-0.1146, -0.3854, 0.5], [0.5, -0.4542, -0.0458]])
    y, u, v = 10 * np.log10(255**2 / np.mean((errors[:, :3] @ matrix.T) ** 2, axis=0))
    found = lossy.y_psnr, lossy.u_psnr, lossy.v_psnr, lossy.yuv_psnr
    assert found == pytest.approx((y, u, v, (6 * y + u + v) / 8), abs=1e-4)
    assert lossy.reflectance_psnr == pytest.approx(10 * np.log10(65535**2 / np.mean(errors[:, 3] ** 2)))
    assert (lossy.exact_geometry, lossy.lossless, exact.lossless) == (True, False, True)
    assert float(finished.rows("frames.csv")[0]["y_psnr"]) == lossy.y_psnr
    plots = re.findall(r'alt="(\S+) PSNR over', (finished.out / "report.html").read_text())
    assert plots == ["D1", "Y", "U", "V", "YUV", "Reflectance", "Y-total", "Reflectance-total"]


def test_the_cross_check_covers_attributes_and_opens_records_without_them(finished, tmp_path, capsys):
    run = json.loads((finished.out / "run.json").read_text())
    run["jobs"][0]["outcome"]["frames"][0]["score"]["attribute_mse"]["u"] = 0.1
    earlier = run["jobs"][1]["outcome"]
    del earlier["attribute_bytes"], earlier["frames"][0]["score"]["attribute_mse"]
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert main(["--cross-check", str(finished.out), str(tmp_path)]) == 1
    assert re.fullmatch(r"painter ball_0008 r01: U \S+ and 10.0000 dB\n2 of 3 jobs match\n", capsys.readouterr().out)


def test_lost_or_changed_attributes_fail_the_job(tmp_path):
    bench = painted_bench(tmp_path, {"lossless": "--drop 1", "plain": "--fault plain", "tint": "--fault tint"})
    assert bench.run("--no-d2") == 1
    causes = "attributes or duplicates differ", "lacks the source's colour and reflectance", "decoder disagree"
    for job, cause in zip(bench.jobs(), causes, strict=True):
        assert cause in job["failure"]["cause"]


def test_sizes_add_up_over_slices_and_shared_bytes_are_charged_to_each_attribute():
    log = "positions bitstream size 9 B\ncolors bitstream size 20 B (1 bpp)\n" * 2
    assert attribute_bytes(Report(), TMC3_SIZES, log, 100) == AttributeBytes(40, 40, 0)
    report = Report({"octree": 30, "attributes": 70}, {"colour": 40, "intensity": 20, "label": 6})
    assert attribute_bytes(report, "", "", 100) == AttributeBytes(70, 44, 24)
    assert attribute_bytes(Report({"octree": 100, "remainders": 0}), TMC3_SIZES, "", 100) is None
    with pytest.raises(TmnfError, match="cannot hold"):
        attribute_bytes(Report(), TMC3_SIZES, log, 40)


def test_the_shipped_anchors_cover_the_colour_conditions():
    condition = load_condition(["colour-lossless", "colour", "colour-lossy"])
    shipped = {(p.codec, p.sequence, p.rate_point): p for p in read_results(anchor_files())}
    assert set(condition.anchors) <= {codec for codec, _, _ in shipped}
    for codec in ("gpcc-raht", "gpcc-predicting", "gpcc-trisoup-raht"):
        for rate in condition.run[codec]:
            assert condition.codecs[codec].encoder(rate)[-1] == "--attribute=color"
            for clip in condition.clips[:3]:
                point = shipped[codec, clip, rate]
                assert point.geometry_bpp + point.colour_bpp == pytest.approx(8 * point.bytes / point.points)
                assert point.lossless == (rate == "lossless")
                assert point.exact_geometry == (codec != "gpcc-trisoup-raht")
