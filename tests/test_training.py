import dataclasses
import io
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from codec_bench import same_points, sample
from msgspec import msgpack

import tmnf
from tmnf.fitting.checkpoints import load_checkpoint, save_checkpoint
from tmnf.fitting.device import torch_device
from tmnf.fitting.distortion import Source
from tmnf.geometry import morton
from tmnf.geometry.neighbours import ADJACENT, Grid, plane_of
from tmnf.metrics.distortion import d1
from tmnf.networks.floating import FloatEvaluation, float_model, places_on
from tmnf.networks.network import CONTEXT, CONTEXT_LOGIT_UNIT, Tensor
from tmnf.networks.prior import DEFAULT_PRIOR, load_prior
from tmnf.networks.taps import Gatherer
from tmnf.parallel import Workers
from tmnf.profiles.main.dense import Context
from tmnf.profiles.main.encoding.octree import split_lods
from tmnf.training import quantise, trainer
from tmnf.training.batches import context_rows
from tmnf.training.examples import Example, View, draw_view
from tmnf.training.recipes import FIRST, INTRA, SHIPPED

CPU = torch.device("cpu")
TOOL = runpy.run_path(str(Path(__file__).parent.parent / "tools" / "train_prior.py"))
OCTAHEDRON = """ply
format ascii 1.0
element vertex 6
property float x
property float y
property float z
element face 8
property list uchar int vertex_indices
end_header
1 0 0\n0 1 0\n-1 0 0\n0 -1 0\n0 0 1\n0 0 -1
3 0 1 4\n3 1 2 4\n3 2 3 4\n3 3 0 4\n3 1 0 5\n3 2 1 5\n3 3 2 5\n3 0 3 5
"""


def context_logits(network, lod):
    batch = context_rows(INTRA[CONTEXT], View(0, lod, lod, {}), 0, np.random.default_rng(0))
    taps = {key: torch.tensor(v, dtype=torch.float32).reshape(-1, key[1].width) for key, v in batch.gathered.items()}
    evaluation = FloatEvaluation(network, taps, {}, places_on(Gatherer(Grid(lod)), CPU))
    return evaluation.tensor(Tensor.CHILD).detach().numpy().ravel()


def test_training_sees_nothing_that_the_decoder_lacks():
    model = float_model(load_prior(DEFAULT_PRIOR).of_a_slice(False, 2)[CONTEXT], CPU)
    lod = morton.nodes_of(sample(6))
    candidates = morton.children(morton.ancestors(lod))
    planes = plane_of(morton.to_points(candidates))
    cut = int(np.median(planes))
    filled = np.union1d(lod, candidates[planes >= cut])
    before, after = context_logits(model, lod), context_logits(model, filled)
    assert np.array_equal(before[planes <= cut], after[planes <= cut])
    assert not np.array_equal(before[planes == cut + 1], after[planes == cut + 1])


def test_the_integer_network_follows_the_trained_one(monkeypatch):
    monkeypatch.setattr(quantise, "_CALIBRATION_BATCHES", 4)
    learner = trainer.Trainer(
        dataclasses.replace(INTRA[CONTEXT], start=None, learning_rate=2e-3, steps=120, batch_nodes=128), 1, CPU
    )
    with torch_device("cpu", threads=1):
        assert learner.train_round([Example(0, sample())], lambda: None) < 7  # bits a parent; guessing costs 8
    network = quantise.quantise(learner.recipe, learner.network, [Example(0, sample())])
    lod = morton.nodes_of(sample(6))
    last = split_lods(lod, 6, Context(network, 0, {}), Workers())[-1]
    child_stage = last.dense.perceptron(network[Tensor.CHILD].layers)
    logits = last.evaluate(child_stage, np.arange(8 * len(last.parents))).ravel() / CONTEXT_LOGIT_UNIT
    trained = context_logits(learner.network, lod).clip(-12, 12)
    assert trained.std() > 1 and np.abs(logits - trained).mean() < 2 / CONTEXT_LOGIT_UNIT


@pytest.mark.parametrize("size_log2", [1, 2, 3])
def test_expected_d1_is_d1_for_certain_voxels_and_has_the_right_gradient(size_log2):
    source = morton.nodes_of(sample(5))
    rng = np.random.default_rng(0)
    grid = Grid(morton.ancestors(source, size_log2))
    voxels = morton.occupancy(grid.keys, source, size_log2)
    target = Source.of(size_log2, voxels, grid.neighbours(np.arange(len(grid)), ADJACENT))
    kept = voxels ^ ((rng.random(voxels.shape) < 0.1) & (target.distances <= 3))
    exact = d1(morton.to_points(source), morton.to_points(morton.descendants(grid.keys, kept)), 1)
    total = exact.mse_ab * len(source) + exact.mse_ba * kept.sum()
    assert target.distortion(kept.astype(np.float32))[0].sum() == pytest.approx(total)

    chances = rng.uniform(0.05, 0.2, voxels.shape)
    direction = rng.uniform(0, 0.01, voxels.shape)
    below, above = (target.distortion((chances + sign * direction).astype(np.float32))[0].sum() for sign in (-1, 1))
    gradient = target.distortion(chances.astype(np.float32))[1]
    assert (gradient * direction).sum() == pytest.approx((above - below) / 2, rel=0.02)


def test_a_resumed_training_gives_the_same_prior_and_streams_name_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(trainer, "ROUND_STEPS", 2)
    monkeypatch.setattr(quantise, "_CALIBRATION_BATCHES", 4)
    Path("meshes").mkdir()
    Path("meshes/a.ply").write_text(OCTAHEDRON)
    options = "--meshes meshes --effort 0.00015 --clouds 2 --area 8000 --device cpu --threads 1".split()
    assert TOOL["main"]([*options, "-o", "whole.tmnp"]) == 0

    def save_and_stop(path, state):
        save_checkpoint(path, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("tmnf.fitting.checkpoints.CHECKPOINT_SECONDS", 0)
        patch.setattr("tmnf.fitting.checkpoints.save_checkpoint", save_and_stop)
        assert TOOL["main"]([*options, "-o", "resumed.tmnp"]) == 130
    assert TOOL["main"]([*options, "-o", "resumed.tmnp", "--only", "context", "predicted-field1"]) == 0
    assert (
        "trained too: lossless, field2, field3, predicted-context, predicted-field2" in capsys.readouterr().out
        and not Path("resumed.tmnp").exists()
    )
    assert TOOL["main"]([*options, "-o", "resumed.tmnp"]) == 0
    assert Path("resumed.tmnp").read_bytes() == Path("whole.tmnp").read_bytes()

    data = tmnf.encode(sample(6), "lossless", prior=Path("whole.tmnp"))
    assert same_points(tmnf.decode(data, prior="resumed.tmnp"), sample(6))
    with pytest.raises(tmnf.TmnfError, match=f"needs the prior {load_prior(Path('whole.tmnp')).prior_id:08x}.*--prior"):
        tmnf.decode(data)


def test_the_tool_knows_the_recipes():
    assert {recipe.name for recipe in (*FIRST, *SHIPPED.values())} == set(TOOL["NETWORKS"])


@pytest.mark.parametrize("seed", range(4))
def test_a_view_turns_the_leaves_and_the_previous_frame_with_the_voxels(seed, monkeypatch):
    monkeypatch.setattr("tmnf.training.examples.draw_motion_error", lambda points, *_: np.zeros(points.shape, "f4"))
    shift = np.array([5, 2, 7])
    leaves = np.unique(sample(6) >> 2, axis=0)
    example = Example(2, sample(6), leaves, sample(6) + shift, -shift.astype("f4"))
    view = draw_view([example], True, np.random.default_rng(seed))
    assert np.array_equal(view.leaves, morton.ancestors(view.voxels, 2))
    assert np.array_equal(view.reference[1].grid.keys, morton.ancestors(view.voxels))


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.mkdir, (tmp_path / "made",)

    np.save(array := io.BytesIO(), np.array([Payload()]))
    for data in (pickle.dumps(Payload()), msgpack.encode({"step": msgpack.Ext(0, array.getvalue())})):
        (tmp_path / "checkpoint").write_bytes(data)
        with pytest.raises(tmnf.TmnfError, match="cannot be read"):
            load_checkpoint(tmp_path / "checkpoint", CPU)
    assert not (tmp_path / "made").exists()
