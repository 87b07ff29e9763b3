"""BD-rate, the comparison table, and the command that prints it."""

import csv
import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import bjontegaard
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from tmnf.cli.bdrate import main
from tmnf.files import shipped
from tmnf.report.bd import Figure, bd_figures
from tmnf.report.comparison import compare, compare_all
from tmnf.report.points import FAILED, NO_FRAMES, NOT_RUN, absent_point
from tmnf.report.results import Point, format_results

CURVE = [(0.02, 60.0), (0.05, 65.0), (0.1, 68.0), (0.3, 72.0)]


def points(codec, sequence="s", scale=1.0, curve=CURVE, **fields):
    return [
        Point(codec=codec, sequence=sequence, bpp=rate * scale, d1_psnr=psnr, d2_psnr=psnr + 3, **fields)
        for rate, psnr in curve
    ]


def lossless(codec, bpp, sequence="s", **fields):
    return [Point(codec=codec, sequence=sequence, bpp=bpp, d1_psnr=math.inf, **fields)]


@pytest.mark.parametrize("method", ["pchip", "cubic"])
def test_deltas_equal_the_bjontegaard_packages(method):
    rng = np.random.default_rng(1)
    swinging = 0
    for _ in range(50):
        sides = [
            (0.01 * np.cumprod(rng.uniform(1.5, 3, count)), 58 + np.cumsum(rng.uniform(2, 4, count)))
            for count in rng.integers(4, 8, 2)
        ]
        rate, psnr = bd_figures(*(map(tuple, rng.permutation(np.transpose(side))) for side in sides), method)
        options = {"method": method, "require_matching_points": False, "min_overlap": 0}
        if "cubic" in rate.remark + psnr.remark:
            swinging += 1
            continue
        assert rate.value == pytest.approx(bjontegaard.bd_rate(*sides[0], *sides[1], **options), abs=1e-5)
        assert psnr.value == pytest.approx(bjontegaard.bd_psnr(*sides[0], *sides[1], **options), abs=1e-7)
        assert rate.overlap == (max(side[1][0] for side in sides), min(side[1][-1] for side in sides))
    assert swinging <= (10 if method == "cubic" else 0)


def test_a_cubic_that_swings_gives_no_figure():
    close = [(0.01, 60), (0.04, 68), (0.06, 68.1), (0.08, 72)]
    assert bd_figures(CURVE, close, "cubic")[0] == Figure(remark="cubic of test not monotonic")
    assert bd_figures(CURVE, close)[0].value < 0


@pytest.mark.parametrize("dip", [(0.021, 59.998), (0.4, 71.998)])
def test_a_dip_voids_a_curve_only_inside_the_range(dip):
    dipping = [(rate / 2, psnr) for rate, psnr in (*CURVE, dip)]
    assert bd_figures(CURVE, dipping, psnr_range=(65, 70))[0].value == pytest.approx(-50, abs=0.3)
    assert bd_figures(CURVE, dipping, psnr_range=(59, 73))[0].remark == "test not monotonic"


def test_a_psnr_range_limits_the_integral():
    # Both are straight in log rate. At p dB the test needs 10^(-(p - 60) / 20) of the anchor's rate.
    anchor, test = ([(10 ** ((p - 60) / slope), p) for p in (60, 64, 70, 80)] for slope in (10, 20))
    rate, psnr = bd_figures(anchor, test, psnr_range=(62, 68))
    assert (rate.value, rate.overlap) == (pytest.approx(100 * (10**-0.25 - 1)), (62, 68))
    assert (psnr.value, psnr.overlap) == (pytest.approx(3), pytest.approx((10**0.2, 10**0.4)))
    assert [figure.remark for figure in bd_figures(anchor, test, psnr_range=(81, math.inf))] == ["no overlap"] * 2


@pytest.mark.parametrize(
    ("test", "remark"),
    [
        (points("t", curve=[(rate, psnr + 12) for rate, psnr in CURVE]), "no overlap"),
        (points("t", curve=CURVE[:1] * 3), "too few points in test"),
        (points("t", curve=[*CURVE, (0.4, 71.0)]), "test not monotonic"),
        (points("t", peak=2047), "mixed peaks"),
        (points("t", points=2000), "different content"),
        (points("t", content="other"), "different content"),
        ([*points("t"), absent_point("t", "s", "r05", FAILED)], "test r05 failed"),
        ([absent_point("t", "s", "r01", NO_FRAMES)], "test: no frames"),
        (points("t", rate_point="r01"), "test has r01 twice"),
        ([], "not in test"),
    ],
)
def test_what_cannot_be_compared_is_named_and_stays_out_of_the_mean(test, remark):
    anchor = points("a", peak=1023, points=1000, content="one") + points("a", "good")
    comparison = compare(anchor, test + points("t", "good", 0.5))
    figure = comparison.sequences["s"].d1_bd_rate
    assert (figure.value, figure.remark) == (None, remark)
    assert (comparison.mean.d1_bd_rate.value, comparison.mean.d1_bd_rate.remark) == (pytest.approx(-50), "1 of 2")


def test_an_anchors_failed_point_voids_the_cell_and_one_not_run_marks_it_and_the_mean():
    def cells(cause):
        anchor = [*points("a"), absent_point("a", "s", "r03", cause), *points("a", "u")]
        comparison = compare(anchor, points("t") + points("t", "u"))
        return comparison.sequences["s"].d1_bd_rate, comparison.mean.d1_bd_rate

    assert cells(FAILED) == (Figure(remark="anchor r03 failed"), Figure(0, remark="1 of 2"))
    assert cells(NOT_RUN) == (Figure(0, (60, 72), "anchor r03 not run"), Figure(0, remark="1 marked"))


def test_times_are_compared_at_the_same_rate_points_and_on_the_same_machine():
    timed = [replace(point, rate_point=f"r0{n}", enc_s=n, cpu="x") for n, point in enumerate(points("a"), 1)]

    def ratio(anchor, test):
        return compare(anchor, test).sequences["s"].enc_time_ratio

    assert ratio(timed, timed[:2]) == Figure(1, remark="at r01, r02")
    assert ratio(timed[2:], timed[:2]) == Figure(remark="different rate points")
    unnamed = [replace(point, rate_point="") for point in timed]
    assert ratio(unnamed, unnamed[:2]) == Figure(remark="different rate points")
    assert ratio(timed, [replace(point, cpu="y") for point in timed]) == Figure(remark="different processors")


def test_a_cubic_needs_four_points():
    assert bd_figures(CURVE[:3], CURVE, "cubic")[0].remark == "too few points in anchor"


@pytest.mark.parametrize(
    ("ours", "theirs", "compared"),
    [
        ("estimated-v1", "estimated-v1", True),
        ("estimated-v1", "", False),
        ("estimated-v1", "file-1", False),
        ("file-1", "file-2", False),
        ("file-1", "", True),
    ],
)
def test_d2_is_compared_only_under_the_same_normals(ours, theirs, compared):
    comparison = compare(points("a", normals=theirs), points("t", scale=0.5, normals=ours))
    row = comparison.sequences["s"]
    assert row.d1_bd_rate.value == pytest.approx(-50)
    assert row.d2_bd_rate.remark == ("" if compared else "different normals")
    assert any("normals" in note for note in comparison.notes) == compared


def test_ratios_and_their_means():
    anchor = [*points("a", enc_s=1), *points("a", "u", enc_s=1), *lossless("a", 1), *lossless("a", 2, "u")]
    test = [*points("t", enc_s=2, cpu="x"), *points("t", "u", enc_s=8), *lossless("t", 0.5), *lossless("t", 2, "u")]
    comparison = compare(anchor, test)
    assert comparison.mean.enc_time_ratio.value == pytest.approx(4)
    assert comparison.mean.lossless_ratio.value == pytest.approx(0.75)
    assert comparison.mean.d1_bd_rate.value == pytest.approx(0)
    assert comparison.mean.dec_time_ratio is None
    assert any("same processor" in note for note in comparison.notes)


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*options, anchor=None, test=None, status=0):
        Path("a.csv").write_text(format_results(anchor or points("a")))
        Path("t.csv").write_text(format_results(test or points("t", scale=0.5)))
        assert main(["--anchor", "a.csv", "--test", "t.csv", *options]) == status
        return capsys.readouterr()[status]

    return run


def test_every_format_holds_the_figure_and_its_overlap(run):
    for style, figure in (("text", "-50.00 %"), ("markdown", "-50.00 % |"), ("latex", r"$-$50.00 \% &")):
        assert figure in (printed := run("--format", style))
        assert "60.0 to 72.0" in printed
    row, mean = csv.DictReader(run("--format", "csv", "--psnr-range", "61", "inf").splitlines())
    assert (float(row["d1_bd_rate"]), float(row["d1_bd_rate_from"]), mean["sequence"]) == (-50, 61, "Mean")
    (comparison,) = json.loads(run("--format", "json"))["comparisons"]
    assert comparison["sequences"]["s"]["d1_bd_rate"] == {
        "value": pytest.approx(-50),
        "overlap": [60, 72],
        "remark": "",
    }


def test_names_stay_text(run):
    name = r"=a_b|*c*<i>$\x{%}$"
    sides = {"anchor": points("a", name), "test": points("_t", name)}
    assert r"| =a_b\|\*c\*\<i\>\$\\x{%}\$ |" in run("--format", "markdown", **sides)
    assert r"=a\_b\textbar{}{*}c{*}\textless{}i\textgreater{}\$\textbackslash{}x\{\%\}\$" in run(
        "--format=latex", **sides
    )
    assert f",'{name}," in run("--format", "csv", **sides)
    run("--plot", "rd.svg", **sides)
    assert "<!-- _t -->" in Path("rd.svg").read_text()


@pytest.mark.parametrize(("name", "start"), [("rd.png", b"\x89PNG"), ("rd.pdf", b"%PDF")])
def test_plot_kinds(run, name, start):
    run("--plot", name, "--plot-metric", "d2", "--linear-rate")
    assert Path(name).read_bytes().startswith(start)


def test_two_runs_of_one_codec_get_a_curve_each(run):
    assert "-50.00 %" in run("--plot", "rd.svg", test=points("a", scale=0.5))
    assert "<!-- a (anchor) -->" in Path("rd.svg").read_text()


def test_two_runs_in_the_test_files_are_told_apart_and_two_parts_of_one_are_joined(run):
    named = [replace(point, rate_point=f"r0{n}") for n, point in enumerate(points("t", scale=0.5), 1)]
    Path("more.csv").write_text(format_results(named[1:]))
    assert "-50.00 %  60.0 to 72.0" in run("--test", "more.csv", test=named[:2])
    Path("more.csv").write_text(format_results(replace(point, bpp=0.8 * point.bpp) for point in named))
    rows = csv.DictReader(run("--test", "more.csv", "--format", "csv", test=named).splitlines())
    assert {row["test"]: float(row["d1_bd_rate"]) for row in rows} == {"t (t.csv)": -50, "t (more.csv)": -60}


CLASSED = ("queen_0200", "loot_vox10_1200", "egyptian_mask_vox12")
FIELD = {
    "anchor": [point for name in CLASSED for point in points("a", name)],
    "test": [
        *(
            point
            for name, scale in zip(CLASSED, (0.5, 0.7, 0.9), strict=True)
            for point in points("b & c", name, scale)
        ),
        *(point for name in CLASSED[:2] for point in points("d_--e", name, 0.55)),
        absent_point("d_--e", CLASSED[2], "r01", FAILED),
    ],
}


def test_means_are_given_by_mpegs_classes(run):
    rows = csv.DictReader(run("--format", "csv", "--test-codec", "b & c", **FIELD).splitlines())
    means = {row["sequence"]: float(row["d1_bd_rate"]) for row in list(rows)[3:]}
    assert means == {"Mean, solid": -40, "Mean, sparse": -10, "Mean": -30}
    assert "egyptian" not in run("--sequence", "solid", **FIELD)


def test_the_summary_sets_in_bold_only_the_best_of_figures_that_cover_the_same(run):
    lines = run("--summary", "--format", "markdown", "--label", "queen_0200=Queen", **FIELD).splitlines()
    assert [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[4:10]] == [
        ["Queen", "**-50.00 %**", "-45.00 %"],
        ["loot_vox10_1200", "-30.00 %", "**-45.00 %**"],
        ["egyptian_mask_vox12", "-10.00 %", "test: failed"],
        ["Mean, solid", "-40.00 %", "**-45.00 %**"],
        ["Mean, sparse", "-10.00 %", "none"],
        ["Mean", "-30.00 %", "-45.00 % (2 of 3)"],
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_the_latex_compiles_and_the_summary_fits_a_two_column_paper(run):
    odd = ["--label", r"loot_vox10_1200=[a]*_#$%&~^\{}<>|"]
    tables = [run("--format", "latex", *odd, "--summary", *figures, **FIELD) for figures in ([], ["D1", "D2"])]
    assert r"\begin{table}" in tables[0] and r"\begin{table*}" in tables[1]
    logs = []
    for body in ("".join(tables), run("--format", "latex", *odd, **FIELD)):
        Path("paper.tex").write_text(rf"\documentclass[twocolumn]{{article}}\begin{{document}}x{body}\end{{document}}")
        logs.append(subprocess.check_output(["pdflatex", "-halt-on-error", "paper.tex"], stdin=subprocess.DEVNULL))
    assert b"Overfull" not in logs[0]


def test_each_sequence_gets_a_file_of_the_chosen_size_font_and_labels(run):
    look = "--plot-size 3 2 --plot-font serif --plot-font-size 7 --plot-xlabel bpp --label a=Anchor".split()
    run("--plot", "rd_{sequence}.svg", "--sequence", "queen", "mask", *look, **FIELD)
    assert sorted(path.name for path in Path().glob("*.svg")) == ["rd_egyptian_mask_vox12.svg", "rd_queen_0200.svg"]
    picture = Path("rd_queen_0200.svg").read_text()
    assert all(
        text in picture for text in ('width="216pt" height="144pt"', "DejaVuSerif", "<!-- bpp -->", "<!-- Anchor -->")
    )


def test_long_names_leave_the_legend_whole(run):
    test = [point for index in range(3) for point in points(f"{index} a codec with a long name " * 3)]
    run("--plot", "rd_{sequence}.png", test=test)
    pixels = np.asarray(Image.open("rd_s.png").convert("L"))
    assert pixels.shape[1] == 3.5 * 300 and pixels[:, [0, -1]].min() == pixels[[0, -1]].min() == 255


@pytest.mark.parametrize(
    ("options", "sides", "message"),
    [
        ([], {"anchor": points("a") + points("b")}, "choose the anchor with --anchor-codec: a, b"),
        (["--test-codec", "T"], {}, "did you mean 't'?"),
        (["--psnr-range", "70", "60"], {}, "LOW below HIGH"),
        (["--psnr-range", "80", "90", "--d2-psnr-range", "80", "90"], {}, "no figure"),
        (["--plot", "rd.svg", "--plot-font", "No Such"], {}, "no font 'No Such'"),
        (["--plot", "rd.svg", "--plot-size", "0.3", "0.3"], {}, "too small for its labels"),
        (["--plot", "rd.svg", "--plot-size", "88", "60"], {}, "is in inches"),
        (["--label", "T=Ours"], {}, "did you mean 't'?"),
        (["--label", "t=a"], {}, "one name"),
        (["--summary", "y"], {}, "no figure for Y"),
        (["--plot", "rd.gif"], {}, ".png, .svg or .pdf"),
        (["--plot", "absent/rd.png"], {}, "cannot be written"),
    ],
)
def test_bad_requests_get_one_line(run, options, sides, message):
    (line,) = run(*options, **sides, status=1).splitlines()
    assert message in line


def test_the_script_uses_the_shipped_anchors_by_default(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(format_results(points("t", "loot_vox10_1200")))
    script = Path(__file__).parents[1] / "tools" / "bdrate.py"
    printed = subprocess.check_output([sys.executable, script, "--test", path, "--format", "json"])
    comparisons = json.loads(printed)["comparisons"]
    assert [comparison["anchor"] for comparison in comparisons] == ["gpcc-trisoup", "gpcc-octree"]
    assert list(comparisons[0]["sequences"]) == ["loot_vox10_1200"]
    assert "shipped with TMNF" in comparisons[0]["notes"][0]
    assert comparisons[1]["mean"]["d1_bd_rate"]["value"] < -50


def coloured(codec, geometry=1.0, colour=1.0, d1_gains=(0, 0, 0, 0)):
    """At scales of 1, colour takes three times the geometry's bits."""
    return [
        Point(
            codec=codec,
            sequence="s",
            bpp=rate * (geometry + 3 * colour),
            geometry_bpp=rate * geometry,
            colour_bpp=3 * rate * colour,
            d1_psnr=psnr + gain,
            y_psnr=psnr - 30,
            u_psnr=psnr - 20,
            v_psnr=psnr - 22,
            enc_s=1,
        )
        for (rate, psnr), gain in zip(CURVE, d1_gains, strict=True)
    ]


def test_each_psnr_is_charged_its_own_bits(run):
    sides = {"anchor": coloured("a"), "test": coloured("t", 0.9, 0.5)}
    row, _ = csv.DictReader(run("--format", "csv", **sides).splitlines())
    found = [float(row[f"{metric}_bd_rate"]) for metric in ("d1", "y", "u", "v", "yuv", "y_total")]
    assert found == pytest.approx([-10, -50, -50, -50, -50, -40])
    assert float(row["yuv_bd_rate_from"]) == (6 * 30 + 40 + 38) / 8
    run("--plot", "rd.svg", "--plot-metric", "y-total", **sides)
    assert "Total rate" in Path("rd.svg").read_text()


def test_a_run_with_colour_meets_a_geometry_anchor_on_geometry_alone():
    mean = compare(points("a", enc_s=1), coloured("t")).mean
    assert (mean.d1_bd_rate.value, mean.y_bd_rate, mean.enc_time_ratio) == (pytest.approx(0), None, None)


@pytest.mark.parametrize(
    ("gains", "least", "verdict"), [((1, 1, 1, 1), 1, "nowhere lower"), ((-1, 2, 2, 2), -1, "s (by up to 1.00 dB)")]
)
def test_the_table_says_whether_d1_is_lower_at_equal_y(gains, least, verdict):
    comparison = compare(coloured("a"), coloured("t", d1_gains=gains))
    assert comparison.mean.d1_least_gap.value == pytest.approx(least)
    assert comparison.mean.d1_mean_gap.value > 0
    assert verdict in comparison.notes[0]


def test_totals_of_streams_with_different_attributes_are_not_compared():
    test = [replace(point, reflectance_bpp=0.1, bpp=point.bpp + 0.1) for point in coloured("t")]
    assert compare(coloured("a"), test).sequences["s"].y_total_bd_rate == Figure(remark="different attributes")


def test_colour_on_exact_geometry_is_not_compared_with_colour_on_lossy_geometry():
    assert compare_all([(coloured("a", d1_gains=[math.inf] * 4), coloured("t"))]) == []


def test_the_published_colour_figures_against_the_shipped_anchors(capsys):
    published = str(shipped("ctc/anchors/published_colour.csv"))
    frames = ["--sequence", "longdress", "loot", "redandblack"]
    assert main(["--test", published, "--test-codec", "Unicorn-v1-colour", *frames, "--json"]) == 0
    means = {each["anchor"]: each["mean"] for each in json.loads(capsys.readouterr().out)["comparisons"]}
    assert list(means) == ["gpcc-raht", "gpcc-predicting"]
    assert means["gpcc-raht"]["y_bd_rate"]["value"] == pytest.approx(-26.0, abs=0.05)
    assert means["gpcc-raht"]["yuv_bd_rate"]["value"] == pytest.approx(-17.4, abs=0.05)
    ratios = 10.037 / 11.553661, 5.362 / 6.061019, 8.096 / 9.203805
    assert means["gpcc-predicting"]["lossless_colour_ratio"]["value"] == pytest.approx(np.mean(ratios))
    assert means["gpcc-predicting"]["lossless_total_ratio"] is None
