"""The page in headless Firefox, which Playwright cannot drive as distributions ship it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from codec_bench import sample
from marionette_driver import By
from marionette_driver.marionette import Marionette
from view_bench import SETTLED, covered, from_data_url, match, painted

from tmnf.cli import view
from tmnf.cloud.ply import write_ply

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = pytest.mark.skipif(not FIREFOX, reason="needs Firefox on PATH")


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    # With these, Firefox draws through Mesa and needs no display.
    monkeypatch.setenv("MOZ_WEBGL_FORCE_EGL", "1")
    monkeypatch.setenv("EGL_PLATFORM", "surfaceless")
    preferences = {"webgl.force-enabled": True, "fission.autostart": False, "dom.ipc.processPrelaunch.enabled": False}
    browser = Marionette(bin=FIREFOX, port=0, headless=True, prefs=preferences, gecko_log=str(tmp_path / "log"))
    try:
        browser.start_session()
        browser.set_window_rect(width=640, height=560)
        yield browser
    finally:
        browser.instance.close(clean=True)


def picture(firefox):
    assert firefox.execute_script(f"return {SETTLED}") == ""
    return from_data_url(firefox.execute_script("return document.querySelector('canvas').toDataURL()"))


def visit(firefox, folder, *arguments):
    assert view.main([*map(str, arguments), "-o", str(folder / "page.html")]) == 0
    firefox.navigate((folder / "page.html").as_uri())
    return picture(firefox)


def test_cubes_discs_and_a_baked_scene_match_their_stills_and_can_be_centred_on(firefox, tmp_path):
    coarse = np.unique(sample(6) // 3 * 3, axis=0)
    write_ply(tmp_path / "in.ply", sample(6), painted(sample(6)))
    write_ply(tmp_path / "dec.ply", coarse, painted(coarse))
    pair = tmp_path / "dec.ply", "--reference", tmp_path / "in.ply", "--view", "colour-error"
    first = visit(firefox, tmp_path, *pair)
    assert match(first, tmp_path, *pair, panes=2) > 35

    canvas = firefox.find_element(By.TAG_NAME, "canvas")
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.pointer_move(first.shape[1] // 4, 30, origin=canvas).click().click().perform()
    rows = [np.argwhere(covered(each))[:, 0].mean() for each in (first, picture(firefox))]
    assert 15 < rows[0] - rows[1] < 30  # most of the cloud is further than the point clicked, and so moves less

    scene = Path(__file__).parent / "data" / "v1.tmns"
    assert match(visit(firefox, tmp_path, scene), tmp_path, scene) > 35
