import pytest

from tmnf.cli import nerf


@pytest.fixture(scope="session")
def balls(tmp_path_factory):
    """A folder with the generated scene, in `photos`."""
    folder = tmp_path_factory.mktemp("balls")
    assert nerf.main(["demo", "--size", "48", "-o", str(folder / "photos")]) == 0
    return folder
