"""Reading results as people save them, and the HTML report."""

import base64
import math
import re

import pytest

from tmnf.errors import TmnfError
from tmnf.report.comparison import compare
from tmnf.report.page import Page, render_page
from tmnf.report.points import FAILED, absent_point
from tmnf.report.results import Point, format_results, read_results

CLEAN = "codec,sequence,bpp,d1_psnr,enc_s\nc,s,0.025,60.5,1234.5\nc,s,1.125,inf,2\n"
POINTS = [
    Point(codec="c", sequence="s", bpp=0.025, d1_psnr=60.5, enc_s=1234.5),
    Point(codec="c", sequence="s", bpp=1.125, d1_psnr=math.inf, enc_s=2),
]
TMC13 = (
    "config,sequence,variant,dec..dmetric.version,dec.d1-psnr,dec.enc.match,enc.bits.colour,enc.bpp.geometry,"
    "enc.ext.bits,enc.ext.utime,frame,src.numpoints\n"
)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "results.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_results([path])

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("0.025", "2.5E-02"),
        "Results,of May\n,,\n" + CLEAN.replace("\n", ",,\n,,,,\n") + "measured twice,,,,\n",
        CLEAN.replace("codec,sequence,bpp,d1_psnr", "Codec,Sequence,BPP,D1 PSNR (dB)"),
        "codec,sequence,bpp,d1_psnr,enc_s\nc,s,0.025,60.5,1234.5\nenc_s,bpp,codec,sequence,d1_psnr\n2,1.125,c,s,inf",
    ],
)
def test_saved_forms_give_the_same_points(read, text):
    assert read(text) == POINTS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the header needs the columns"),
        (CLEAN.replace("bpp", "rate"), "not found: bpp"),
        (CLEAN.partition("\n")[0], "no results"),
        (CLEAN.replace("enc_s", "bpp"), "'bpp' is given twice"),
        (CLEAN.replace("0.025", "0"), "line 2: bpp needs a number above 0"),
        (CLEAN.replace("0.025", "0,025"), "line 2: more cells than the header"),
        (CLEAN.replace("60.5", "605.123.456"), "line 2: '605.123.456' is not a possible value of d1_psnr"),
        (CLEAN.replace("1234.5", '"1,234"'), "line 2: '1,234' .* separator of thousands"),
        (CLEAN.replace(",", ";").replace(".", ",").replace("1234,5", "1.234"), "'1.234' .* separator of thousands"),
        (CLEAN.replace("enc_s", "points"), "points needs a whole number"),
        (CLEAN.replace("60.5", "60.5 dB"), "without a unit"),
        (CLEAN + "Total,,1.15,,1236.5\n", "line 4: the cell 'sequence' is empty"),
        (CLEAN.replace("60.5", "60512"), "not a possible value"),
        (CLEAN.replace("c,s,1", ",s,1"), "line 3: the cell 'codec' is empty"),
        (CLEAN.replace("enc_s", "format_version").replace("1234.5", "2"), "needs a later TMNF"),
        (CLEAN.replace("enc_s", "colour_bpp").replace("1234.5", "1"), "add up to more than bpp"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (TMC13 + "c,s,r01,0.14,60,mismatch,0,9,800,1,,100\n", "encoder and decoder disagree"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(read, content, message):
    with pytest.raises(TmnfError, match=message):
        read(content)


def test_tmc13_rows_are_totalled_from_file_sizes_with_the_attributes_apart(read):
    text = TMC13 + "c,s,r01,0.14,60,ok,200,9,800,1,1,100\n" + TMC13 + "c,s,r01,0.14,62,ok,100,9,700,2,2,300\n"
    (point,) = read(text)
    assert (point.rate_point, point.points, point.enc_s) == ("r01", 400, 3)
    assert (point.bpp, point.colour_bpp, point.on_curve("D1")) == (3.75, 0.75, (3, 61))


def test_a_table_without_geometry_gives_the_rate_of_its_attribute(read):
    lossy, exact = read("codec;sequence;rate_point;bpp;Y PSNR;U PSNR;V PSNR\nc;s;r1;0,5;30;40;36\nc;s;lossless;7;;;\n")
    assert (lossy.on_curve("YUV"), lossy.on_curve("Y-total"), lossy.lossless) == ((0.5, 32), None, False)
    assert (exact.lossless, exact.rate("colour"), exact.rate("geometry")) == (True, 7, None)
    assert read(format_results([lossy, exact])) == [lossy, exact]
    assert read("codec,sequence,bpp,reflectance_psnr\nc,s,2,40\n")[0].on_curve("Reflectance") == (2, 40)


def test_colour_whose_bits_are_unknown_is_charged_to_geometry_with_a_note(read):
    points = read("codec,sequence,bpp,d1_psnr,y_psnr\nc,s,1,60,30\nc,s,2,65,35\n")
    comparison = compare(points, points)
    assert (comparison.mean.y_bd_rate, comparison.mean.y_total_bd_rate.value) == (None, 0)
    assert any("so they count as geometry" in note for note in comparison.notes)
    plain = read("codec,sequence,bpp,d1_psnr\nc,s,1,60\nc,s,2,65\n")
    assert compare(plain, points).sequences["s"].d1_bd_rate.remark == "attribute bits unknown"


def test_tmc13s_question_mark_is_no_value(read):
    assert read(TMC13 + "c,s,r01,0.14,60,missing,,9,800,?,1,100\n")[0].enc_s is None


def test_a_point_without_a_psnr_is_lossless_only_by_name(read):
    points = read("codec,sequence,rate_point,bpp,d1_psnr\nc,s,Lossless,1,\nc,s,r1,1,n/a\nc,s,r2,0.5,60\nc,s,r3,2,70\n")
    assert [point.lossless for point in points] == [True, False, False, False]
    assert compare(points[2:], points).mean.d1_bd_rate.remark == "test r1 without D1"


def test_written_results_come_back_and_hold_no_formula(read):
    points = [Point(codec=name, sequence='a,"b"', bpp=0.1, d1_psnr=-1.5, bytes=3) for name in ("=1+1", "'@x", "'y")]
    text = format_results(points)
    assert "\n'=1+1," in text
    assert read(text) == points


def test_absent_points_come_back_though_they_have_no_row(read):
    name = "a/b+c; d: 100%"
    absent = [absent_point(*names, FAILED) for names in (("c", "s", name), ("c", name, "r01"), (name, "s", "r01"))]
    text = format_results([*POINTS, *absent])
    assert len(text.splitlines()) == 1 + len(POINTS)
    assert read(text) == [*POINTS, *absent]


def test_the_page_is_self_contained_and_keeps_names_as_text():
    name = "<script>$x^$</script>"
    ours, theirs = (
        [
            Point(
                codec=codec,
                sequence=name,
                rate_point=f"r{rate}",
                bpp=rate,
                d1_psnr=60 + rate,
                d2_psnr=65 + rate,
                normals=codec,
            )
            for rate in (1, 2, 4)
        ]
        for codec in (name, "theirs")
    )
    page = render_page(
        Page(
            title=name,
            notices=[name],
            failures=[name],
            comparisons=[compare(theirs, ours)],
            measured=ours,
            curves=ours + theirs,
            budgets={(name, name, "r01"): {name: 1234, "z": 1}},
            stills={(name, name, "r1"): b"png"},
        )
    )
    assert "<script" not in page
    assert "different normals" in page and ">1,235<" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sources[3:] == ["data:image/png;base64,cG5n"]
    d1, d2, shares = (
        base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")).decode() for source in sources[:3]
    )
    assert "<!-- theirs -->" in d1 and "<!-- theirs -->" not in d2
    assert "<!-- z -->" in shares and "<script" not in d1 + shares
