import itertools
import json
import math
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from codec_bench import run_python, sample
from scipy.spatial import cKDTree

import tmnf
from tmnf.bitstream.parsing import parse_stream
from tmnf.bitstream.writing import part_sizes
from tmnf.cli import dec, enc
from tmnf.cloud.ply import read_ply, write_ply
from tmnf.cloud.sample import sample_cloud
from tmnf.encoder.config import load_config
from tmnf.files import shipped
from tmnf.geometry import morton
from tmnf.geometry.neighbours import raster_order
from tmnf.metrics.distortion import d1
from tmnf.parallel import Workers
from tmnf.profiles.paper.architecture import Architecture
from tmnf.profiles.paper.decoding.generator import CubeGenerator
from tmnf.profiles.paper.encoding import fit
from tmnf.profiles.paper.encoding.generator import generate
from tmnf.profiles.paper.encoding.loss import distortion_loss
from tmnf.profiles.paper.encoding.targets import squared_distances

TOOL = runpy.run_path(str(Path(__file__).parent.parent / "tools" / "compare_paper_decoder.py"))
SMALL = {"profile": "paper", "leaf_size_log2": 3, "latent_size_log2": 0, "latent_channels": 4, "channels": [4, 4, 2]}
QUICK = SMALL | {"steps": [150, 150, 500], "distortion_weight": 8, "threads": 1, "mode_decision": False}
BRIEF = QUICK | {"steps": [100, 40, 80]}
SHAPES = [Architecture(1, 2, (3, 4, 8, 2)), Architecture(0, 3, (2, 3, 8))]


@pytest.fixture(scope="module")
def stream():
    return tmnf.encode(sample(6), QUICK)


def as_clause_10(shape, w, z):
    """One cube's logits in integers, position by position of each kernel."""

    def scale(total, name, bits, low):
        return ((total + 64 * w[f"{name}_bias"] + (1 << bits - 1)) >> bits).clip(low, 32767)

    def convolve(x, kernel):
        n = len(x) - len(kernel) + 1
        return sum(x[a : a + n, b : b + n, c : c + n] @ kernel[a, b, c] for a, b, c in np.ndindex(kernel.shape[:3]))

    x = 64 * z
    for stage, width in enumerate(shape.widths):
        n = 2 * len(x)
        total = np.zeros((n + 3, n + 3, n + 3, width), np.int64)
        for a, b, c in np.ndindex(5, 5, 5):
            total[a : a + n - 1 : 2, b : b + n - 1 : 2, c : c + n - 1 : 2] += x @ w[f"up{stage}"][a, b, c]
        x = scale(total if shape.is_fine(stage) else total[2:-1, 2:-1, 2:-1], f"up{stage}", 6, 0 if stage else -32767)
        if stage == 0:
            root = np.vectorize(math.isqrt)((64 * w["beta"]) ** 2 + ((x[..., None] * w["gamma"]) ** 2).sum(axis=3))
            x = ((x * root + 2048) >> 12).clip(-32767, 32767)
        if shape.is_fine(stage):
            x = scale(convolve(x, w[f"trim{stage}"]), f"trim{stage}", 6, 0)
    return scale(convolve(np.pad(x, [(1, 1)] * 3 + [(0, 0)]), w["head"]), "head", 4, -32767)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_fast_layouts_and_the_integer_decoder_are_the_published_network(shape):
    rng = np.random.default_rng(0)
    y, z = rng.integers(-4, 5, shape.parameter_count), rng.integers(-3, 4, (2, *shape.latent_shape))
    w = {name: torch.tensor(v / 64).float() for name, v in shape.split(shape.initial_weights() + 4 * y).items()}
    expected, last = TOOL["as_published"](shape, w, torch.tensor(z).float()), len(shape.widths) - 1
    assert expected.std() > 0.5
    assert torch.allclose(generate(shape, w, torch.tensor(z).float(), {last: "head"})[last], expected, atol=1e-3)
    in_morton_order = expected.flatten(1).numpy()[:, raster_order(shape.cube_size_log2)]
    assert np.abs(CubeGenerator(shape, y, True)(z) / 256 - in_morton_order).mean() < 0.04 * float(expected.std())


@pytest.mark.parametrize(("shape", "largest"), list(itertools.product(SHAPES, [3, 255])))
def test_the_integer_generator_is_that_of_clause_10(shape, largest):
    rng = np.random.default_rng(1)
    y, z = rng.integers(-largest, largest + 1, shape.parameter_count), rng.integers(-9, 10, (1, *shape.latent_shape))
    expected = as_clause_10(shape, shape.split(shape.initial_weights() + 4 * y), z[0]).ravel()
    assert np.array_equal(CubeGenerator(shape, y, True)(z)[0], expected[raster_order(shape.cube_size_log2)])


def test_the_authors_network_has_their_size_and_kaiming_weights():
    shape = Architecture(1, 3, (8, 16, 8, 8))
    p = shape.split(shape.initial_weights())
    assert shape.parameter_count == 51_537
    assert set(np.unique(p["up0"])) == set(range(-3, 4)) and abs(p["up0"].mean()) < 0.1
    text = (Path(__file__).parent.parent / "docs" / "bitstream.md").read_text("utf-8")
    assert f"p starts with {tuple(p['up0'].ravel()[:6].tolist())}" in text


def test_distances_are_those_to_the_whole_cloud():
    keys = morton.nodes_of(sample(6))
    corners = morton.to_points(morton.ancestors(keys, 4)) * 16
    voxels = corners[:, None] + np.indices((16, 16, 16)).reshape(3, -1).T
    expected = np.rint(cKDTree(sample(6)).query(voxels)[0] ** 2).clip(max=255)
    assert np.array_equal(squared_distances(keys, 4, Workers()).reshape(len(corners), -1), expected)


def test_the_loss_is_equations_4_to_6():
    distances = torch.full((1, 4, 4, 4), 9, dtype=torch.uint8)
    distances[0, 0, 0, 0] = 0
    logits = {stage: torch.full((1, *[1 << stage] * 3), math.log(3)) for stage in range(3)}  # each q is 3/4
    hit, false_alarm = (1 / 4) ** 2 * -math.log(3 / 4), (3 / 4) ** 2 * -math.log(1 / 4)
    coarse = 2 * 0.85 * hit + 7 * 0.15 * false_alarm
    for weighting, distance in [(True, 3), (False, 1)]:
        expected = 0.9 * hit + 63 * 0.1 * distance * false_alarm + coarse
        assert float(distortion_loss(logits, 2, distances, weighting)) == pytest.approx(expected, rel=1e-5)


def test_a_fit_follows_the_surface_and_balances_d1(stream):
    result = d1(sample(6), tmnf.decode(stream), 63)
    assert result.mse < 1.6 and result.mse_ab == pytest.approx(result.mse_ba, rel=0.1)
    nodes = sum(len(np.unique(sample(6) >> height, axis=0)) for height in (4, 5, 6))
    sizes = part_sizes(parse_stream(stream).groups[0])
    assert (sizes["octree"], sizes["q"], sizes["threshold"]) == (2 + nodes, 3 + 4 * 4, 2 + 4)


def test_the_integer_decoder_is_as_good_as_the_float_network(stream, tmp_path, capsys):
    (tmp_path / "s.bin").write_bytes(stream)
    write_ply(tmp_path / "in.ply", sample(6))
    assert TOOL["main"](["-b", str(tmp_path / "s.bin"), "-i", str(tmp_path / "in.ply"), "--threads", "1"]) == 0
    integer, *others = map(float, re.findall(r"D1 (\S+) dB", capsys.readouterr().out))
    assert others == pytest.approx([integer] * 2, abs=0.05)


def test_each_ablation_switches_off_its_part():
    whole = tmnf.encode(sample(6), BRIEF)
    for name, off in [
        ("m0", {"rate_loss"}),
        ("m1", {"distance_weighting"}),
        ("m2", {"distance_weighting", "init_separation"}),
    ]:
        config = load_config(["paper/r02", f"paper/{name}"])
        switches = {key: getattr(config, key) for key in ("rate_loss", "distance_weighting", "init_separation")}
        assert {key for key, on in switches.items() if not on} == off
        data = tmnf.encode(sample(6), BRIEF | switches)
        assert data != whole and parse_stream(data).groups[0].header.generator.init_separation_flag == (name != "m2")


def test_shipped_configurations_are_valid():
    for path in (shipped("cfg") / "paper").glob("r*.yaml"):
        config = load_config([path])
        assert (config.profile, config.leaf_size_log2, config.latent_size_log2) == ("paper", 5, 1)
    assert load_config([], {"profile": "paper"}).leaf_size_log2 == 5
    with pytest.raises(tmnf.TmnfError, match="needs them equal"):
        load_config(["paper/r01"], {"leaf_size_log2": 4})


def test_a_group_is_interrupted_resumed_and_decoded_to_numbered_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frames = [sample_cloud(6, seed) - 40 for seed in range(3)]
    for number, points in enumerate(frames, 99):
        write_ply(Path(f"in_{number:04d}.ply"), points)
    Path("c.yaml").write_text(json.dumps(BRIEF))
    command = "-c c.yaml -i in_%04d.ply --first-frame 99 --frames 3 --json".split()
    assert enc.main([*command, "-b", "whole.bin", "-o", "rec_%d.ply"]) == 0
    summary, train = json.loads(capsys.readouterr().out), fit.Fit.train

    def stop_in_phase_3(self, phase, share, rows):
        if phase == 2 and share > 0.3:
            raise KeyboardInterrupt
        train(self, phase, share, rows)

    with monkeypatch.context() as patch:
        patch.setattr("tmnf.fitting.checkpoints.CHECKPOINT_SECONDS", 0)
        patch.setattr(fit.Fit, "train", stop_in_phase_3)
        assert enc.main([*command, "-b", "resumed.bin"]) == 130
    (checkpoint,) = tmp_path.glob("resumed.bin.*.checkpoint")
    state = checkpoint.read_bytes()
    checkpoint.write_bytes(state[:-99])
    assert enc.main([*command, "-b", "resumed.bin"]) == 1 and not Path("resumed.bin").exists()
    assert "this checkpoint cannot be read" in capsys.readouterr().err
    checkpoint.write_bytes(state)
    assert enc.main([*command, "-b", "resumed.bin"]) == 0
    assert "phase 1" not in capsys.readouterr().err and not list(tmp_path.glob("*.checkpoint"))
    data = Path("whole.bin").read_bytes()
    assert Path("resumed.bin").read_bytes() == data

    assert [frame.slices[0].y is not None for frame in parse_stream(data).frames] == [True, False, False]
    script = "import sys; from tmnf.cli.dec import main; sys.exit(main() or 'torch' in sys.modules)"
    run_python("-c", script, "-b", "whole.bin", "-o", "dec_%04d.ply", check=True)
    for number, source, reported, points in zip(
        range(99, 102), frames, summary["frames"], tmnf.decode_frames(data), strict=True
    ):
        assert Path(f"dec_{number:04d}.ply").read_bytes() == Path(f"rec_{number}.ply").read_bytes()
        assert np.array_equal(read_ply(Path(f"rec_{number}.ply")).points, points)
        assert reported["d1_mse"] == d1(source, points, 63).mse
    assert (
        dec.main("-b whole.bin -o one.ply".split()) == 1 and "need a name with their number" in capsys.readouterr().err
    )
    with pytest.raises(tmnf.TmnfError, match="holds 3 frames"):
        tmnf.decode(data)
