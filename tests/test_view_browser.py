"""The page in headless Chromium, against the renderer behind --png."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from codec_bench import sample
from PIL import Image
from playwright.sync_api import sync_playwright
from view_bench import painted

import tmnf
from tmnf.cli import view
from tmnf.cloud.ply import write_ply

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = (
    "--use-gl=angle --use-angle=swiftshader --disable-background-networking --disable-component-update --disable-quic"
)
MARKUP = "<img src=x onerror=alert(1)><!--<script>&amp;\"'{{ 1 + 1 }}"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS.split())


@pytest.fixture
def page(browser):
    """It must log nothing, raise nothing, open no dialog and fetch nothing but itself."""
    page, events = browser.new_page(viewport={"width": 640, "height": 480}), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))
    yield page
    page.close()
    assert events == []


def picture(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector("body[aria-busy=false]")
    assert page.inner_text("#status") == ""
    png = bytes(
        page.evaluate(
            "Array.from(atob(document.querySelector('canvas').toDataURL().split(',')[1]), c => c.charCodeAt(0))"
        )
    )
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), float)


def visit(page, folder, *arguments):
    assert view.main([*map(str, arguments), "-o", str(folder / "page.html")]) == 0
    page.goto((folder / "page.html").as_uri())
    return picture(page)


def match(shown, folder, *arguments, panes=1):
    """The PSNR of the page's picture against the still of the same size."""
    height, width, _ = shown.shape
    assert (
        view.main([*map(str, arguments), "--png", str(folder / "s.png"), "--size", f"{width // panes}x{height}"]) == 0
    )
    still = np.asarray(Image.open(folder / "s.png"))[:height]
    assert (still < 200).any(axis=2).mean() > 0.05
    return 10 * np.log10(255**2 / (np.mean((shown - still) ** 2) + 1e-9))


def drag(page, dx, dy, **button):
    page.mouse.move(300, 200)
    page.mouse.down(**button)
    page.mouse.move(300 + dx, 200 + dy)
    page.mouse.up(**button)
    return picture(page)


def test_a_baked_scene_matches_the_python_renderer_as_it_is_turned_and_zoomed(page, tmp_path):
    scene = Path(__file__).parent / "data" / "v1.tmns", "--elevation", 20
    first = visit(page, tmp_path, *scene)
    assert match(first, tmp_path, *scene) > 35
    turned = drag(page, -150, 50)
    assert (
        match(turned, tmp_path, *scene) < 25 and match(turned, tmp_path, *scene, "--azimuth=60", "--elevation=40") > 35
    )
    page.mouse.wheel(0, -400)
    assert match(picture(page), tmp_path, *scene, "--azimuth=60", "--elevation=40", "--zoom", np.exp(0.6)) > 35
    page.click("#reset")
    assert np.array_equal(picture(page), first)
    assert page.is_hidden("#sequence") and page.is_hidden("#legend")


def middle(shown):
    return np.argwhere((shown < 250).any(axis=2)).mean(axis=0)


def test_a_sequence_is_shown_beside_its_reference_and_names_stay_text(page, tmp_path):
    frames, stream, reference = [sample(7), sample(7)[:, [1, 0, 2]]], tmp_path / f"{MARKUP}.bin", f"{MARKUP}%d.ply"
    stream.write_bytes(tmnf.encode_frames(frames, "r01", preset="fast", first_frame=7))
    for number, frame in enumerate(frames, 7):
        write_ply(tmp_path / reference.replace("%d", str(number)), frame)
    pair = stream, "--reference", tmp_path / reference

    first = visit(page, tmp_path, *pair)
    assert match(first, tmp_path, *pair, panes=2) > 35
    assert page.title() == page.inner_text("h1") == stream.name and page.locator("img").count() == 0
    assert page.inner_text("#labels span") == f"{MARKUP}7.ply, {len(frames[0]):,} points"
    bpp = 8 * stream.stat().st_size / (2 * len(frames[0]))
    assert page.inner_text("#caption").startswith(f"frame 7, {bpp:.4f} bpp over all frames, D1 ")

    assert middle(drag(page, 30, -20, button="right")) - middle(first) == pytest.approx([-20, 30], abs=4)
    page.locator("canvas").press("ArrowLeft")
    assert not np.array_equal(picture(page), first)
    page.click("#reset")
    assert "distance to the other cloud" in page.inner_text("#legend") and page.is_visible("#bar")
    assert page.locator("#view option").all_inner_texts() == ["geometry error", "plain shading"]
    page.select_option("#view", "plain")
    assert match(picture(page), tmp_path, *pair, "--no-errors", panes=2) > 35 and page.is_hidden("#bar")
    before = picture(page)
    page.locator("#frame").press("ArrowRight")
    assert np.abs(picture(page) - before).mean() > 3 and page.inner_text("#caption").startswith("frame 8")


def test_each_view_of_a_coloured_stream_matches_its_still_and_has_its_legend(page, tmp_path):
    colours = painted(sample())
    write_ply(tmp_path / "in.ply", sample(), colours)
    (tmp_path / "s.bin").write_bytes(tmnf.encode(sample(), ["r02", "colour/r02"], attributes=colours, preset="fast"))
    pair = tmp_path / "s.bin", "--reference", tmp_path / "in.ply"
    previous = visit(page, tmp_path, *pair, "--view", "colour-error")
    assert page.input_value("#view") == "colour-error" and "Y-PSNR" in page.inner_text("#caption")
    legends = {"colour": "own colours", "geometry-error": "voxels", "plain": "shape", "colour-error": "RGB"}
    for name, words in legends.items():
        page.select_option("#view", name)
        shown = picture(page)
        assert match(shown, tmp_path, *pair, "--view", name, panes=2) > 35 and not np.array_equal(shown, previous)
        assert words in page.inner_text("#legend") and page.is_visible("#bar") == name.endswith("error")
        previous = shown


def test_reflectance_is_grey_beside_a_reference_without_it(page, tmp_path):
    write_ply(tmp_path / "in.ply", sample())
    write_ply(tmp_path / "out.ply", sample(), {"intensity": 1000 + 500 * (sample()[:, 1] > 64).astype(np.uint16)})
    pair = tmp_path / "out.ply", "--reference", tmp_path / "in.ply"
    assert match(visit(page, tmp_path, *pair), tmp_path, *pair, panes=2) > 35
    assert page.inner_text("#legend").split() == ["1000", "1500", "intensity"]
    assert page.locator("#view option").all_inner_texts() == ["reflectance", "geometry error", "plain shading"]


@pytest.mark.parametrize("source", ["s.bin", "%d.ply"])
def test_the_camera_follows_frames_on_different_grids(page, tmp_path, source):
    points = sample(6)
    frames = [
        points * 0.0137,
        points * 0.0137 + 2,
        points * 3700.137 - 1e7,
        points + 5000,
        sample(8) + 5000,
        points + 5000,
    ]
    (tmp_path / "s.bin").write_bytes(tmnf.encode_frames(frames, "r04", preset="fast"))
    for number, frame in enumerate(frames):
        write_ply(tmp_path / f"{number}.ply", frame)
    visit(page, tmp_path, tmp_path / source, "--frames", len(frames))
    for number in range(len(frames)):
        assert 0.05 < (picture(page) < 250).any(axis=2).mean() < 0.6
        assert page.inner_text("#caption").startswith(f"frame {number}")
        page.locator("#frame").press("ArrowRight")
