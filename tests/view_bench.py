"""These functions are shared by the viewer's tests."""

import base64
import io
import json

import numpy as np
from PIL import Image

from tmnf.cli import view
from tmnf.cloud.cloud import COLOURS

SIDE = 96
SETTLED = """(async () => {
  for (let frames = 0; frames < 2 || document.body.getAttribute("aria-busy") !== "false"; frames++) {
    await new Promise((done) => requestAnimationFrame(done));
  }
  return document.getElementById("status").textContent;
})()"""
"""This script waits until a page's picture is up to date, and gives the page's message."""


def shown(capsys, *arguments):
    assert view.main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def still(folder, *arguments):
    """Return the panes of a still, without its text and its divider."""
    assert view.main([*map(str, arguments), "--png", str(folder / "still.png"), "--size", f"{SIDE}x{SIDE}"]) == 0
    panes = np.array(Image.open(folder / "still.png"))[:SIDE]
    assert (panes[:, SIDE::SIDE] == 170).all()
    panes[:, SIDE::SIDE] = 255
    return panes


def from_data_url(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB"), float)


def match(shown, folder, *arguments, panes=1):
    """Return the PSNR of a page's picture against the first row of the still of the same size."""
    height, width, _ = shown.shape
    options = "--png", str(folder / "s.png"), "--size", f"{width // panes}x{height}"
    assert view.main([*map(str, arguments), *options]) == 0
    drawn = np.asarray(Image.open(folder / "s.png"))[:height]
    assert (drawn < 200).any(axis=2).mean() > 0.03
    # The still has the divider in its picture, and the page has it above.
    errors = np.delete(shown[:, : drawn.shape[1]] - drawn, width // panes * (panes > 1), axis=1)
    return 10 * np.log10(255**2 / (np.mean(errors**2) + 1e-9))


def covered(picture):
    """Mark the pixels that are not the background."""
    return (picture != 255).any(axis=2)


def painted(points):
    """Return columns of smooth colour with some noise."""
    noise = np.random.default_rng(0).integers(-8, 9, points.shape)
    return dict(zip(COLOURS, (128 + 100 * np.sin(points / 9) + noise).astype(np.uint8).T, strict=True))
