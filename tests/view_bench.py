"""These functions are shared by the viewer's tests."""

import json

import numpy as np
from PIL import Image

from tmnf.cli import view
from tmnf.cloud.cloud import COLOURS

SIDE = 96


def shown(capsys, *arguments):
    assert view.main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def still(folder, *arguments):
    """Return the panes of a still, without its text."""
    assert view.main([*map(str, arguments), "--png", str(folder / "still.png"), "--size", f"{SIDE}x{SIDE}"]) == 0
    return np.asarray(Image.open(folder / "still.png"))[:SIDE]


def covered(picture):
    """Mark the pixels that are not the background."""
    return (picture != 255).any(axis=2)


def painted(points):
    """Return columns of smooth colour with some noise."""
    noise = np.random.default_rng(0).integers(-8, 9, points.shape)
    return dict(zip(COLOURS, (128 + 100 * np.sin(points / 9) + noise).astype(np.uint8).T, strict=True))
