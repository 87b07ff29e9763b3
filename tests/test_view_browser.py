"""The page in headless Chromium, against the renderer behind --png."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from codec_bench import sample
from playwright.sync_api import sync_playwright
from view_bench import SETTLED, covered, from_data_url, match, painted

import tmnf
from tmnf.cli import view
from tmnf.cloud.cloud import COLOURS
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
    page, events = browser.new_page(viewport={"width": 480, "height": 400}), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))
    yield page
    page.close()
    assert events == []


def picture(page):
    assert page.evaluate(SETTLED) == ""
    return from_data_url(page.evaluate("document.querySelector('canvas').toDataURL()"))


def visit(page, folder, *arguments):
    assert view.main([*map(str, arguments), "-o", str(folder / "page.html")]) == 0
    page.goto((folder / "page.html").as_uri())
    return picture(page)


def drag(page, dx, dy, **button):
    page.mouse.move(300, 180)
    page.mouse.down(**button)
    page.mouse.move(300 + dx, 180 + dy)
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
    assert covered(picture(page)).mean() > 1.3 * covered(turned).mean()
    page.click("#reset")
    assert np.array_equal(picture(page), first)
    assert page.is_hidden("#frame") and page.is_hidden("#legends") and page.is_hidden("#up")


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
    assert page.inner_text(".label") == f"source: {MARKUP}7.ply, {len(frames[0]):,} points"
    assert page.locator(".label").last.inner_text().startswith(f"decoded: {MARKUP}.bin, ")
    bpp = 8 * stream.stat().st_size / (2 * len(frames[0]))
    assert page.inner_text("#captions").startswith(f"frame 7, {bpp:.4f} bpp over all frames, D1 ")

    assert middle(drag(page, 30, -20, button="right")) - middle(first) == pytest.approx([-20, 30], abs=4)
    page.locator("canvas").press("ArrowLeft")
    assert not np.array_equal(picture(page), first)
    page.click("#reset")
    assert "distance to the other cloud" in page.inner_text("#legends") and page.is_visible(".shown .bar")
    assert page.locator("#view option").all_inner_texts() == ["geometry error", "plain shading"]
    page.select_option("#view", "plain")
    assert match(picture(page), tmp_path, *pair, "--no-errors", panes=2) > 35 and page.is_hidden(".shown .bar")
    before = picture(page)
    page.locator("#frame").press("ArrowRight")
    assert np.abs(picture(page) - before).mean() > 3 and page.inner_text("#captions").startswith("frame 8")


def test_each_view_of_a_coloured_stream_matches_its_still_and_has_its_legend(page, tmp_path):
    colours = painted(sample())
    write_ply(tmp_path / "in.ply", sample(), colours)
    (tmp_path / "s.bin").write_bytes(tmnf.encode(sample(), ["r02", "colour/r02"], attributes=colours, preset="fast"))
    pair = tmp_path / "s.bin", "--reference", tmp_path / "in.ply"
    previous = visit(page, tmp_path, *pair, "--view", "colour-error")
    assert page.input_value("#view") == "colour-error" and "Y-PSNR" in page.inner_text("#captions")
    legends = {"colour": "own colours", "geometry-error": "voxels", "plain": "shape", "colour-error": "RGB"}
    menu = page.locator("#view").bounding_box()
    for name, words in legends.items():
        page.select_option("#view", name)
        shown = picture(page)
        assert match(shown, tmp_path, *pair, "--view", name, panes=2) > 35 and not np.array_equal(shown, previous)
        assert words in page.inner_text("#legends") and page.is_visible(".shown .bar") == name.endswith("error")
        assert page.locator("#view").bounding_box() == menu
        previous = shown


def test_reflectance_is_grey_beside_a_reference_without_it(page, tmp_path):
    write_ply(tmp_path / "in.ply", sample())
    write_ply(tmp_path / "out.ply", sample(), {"intensity": 1000 + 500 * (sample()[:, 1] > 64).astype(np.uint16)})
    pair = tmp_path / "out.ply", "--reference", tmp_path / "in.ply"
    assert match(visit(page, tmp_path, *pair), tmp_path, *pair, panes=2) > 35
    assert page.inner_text("#legends").split() == ["1000", "1500", "intensity"]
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
        assert page.inner_text("#captions").startswith(f"frame {number}")
        page.locator("#frame").press("ArrowRight")


RED = (250, 0, 0)


def with_a_red_patch(folder, points):
    """Write a grey cloud with a red patch on its front, well off its middle."""
    offsets = (points - points.mean(axis=0)) / np.ptp(points, axis=0)
    is_red = (np.abs(offsets[:, :2] - (0.15, 0.2)).max(axis=1) < 0.06) & (offsets[:, 2] > 0)
    write_ply(
        folder / "in.ply", points, dict(zip(COLOURS, np.where(is_red[:, None], RED, 90).astype("u1").T, strict=True))
    )
    return folder / "in.ply"


def red_pixel(page, shown):
    """Return the row and column of the middle of the red patch, and its x and y in the window."""
    row, column = np.median(np.argwhere((shown == RED).all(axis=2)), axis=0).astype(int)
    return (row, column), (column + 0.5, page.locator("canvas").bounding_box()["y"] + row + 0.5)


@pytest.mark.parametrize("pitch", [1, 50], ids=["cubes", "discs"])
def test_zoom_goes_to_the_surface_under_the_pointer_and_stops_before_it(page, tmp_path, pitch):
    first = visit(page, tmp_path, with_a_red_patch(tmp_path, sample(6) * pitch), "--up", "y", "--elevation", 0)
    pixel, point = red_pixel(page, first)
    page.mouse.move(*point)
    for _ in range(3):
        page.mouse.wheel(0, -3000)
    near = picture(page)
    assert tuple(near[pixel]) == RED and (near == RED).all(axis=2).sum() > 5 * (first == RED).all(axis=2).sum()

    page.click("#reset")
    page.mouse.move(70, point[1])  # beside the cloud
    page.mouse.wheel(0, -3000)
    assert covered(picture(page)).mean() > covered(first).mean()

    page.click("#reset")
    page.mouse.dblclick(*point)
    page.locator("canvas").press("ArrowLeft")
    page.locator("canvas").press("ArrowDown")
    turned = picture(page)
    assert red_pixel(page, turned)[0] == pytest.approx(np.array(turned.shape[:2]) / 2, abs=5)


def test_a_page_that_starts_near_can_zoom_out_and_take_another_upright_axis(page, tmp_path):
    write_ply(tmp_path / "in.ply", sample(6) * (2, 4, 2))
    cloud = tmp_path / "in.ply", "--elevation", 10
    visit(page, tmp_path, *cloud, "--zoom", 20)
    page.mouse.move(240, 150)
    page.mouse.wheel(0, 5000)
    assert 0 < covered(picture(page)).mean() < 0.1
    visit(page, tmp_path, *cloud)
    page.select_option("#up", "-x")
    page.locator("#size").fill("2")
    assert match(picture(page), tmp_path, *cloud, "--up=-x", "--point-size", 2) > 35


def test_inputs_are_flicked_under_one_camera_and_scale_and_the_largest_error_is_found(page, tmp_path):
    source, bump, coarse = (tmp_path / name for name in ("in.ply", "bump.ply", "coarse.ply"))
    write_ply(source, sample(6))
    write_ply(bump, np.vstack([sample(6), sample(6)[sample(6)[:, 2].argmin()] - (0, 0, 9)]))
    write_ply(coarse, np.unique(sample(6) // 3 * 3, axis=0))
    visit(page, tmp_path, bump, coarse, "--reference", source, "--elevation", 0)
    first = drag(page, -100, 0)
    assert "largest error 9 voxels" in page.inner_text("#captions")
    page.keyboard.press("2")
    page.select_option("#legends .shown select", label="2+")
    options = "--reference", source, "--azimuth", 40, "--elevation", 0, "--max-error", 2
    assert match(picture(page), tmp_path, coarse, *options, panes=2) > 35
    assert "largest error 9" not in page.inner_text("#captions") and page.is_checked("#inputs [value='1']")
    page.keyboard.press("f")
    page.select_option("#legends .shown select", label="4+")
    assert np.array_equal(picture(page), first)
    page.click("text=Go to largest")
    shown = picture(page)
    assert tuple(shown[len(shown) // 2, 360]) == (255, 0, 51) and page.locator(".ring").last.is_visible()


def test_a_phone_gets_large_controls_its_own_hint_and_stacked_panes_that_it_can_tap_and_pinch(browser, tmp_path):
    page = browser.new_page(viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    cloud = with_a_red_patch(tmp_path, sample(6))
    upper = np.array_split(visit(page, tmp_path, cloud, "--reference", cloud), 2)[0]
    assert "pinch" in page.inner_text("footer") and "scroll" not in page.inner_text("footer")
    assert min(each.bounding_box()["height"] for each in page.locator("select:visible, button:visible").all()) >= 44
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    session = page.context.new_cdp_session(page)

    def touch(kind, *points):
        fingers = [{"x": x, "y": y} for x, y in points]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers, "timestamp": 1e9})

    point = red_pixel(page, upper)[1]
    for _ in range(2):
        touch("touchStart", point)
        touch("touchEnd")
    centred = np.array_split(picture(page), 2)[0]
    pixel, (x, y) = red_pixel(page, centred)
    assert pixel == pytest.approx(np.array(upper.shape[:2]) / 2, abs=4)
    touch("touchStart", (x - 20, y), (x + 20, y))
    touch("touchMove", (x - 60, y), (x + 60, y))
    touch("touchEnd")
    pinched = np.array_split(picture(page), 2)[0]
    assert (pinched == RED).all(axis=2).sum() > 6 * (centred == RED).all(axis=2).sum()
    page.close()


@pytest.mark.parametrize("lacking", ["JavaScript", "WebGL2"])
def test_a_page_that_cannot_draw_says_so_and_lists_its_figures(browser, tmp_path, lacking):
    for number in range(2):
        write_ply(tmp_path / f"{number}.ply", sample(4) + number)
    write_ply(tmp_path / "in0.ply", sample(4))
    write_ply(tmp_path / "in1.ply", sample(4))
    arguments = tmp_path / "%d.ply", "--reference", tmp_path / "in%d.ply", "--frames", 2, "-o", tmp_path / "p.html"
    assert view.main(list(map(str, arguments))) == 0
    page = browser.new_page(java_script_enabled=lacking != "JavaScript")
    page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
    page.goto((tmp_path / "p.html").as_uri())
    page.wait_for_selector("#figures")
    text = page.inner_text("body")
    assert lacking in text and "frame 0, D1 exact" in text and "largest error 1.73 voxels" in text
    assert "Loading" not in text and "Reset" not in text
    page.close()
