"""The report in headless Chromium: printed on A4, and with its pictures set side by side."""

import io
import re
import shutil
from collections import Counter

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from tmnf.report.comparison import compare
from tmnf.report.page import Page, render_page
from tmnf.report.results import Point

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")


def wide_curve(codec):
    """Every column that the report knows is filled, with long names and large numbers."""
    psnrs = "d1_psnr d2_psnr y_psnr u_psnr v_psnr yuv_psnr reflectance_psnr".split()
    counts = "bytes decoded_points enc_s dec_s enc_peak_mb dec_peak_mb".split()
    return [
        Point(
            codec=codec,
            sequence="house_without_roof_00057_vox20_0001-0300",
            rate_point=f"r0{step}",
            bpp=4 * step,
            geometry_bpp=2 * step,
            colour_bpp=step,
            reflectance_bpp=step,
            peak=1048575,
            **dict.fromkeys(psnrs, 100.25 + step),
            **{name: 123_452_497 + 10 * step + index for index, name in enumerate(counts)},
        )
        for step in (1, 2, 3)
    ]


def png(shade):
    file = io.BytesIO()
    Image.new("RGB", (1200, 900), (shade, 0, 0)).save(file, "png", compress_level=1)
    return file.getvalue()


@pytest.fixture(scope="module")
def page():
    test, anchor = wide_curve("a-codec-with-a-long-name_and_options_in_it_" + "x" * 30), wide_curve("anchor")
    keys = [(point.codec, point.sequence, point.rate_point) for point in test]
    report = Page(
        title="Wide",
        notices=[],
        failures=[],
        comparisons=[compare(anchor, test)],
        measured=test,
        curves=test + anchor,
        budgets={key: {f"part{index}": 12_342_497 + index for index in range(14)} for key in keys},
        stills={key: png(shade) for shade, key in enumerate(keys)},
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in ("draw_curves", "draw_shares"):
            patch.setattr(f"tmnf.report.page.{name}", lambda *_: b"<svg xmlns='http://www.w3.org/2000/svg'/>")
        html = render_page(report)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_content(html)
        yield page


def test_print_keeps_every_digit_and_every_picture(page):
    sheets = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    number = r"\d[\d,.]*\d"
    shown = Counter(re.findall(number, " ".join(page.locator("td.figure").all_inner_texts())))
    printed = Counter(re.findall(number, " ".join(sheet.extract_text() for sheet in sheets)))
    assert shown["123,452,507"] == 1 and shown - printed == Counter()
    assert sum(len(sheet.images) for sheet in sheets) == 3


def test_no_table_is_wider_than_the_paper(page):
    """Chromium would shrink the whole print to fit one that is."""
    page.set_viewport_size({"width": 687, "height": 900})  # A4 less its margins
    page.emulate_media(media="print")
    widths = page.locator("table").evaluate_all("tables => tables.map(table => table.offsetWidth)")
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 1280, "height": 900})
    assert len(widths) > 8 and max(widths) <= 687


def test_a_click_enlarges_a_picture_and_a_second_stands_beside_it(page):
    first, _, third = page.locator(".stills label").all()
    assert "r03: 12.0000 bpp, D1 103.25 dB" in third.inner_text()
    small = third.bounding_box()
    third.click()
    assert third.bounding_box()["width"] > 4 * small["width"]
    first.click()
    left, right = first.bounding_box(), third.bounding_box()
    assert left["y"] == right["y"] and left["width"] == right["width"] > 2 * small["width"]
