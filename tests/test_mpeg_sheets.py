"""MPEG's sheets, read and written by `tmnf-bdrate`."""

import csv
import math

import pytest
from msgspec.structs import replace

from tmnf.cli.bdrate import main
from tmnf.errors import TmnfError
from tmnf.report.comparison import compare
from tmnf.report.points import FAILED, absent_point
from tmnf.report.results import Point, format_results, read_results

QUEEN = 1_000_993
TEMPLATE = "sequence,numOutputPointsT,numBitsTotalDecT,numBitsGeoEncT,numBitsRgbEncT,numBitsRefEncT,d1T,d2T,lumaT\n"
CURVE = [
    Point(
        codec="mine",
        sequence="queen_0200",
        rate_point=f"r0{step}",
        points=QUEEN,
        bpp=8000 * step / QUEEN,
        geometry_bpp=2000 * step / QUEEN,
        colour_bpp=6000 * step / QUEEN,
        d1_psnr=60 + step,
        d2_psnr=65 + step,
        y_psnr=30 + step,
        u_psnr=40,
        v_psnr=42,
        decoded_points=500,
        enc_s=2.5,
        dec_s=1.5,
        peak=1023,
    )
    for step in (1, 2, 3)
]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "mine.csv").write_text(text)
        return read_results([tmp_path / "mine.csv"])

    return read


@pytest.fixture
def export(tmp_path, capsys):
    def export(kind, points, status=0):
        (tmp_path / "results.csv").write_text(format_results(points))
        assert main(["--test", str(tmp_path / "results.csv"), "--export", kind]) == status
        return capsys.readouterr()

    return export


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("template", {"numBitsTotalDecT": "8000", "numBitsGeoEncT": "2000", "d2T": "66.0", "category": "solid"}),
        ("tmc13", {"config": "mine", "variant": "r01", "enc.ext.bits": "8000", "enc.bits.colour": "6000"}),
        ("workbook", {"Tool": "mine", "Config": "lossy-geom-lossy-attrs", "Rate point": "0", "Chroma Cr": "42.0"}),
    ],
)
def test_each_sheet_has_mpegs_columns_and_comes_back(kind, cells, export, read):
    text = export(kind, CURVE).out
    assert next(csv.DictReader(text.splitlines())).items() >= cells.items()
    fields = (
        "codec sequence points bpp geometry_bpp colour_bpp d1_psnr d2_psnr y_psnr v_psnr decoded_points enc_s dec_s"
    )
    for point, back in zip(CURVE, read(text), strict=True):
        assert [getattr(back, name) for name in fields.split()] == [getattr(point, name) for name in fields.split()]


def test_a_failed_point_is_not_passed_over_in_silence(export, read):
    exact = Point(codec="mine", sequence="queen_0200", rate_point="lossless", points=QUEEN, bpp=1, d1_psnr=math.inf)
    points = [CURVE[0], absent_point("mine", "queen_0200", "r02", FAILED), CURVE[2], exact]
    assert "lacks mine queen_0200 r02 (failed)" in export("template", points).err
    back = read(export("workbook", points).out)
    assert [(point.rate_point, bool(point.absent)) for point in back] == [
        (p.rate_point, bool(p.absent)) for p in points
    ]
    assert back[3].lossless


def test_the_template_takes_its_point_counts_from_mpegs_list_or_from_a_column(read):
    (point,) = read(TEMPLATE + "queen_0200,14,1900,1700,100,,52.5,56,21\n")
    assert (point.sequence_class, point.on_curve("D1")) == ("solid", (1700 / QUEEN, 52.5))
    assert (point.on_curve("Y"), point.on_curve("Y-total")) == ((100 / QUEEN, 21), (1900 / QUEEN, 21))
    assert read("sequence,numInputPointsT,numBitsGeoEncT,d1T\nown,100,50,60\n")[0].on_curve("D1") == (0.5, 60)
    with pytest.raises(TmnfError, match="add the column numInputPointsT"):
        read(TEMPLATE + "own,14,1900,1700,100,,52.5,56,21\n")


def test_swapped_columns_are_marked():
    swapped = [replace(point, d1_psnr=point.d1_psnr + 1, d2_psnr=point.d1_psnr) for point in CURVE]
    assert compare(CURVE, swapped).mean.d1_bd_rate.remark == "test has D2 below D1"


def test_what_a_sheet_cannot_hold_is_refused(export):
    assert "choose it with --test-codec" in export("template", [*CURVE, replace(CURVE[0], codec="other")], 1).err
    assert "'points' is needed" in export("tmc13", [replace(CURVE[0], points=None)], 1).err


def test_one_exact_frame_leaves_a_rate_point_lossy(read):
    header = "config,sequence,variant,enc.ext.bits,src.numpoints,dec.d1-psnr\n"
    (point,) = read(header + "a,s,r02,4000,10000,70\na,s,r02,4001,10000,inf\n")
    assert (point.lossless, point.d1_psnr) == (False, pytest.approx(70 + 10 * math.log10(2)))
