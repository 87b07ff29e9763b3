import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from codec_bench import coded, sample
from PIL import Image
from scipy.ndimage import map_coordinates
from view_bench import SIDE, covered, shown, still

import tmnf
from tmnf.cli import enc, view
from tmnf.cloud.ply import write_ply
from tmnf.parallel import Workers
from tmnf.render import march
from tmnf.render.blocks import index_grid
from tmnf.render.camera import UPRIGHTS, Orbit, unit
from tmnf.view import frames
from tmnf.view.cells import cells_of, coarsening, is_solid
from tmnf.view.framing import first_orbit, spot_of
from tmnf.view.shading import CODE_OF_TOP, normals, palette, shades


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
    cells = cells_of(np.column_stack([x, y, x]).astype(float), None, 2, Workers())
    assert sorted(cells.largest(errors)) == [0] * 399 + [1]
    assert (abs(normals()[cells.normals] @ unit(np.array([1.0, 0, -1]))) > 0.99).all()


def test_a_sparse_cloud_keeps_its_points_apart_and_gets_discs_of_its_spacing():
    points = sample(6) * 40.0 + np.random.default_rng(0).random((len(sample(6)), 3))
    assert is_solid(sample(6).astype(float)) and not is_solid(points) and not is_solid(sample(6) * 3.0)
    cells = cells_of(points, None, None, Workers())
    assert np.abs(cells.origin + (cells.positions + 0.5) * cells.side - points[cells.order]).max() <= 1 / 32
    assert cells.radius == pytest.approx(30, abs=1)


def test_only_a_sparse_cloud_of_too_many_points_is_drawn_in_larger_cubes(tmp_path, capsys, monkeypatch):
    write_ply(tmp_path / "in.ply", sample(6) * 64)
    arguments = tmp_path / "in.ply", "-o", tmp_path / "p.html"
    assert shown(capsys, *arguments)["frames"][0]["voxels_per_cell"] == 1
    monkeypatch.setattr(frames, "MAX_POINTS", 100)
    assert shown(capsys, *arguments)["frames"][0]["voxels_per_cell"] == 8


def test_no_shade_of_an_error_is_brown_and_the_largest_has_the_legends_colour():
    table = shades(np.eye(3), 0.7).astype(int)
    assert (table[..., 1] <= table[..., 2]).all() and np.ptp(table[1, :, 0]) > 100
    assert np.abs(table[CODE_OF_TOP:] - 255 * palette()[-1]).max() <= 0.5


RANDOM = np.random.default_rng(0).random((6000, 3))
ROOM = np.where(np.arange(6000)[:, None] % 3 == np.arange(3), RANDOM.round(), RANDOM) * (725, 1023, 325)
FIGURE = unit(RANDOM - 0.5) * (170, 500, 140) + 500
RANGES = 1000 ** RANDOM[:, 0]
SWEEP = np.column_stack([RANGES * np.cos(7 * RANDOM[:, 1]), RANGES * np.sin(7 * RANDOM[:, 1]), 9 * RANDOM[:, 2]])


@pytest.mark.parametrize(
    ("points", "up"),
    [
        (ROOM, "z"),
        (FIGURE, "y"),
        (FIGURE[:, [0, 2, 1]], "z"),
        (SWEEP, "z"),
        (SWEEP[:, [0, 2, 1]], "y"),
        (FIGURE + np.array([5e6, 4e7, 0]), "z"),
        ((RANDOM - (0.5, 0.5, -1)) * 400, "-y"),
    ],
    ids=["room", "figure", "figure along z", "sweep", "sweep across y", "survey", "depth camera"],
)
def test_the_upright_axis_is_guessed(points, up):
    assert first_orbit(points, np.zeros(3), None).up == UPRIGHTS[up][0]


def test_the_camera_frames_a_whole_object_and_neither_a_stray_point_nor_the_fringe_of_a_sweep():
    def radius(points):
        return first_orbit(points, np.zeros(3), None).distance * np.sin(np.radians(15))

    assert radius(FIGURE) == radius(np.vstack([FIGURE, [3000, 0, 0]])) == pytest.approx(500, abs=5)
    assert radius(SWEEP) < 750


def test_a_point_of_a_closed_surface_is_looked_at_from_outside():
    points = unit(RANDOM - 0.5) * 300
    for row in range(5):
        _, place, eye = spot_of(points, row, 1, 0.5, 1, (0, 0, 1))
        assert unit(np.subtract(eye, place)) @ unit(points[row]) > 0.9


def test_several_inputs_have_their_own_figures_and_share_a_scale(tmp_path, capsys):
    source, near, far = tmp_path / "in.ply", tmp_path / "a" / "dec.ply", tmp_path / "b" / "dec.ply"
    for path, points in ((source, sample(6)), (near, sample(6) + 2), (far, sample(6) + np.array([30, 0, 0]))):
        path.parent.mkdir(exist_ok=True)
        write_ply(path, points)
    options = "--reference", source, "--size", f"{SIDE}x{SIDE}", "--png", tmp_path / "s.png"
    alone = [shown(capsys, path, *options) for path in (near, far)]
    both = shown(capsys, near, far, *options)
    assert [(each["name"], each["d1_psnr"]) for each in (both, *both["others"])] == [
        ("a/dec.ply", alone[0]["d1_psnr"]),
        ("b/dec.ply", alone[1]["d1_psnr"]),
    ]
    assert both["frames"][0]["largest_error"] == pytest.approx(12**0.5)
    assert both["others"][0]["frames"][0]["largest_error"] == 30
    first_row = np.asarray(Image.open(tmp_path / "s.png"))[:SIDE, :SIDE]
    assert covered(first_row).mean() > 0.1
    assert np.array_equal(first_row, still(tmp_path, near, "--reference", source, "--max-error", 32)[:, :SIDE])


def test_streams_of_different_frames_are_not_compared(tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("a.bin", "b.bin")]
    for first, path in enumerate(paths):
        Path(path).write_bytes(tmnf.encode_frames([sample(4)] * 2, "lossless", preset="fast", first_frame=first))
    assert view.main([*paths, "-o", str(tmp_path / "p.html")]) == 1
    assert "hold different frames" in capsys.readouterr().err
    found = shown(capsys, *paths, "--first-frame", 1, "--frames", 1, "-o", tmp_path / "p.html")
    assert found["others"][0]["frames"][0]["frame"] == 1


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
        ("s.bin -o decoded.ply", "decoded.ply: -o writes a web page, not a .ply file"),
        ("s.bin --png cut.bin", "cut.bin: --png writes a picture"),
        ("s.bin cut.bin -o p.html", "cut.bin: "),
        ("s.bin v1.field -o p.html", "v1.field: this is a field; bake it first"),
        ("v1.tmns s.bin -o p.html", "v1.tmns: a baked scene is shown alone"),
        ("in.ply --frames 2 -o p.html", "frame_%04d.ply"),
    ],
)
def test_mistakes_get_one_line_and_no_file(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    files = {"s.bin": coded("r03"), "cut.bin": coded("r03")[:-9]}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    write_ply(tmp_path / "in.ply", sample())
    for name in ("v1.field", "v1.tmns"):
        shutil.copy(Path(__file__).parent / "data" / name, tmp_path)
    assert view.main(arguments.split()) == 1
    assert message in capsys.readouterr().err and len(list(tmp_path.iterdir())) == 5
