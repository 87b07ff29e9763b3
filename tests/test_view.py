import json

import numpy as np
import pytest
from codec_bench import coded, sample
from PIL import Image
from scipy.ndimage import map_coordinates
from view_bench import shown

from tmnf.cli import enc, view
from tmnf.cloud.ply import write_ply
from tmnf.parallel import Workers
from tmnf.render import march
from tmnf.render.blocks import index_grid
from tmnf.render.camera import Orbit, unit
from tmnf.view.clouds import Pane, cloud_grid, coarsening, normals


def scattered(count, seed=0):
    rng = np.random.default_rng(seed)
    voxels = np.unique(rng.integers(1, 70, (count, 3), dtype=np.int32), axis=0)
    eye = np.array([-30.3, 90.1, 20.7], np.float32)
    aims = voxels[rng.integers(len(voxels), size=300)] + rng.normal(0.5, 0.5, (300, 3))
    return voxels, eye, unit(aims - eye).astype(np.float32), rng


def test_skipping_finds_the_voxel_that_testing_every_voxel_finds():
    voxels, eye, directions, _ = scattered(60)
    grid = index_grid(voxels, np.zeros(3), 1, False).filled(np.uint8(1 + np.arange(len(voxels)))[:, None].repeat(2, 1))
    faces = np.stack([voxels - eye, voxels + 1 - eye])[:, None] / directions[:, None]
    enters, leaves = faces.min(axis=0).max(axis=2), faces.max(axis=0).min(axis=2)
    expected = np.where((enters < leaves).any(axis=1), 1 + np.where(enters < leaves, enters, np.inf).argmin(axis=1), 0)
    found = march.first_hits(grid.indirection, grid.atlas, eye, directions)[:, 0]
    assert grid.indirection.min() < -1 and 100 < np.count_nonzero(expected) < 280
    assert np.count_nonzero(found != expected) <= 2  # a ray may graze a corner


def test_the_block_grid_gives_the_sums_of_a_dense_one():
    voxels, eye, directions, rng = scattered(400)
    codes, dense = rng.integers(150, 256, (len(voxels), 8), dtype=np.uint8), np.zeros((8, 72, 72, 72))
    dense[:, *voxels.T] = codes.T
    points = eye + np.arange(1, 250)[:, None] * march.STEP * directions[:, None]
    values = np.stack([map_coordinates(channel, points.T, order=1).T for channel in dense], axis=2)
    depths = np.exp(march.LOWEST_LOG_DEPTH + values[..., 0] * march.LOG_DEPTH_STEP) * (
        values[..., 0] >= march.MIN_DENSITY_CODE
    )
    weights = np.exp(depths - depths.cumsum(axis=1)) * -np.expm1(-depths)
    expected = np.column_stack([weights.sum(axis=1), np.einsum("rs,rsc->rc", weights, values[..., 1:] / 255)])
    grid = index_grid(voxels, np.zeros(3), 1, True).filled(codes)
    found = march.accumulate(grid.indirection, grid.atlas, eye[None], directions, np.empty((0, 0), np.float32))
    assert expected[:, 0].max() > 0.5 and found == pytest.approx(expected, abs=march.MIN_TRANSMITTANCE)


def test_a_camera_has_right_and_up_where_a_viewer_expects_them():
    directions = Orbit((0, 0, 0), 5, (0, 1, 0), (0, 0, 1), field_of_view=90).camera(2, 2).directions()
    assert directions == pytest.approx(unit(np.array([[-1, 1, -2], [1, 1, -2], [-1, -1, -2], [1, -1, -2]])))


def test_a_slope_gets_its_normal_and_a_cell_its_largest_error():
    x, y = np.indices((40, 40)).reshape(2, -1)
    errors = 1.0 * ((x == 20) & (y == 21))
    atlas = cloud_grid(Pane(np.column_stack([x, y, x]).astype(float), errors), 2, Workers()).atlas.reshape(-1, 2)
    codes, numbers = atlas[atlas[:, 0] > 0].T
    assert sorted(codes) == [1] * 399 + [255] and (abs(normals()[numbers] @ unit(np.array([1.0, 0, -1]))) > 0.99).all()


def test_only_clouds_that_would_not_show_are_coarsened():
    assert coarsening(sample(8).astype(float)) == coarsening(np.indices((1500, 30, 1)).reshape(3, -1).T * 1.0) == 1
    assert coarsening(np.random.default_rng(0).integers(1 << 20, size=(1000, 3)).astype(float)) == 2048


@pytest.mark.parametrize("scale", [1, 0.0137])
def test_the_figures_are_the_encoders(tmp_path, capsys, scale):
    source, stream, decoded = (tmp_path / name for name in ("in.ply", "s.bin", "dec.ply"))
    write_ply(source, (sample() - 300) * scale)
    assert enc.main(["--preset", "fast", "--json", "-i", str(source), "-b", str(stream), "-o", str(decoded)]) == 0
    expected = json.loads(capsys.readouterr().out)
    found = shown(capsys, stream, "--reference", source, "--png", tmp_path / "s.png", "--size", "90x60")
    assert [found[key] for key in ("bpp", "d1_psnr", "peak")] == pytest.approx(
        [expected[key] for key in ("bpp", "d1_psnr", "peak")]
    )
    assert Image.open(tmp_path / "s.png").width == 180
    found = shown(capsys, decoded, "--reference", source, "-o", tmp_path / "s.html")
    assert found["bpp"] is None and found["d1_psnr"] == pytest.approx(expected["d1_psnr"])


def test_one_point_is_shown(tmp_path, capsys):
    write_ply(tmp_path / "in.ply", np.array([[5, 6, 7]]))
    assert shown(capsys, tmp_path / "in.ply", "--png", tmp_path / "s.png", "--size", "41x41")["d1_psnr"] is None
    assert Image.open(tmp_path / "s.png").getpixel((20, 20)) != (255, 255, 255)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("s.bin -o s.bin", "also an input"),
        ("s.bin --reference in.ply --png in.ply", "also an input"),
        ("s.bin --reference gone.ply -o p.html", "gone.ply: No such file"),
        ("cut.bin -o p.html", "cut.bin: "),
        ("s.bin --first-frame 4 -o p.html", "frames 0 to 0 only"),
        ("in%d.ply --frames 65 -o p.html", "a page holds 64 frames"),
        ("s.bin --view colour-error -o p.html", "needs a --reference"),
        ("s.bin --reference in.ply --view colour --png p.png", "s.bin has none to draw"),
        ("in.ply --frames 2 -o p.html", "frame_%04d.ply"),
    ],
)
def test_mistakes_get_one_line_and_no_file(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    files = {"s.bin": coded("r03"), "cut.bin": coded("r03")[:-9]}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    write_ply(tmp_path / "in.ply", sample())
    assert view.main(arguments.split()) == 1
    assert message in capsys.readouterr().err and len(list(tmp_path.iterdir())) == 3
