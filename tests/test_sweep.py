"""The sweep mode: finding rings, the encoder's choice, and the trained starts."""

import functools
import hashlib
import runpy

import numpy as np
import pytest
from codec_bench import ROOT, write_manifest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import tmnf
from tmnf.bitstream.parsing import parse_stream
from tmnf.cloud.ply import write_ply
from tmnf.geometry import morton
from tmnf.geometry.transform import shrunk_keys
from tmnf.profiles.main import sparse
from tmnf.profiles.main.encoding.sweep.rings import find_rings
from tmnf.profiles.main.sweep import angles, pulses, rings
from tmnf.profiles.shared.centroids import centroids_unit, placed
from tmnf.training.sweep.scenes import street_sweep, survey

RINGS, PULSES = 8, 400
STARTS = (rings.START, pulses.START, sparse.START)
PLACE = np.array([412_000.0, 5_300_000.0, 90.0])


@functools.cache
def street(by_firing=False):
    return street_sweep(np.random.default_rng(1), RINGS, PULSES, by_firing)


def moved(points):
    return Rotation.from_euler("xyz", (4, -7, 30), degrees=True).apply(points) + PLACE


def with_second_returns(points):
    pairs = np.stack([points, 1.2 * points], axis=1)
    return pairs[np.column_stack([np.ones(len(points), bool), np.arange(len(points)) % 7 == 0])]


def only_slice(data):
    (coded,) = parse_stream(data).frames[0].slices
    return coded


def rows_of(*columns):
    return sorted(map(tuple, np.column_stack(columns).tolist()))


@pytest.mark.parametrize(
    ("points", "is_ordered"),
    [
        (street()[::-1], True),
        (with_second_returns(street(by_firing=True)), True),
        (np.random.default_rng(0).permutation(street()), False),
    ],
    ids=["ring by ring", "firing by firing", "shuffled"],
)
def test_the_rings_of_a_tilted_sensor_far_from_the_origin_are_found(points, is_ordered):
    found = find_rings(moved(points), np.zeros(3), is_ordered)
    slopes = points[:, 2] / np.hypot(*points.T[:2])
    assert len(found.slopes) == RINGS and np.abs(found.slopes[found.labels] - slopes).max() < 1e-4
    assert np.abs(found.pose.centre - PLACE).max() < 0.01 and found.step == pytest.approx(2 * np.pi / PULSES, 1e-3)


def test_a_sweep_gives_the_octrees_voxels_in_far_fewer_bytes():
    settings = {"voxel_size": 0.004, "geometry_only": True, "preset": "fast"}
    swept, plain = (tmnf.encode(street(True), "lossless", sweep_mode=mode, **settings) for mode in (True, False))
    assert only_slice(swept).sweep.sensor.ring_count == RINGS and not only_slice(plain).sweep
    assert len(swept) < 0.65 * len(plain) and np.array_equal(tmnf.decode(swept), tmnf.decode(plain))


def test_floats_duplicates_and_reflectance_come_back_from_a_sweep():
    points = np.vstack([street(), street()[-5:]]).astype(np.float32)
    reflectance = (np.arange(len(points)) // 9 % 100 / 100).astype(np.float32)
    data = tmnf.encode(points, "lossless", attributes={"reflectance": reflectance}, preset="fast")
    cloud = tmnf.decode_cloud(data)
    assert only_slice(data).sweep and not only_slice(data).low_bits
    assert rows_of(cloud.points, cloud.attributes["reflectance"]) == rows_of(points, reflectance)


def test_a_survey_is_coded_in_the_order_of_its_pulses_and_a_shuffled_one_as_an_octree():
    points = np.rint(100 * survey(np.random.default_rng(2), 12, 100))
    swept, plain = (
        tmnf.encode(each, "lossless", preset="fast") for each in (points, np.random.default_rng(0).permutation(points))
    )
    assert not only_slice(swept).sweep.spinning_flag and not only_slice(plain).sweep and len(swept) < 0.9 * len(plain)
    assert rows_of(tmnf.decode(swept)) == rows_of(points)


def test_a_sweep_on_a_stretched_grid_gives_the_octrees_points():
    settings = {"voxel_size": 0.002, "preset": "fast", "mode_decision": False}
    swept, plain = (tmnf.encode(street(), "r05", sweep_mode=mode, **settings) for mode in (True, False))
    assert only_slice(swept).sweep and only_slice(swept).header.stretch
    assert np.array_equal(tmnf.decode(swept), tmnf.decode(plain))


@pytest.mark.parametrize("axes", [(1, 0, 0), (0, 0, 1), (1, 2, 3)], ids=str)
def test_a_straight_line_has_no_rings_and_raises_no_warning(axes):
    with np.errstate(all="raise", under="ignore"):
        assert find_rings(np.outer(np.arange(1100.0), axes), np.zeros(3)) is None


def test_centroids_bring_a_quantised_surface_nearer():
    directions = np.random.default_rng(3).normal(size=(6000, 3))
    points = np.rint(40 * directions / np.linalg.norm(directions, axis=1, keepdims=True))
    source = morton.nodes_of(points.astype(int) + 40)
    nodes = shrunk_keys(source, 192)
    unit = centroids_unit(source, nodes, 192)
    errors = []
    for each in (unit, None):
        places = placed(nodes, 192, each)
        assert len(np.unique(places, axis=0)) == len(nodes)
        errors.append(np.square(KDTree(points + 40).query(places)[0]).mean())
    assert errors[0] < 0.8 * errors[1]


def test_no_entry_of_the_angle_tables_is_near_a_tie():
    assert min(np.abs(table % 1 - 0.5).min() for table in angles.UNROUNDED_TABLES) > 1e-6


def test_the_starts_are_those_of_the_specification():
    text = (ROOT / "docs" / "sweep-mode.md").read_text("utf-8")
    for start in STARTS:
        data = start.path.read_bytes()
        shapes = ", ".join(str((shape.inputs, *shape.hidden, shape.outputs)) for shape in start.shapes)
        assert f"| `{start.path.name}` | {start.rate} | {shapes} | {hashlib.sha256(data).hexdigest()} |" in text
        assert len(data) == 2 * sum(shape.size for shape in start.shapes)


def test_one_command_trains_the_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tmnf.training.sweep.sweeps._STREETS", 0)
    monkeypatch.setattr("tmnf.training.sweep.sparse._MOST_VOXELS", 200)
    for folder in ("sweeps", "surveys", "meshes"):
        (tmp_path / folder).mkdir()
    write_ply(tmp_path / "sweeps/a.ply", street())
    write_ply(tmp_path / "surveys/a.ply", survey(np.random.default_rng(2), 4, 50))
    header = "ply\nformat ascii 1.0\nelement vertex 3\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    faces = "element face 1\nproperty list uchar int vertex_indices\nend_header\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n"
    (tmp_path / "meshes/a.ply").write_text(header + faces)
    manifest = write_manifest(tmp_path, "sweeps/a.ply", "surveys/a.ply", "meshes/a.ply")
    tool = runpy.run_path(str(ROOT / "tools" / "train_starts.py"))
    assert tool["main"](f"{tmp_path} --manifest {manifest} -o . --effort 0.001".split()) == 0
    for start in STARTS:
        weights = np.fromfile(start.path.name, ">i2")
        assert weights.nbytes == start.path.stat().st_size and 0 < np.abs(weights).max() <= 511
