import os

import pytest

from tmnf.cli import nerf
from tmnf.profiles.main.settings import PRESETS


def pytest_configure(config):
    """Give each of xdist's workers one core, so that commands start one thread unless a test asks for more."""
    if hasattr(config, "workerinput") and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[int(config.workerinput["workerid"].removeprefix("gw")) % len(cores)]])


@pytest.fixture(scope="session")
def balls(tmp_path_factory):
    """A folder with the generated scene, in `photos`."""
    folder = tmp_path_factory.mktemp("balls")
    assert nerf.main(["demo", "--size", "48", "-o", str(folder / "photos")]) == 0
    return folder


@pytest.fixture
def short_search(monkeypatch):
    """Cut the default preset's search and refinement short, for tests that are not about how well they code."""
    monkeypatch.setitem(PRESETS, "medium", PRESETS["medium"]._replace(search_rounds=1, refinement_steps=6))
