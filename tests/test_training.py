import hashlib
import io
import pickle
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from codec_bench import same_points, sample
from msgspec import msgpack
from small_recipes import small_recipe

import tmnf
from tmnf.cli import bdrate, ctc, train
from tmnf.cloud.ply import write_ply
from tmnf.fitting.checkpoints import load_checkpoint, save_checkpoint
from tmnf.geometry import morton
from tmnf.networks.prior import DEFAULT_PRIOR, load_prior, prior_bytes
from tmnf.profiles.main.encoding.costs import Costs, Models
from tmnf.training import batches, recipes, run, trainer
from tmnf.training.clouds import Capture, TrainingCloud
from tmnf.training.content import files_of_manifest, read_content
from tmnf.training.quantise import quantise

CPU = torch.device("cpu")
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


TINY = "--batch 0.01 --clouds 2 --area 3000 --device cpu --threads 1".split()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Work in a folder with one mesh and one coloured cloud in `data`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "_CALIBRATION_BATCHES", 2)
    Path("data").mkdir()
    Path("data/a.ply").write_text(OCTAHEDRON)
    write_ply(
        Path("data/b.ply"), sample(6) / 100, {name: np.uint8(sample(6)[:, 0]) for name in ("red", "green", "blue")}
    )
    return tmp_path


@pytest.fixture
def small_networks(monkeypatch):
    lossless = small_recipe(0, steps=60, learning_rate=0.1)
    lossy = small_recipe(2, steps=9, earlier=(lossless,))
    chosen = (lossless, lossy, recipes.predicted_from(lossy, 3))
    monkeypatch.setattr(recipes, "RECIPES", {recipe.name: recipe for recipe in chosen})


def test_a_prior_trained_from_scratch_learns_and_streams_name_it(folder, small_networks, capsys):
    assert train.main(["data", *TINY, "-o", "mine.tmnp"]) == 0
    prior = load_prior(Path("mine.tmnp"))
    assert set(prior.networks) == {(False, 0), (False, 2), (False, 6), (True, 2), (True, 6)}
    assert (
        float(re.search(r"n0, step 60 of 60: octree bits ([\d.]+)", capsys.readouterr().err)[1]) < 2.5
    )  # guessing takes 3
    data = tmnf.encode(sample(6), "lossless", prior=Path("mine.tmnp"))
    assert same_points(tmnf.decode(data, prior="mine.tmnp"), sample(6))
    with pytest.raises(tmnf.TmnfError, match=f"needs the prior {prior.prior_id:08x}.*--prior"):
        tmnf.decode(data)


def test_a_training_resumes_unless_its_code_or_its_networks_have_changed(folder, small_networks, monkeypatch, capsys):
    monkeypatch.setattr(trainer, "_ROUND_STEPS", 2)
    monkeypatch.setattr("tmnf.training.fingerprint._PACKAGE", folder)
    Path("training").mkdir()
    Path("training/losses.py").write_text("one loss")

    def steps_trained():
        assert train.main(["data", *TINY, "--only", "n0", "--effort", "0.1", "-o", "mine.tmnp"]) == 0
        return re.findall(r"step (\d+) of", capsys.readouterr().err)

    def save_and_stop(path, state):
        save_checkpoint(path, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("tmnf.fitting.checkpoints.CHECKPOINT_SECONDS", 0)
        patch.setattr("tmnf.fitting.checkpoints.save_checkpoint", save_and_stop)
        assert train.main(["data", *TINY, "--only", "n0", "--effort", "0.1", "-o", "mine.tmnp"]) == 130
    assert "step 2 of 6" in capsys.readouterr().err and not Path("mine.tmnp").exists()
    assert steps_trained() == ["4", "6"]
    assert steps_trained() == []
    Path("training/losses.py").write_text("another loss")
    assert steps_trained() == ["2", "4", "6"]
    wider = replace(recipes.RECIPES["n0"], context=recipes.context_stages(20, 8, 3, (9,)))
    monkeypatch.setitem(recipes.RECIPES, "n0", wider)
    assert steps_trained() == ["2", "4", "6"]


def test_the_experiment_of_the_manual_runs(folder, capsys):
    page = (Path(__file__).parent.parent / "docs" / "training.md").read_text("utf-8")
    script = re.search(r"## An experiment.*?```sh\n(.*?)```", page, re.DOTALL)[1].replace("\\\n", "")
    training, measuring, comparing = (shlex.split(line, comments=True)[1:] for line in script.splitlines())
    Path("data").rename("captures")
    Path("held-out.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1].replace("10", "7"))
    write_ply(Path("statue.ply"), sample(7))
    assert train.main([*training, *TINY, "--effort", "0.0002"]) == 0
    shipped, mine = load_prior(DEFAULT_PRIOR), load_prior(Path("mine.tmnp"))
    changed = {
        key
        for key, network in mine.networks.items()
        if prior_bytes({key: network}) != prior_bytes({key: shipped.networks[key]})
    }
    assert changed == {(False, 2), (False, 6)} and mine.networks.keys() == shipped.networks.keys()
    assert ctc.main([*measuring, "--threads", "1", "--jobs", "1"]) == 0
    capsys.readouterr()
    assert bdrate.main(comparing) == 0
    assert re.search(r"statue .*\d\.\d", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data --only n7", "there is no 'n7'; the names are n0, n1"),
        ("empty", "empty: this folder holds no mesh and no point cloud"),
        ("data --manifest wrong.csv", r"a.ply: its SHA-256 is \w{64}, and wrong.csv gives 00"),
        ("data --manifest data/a.ply", "a manifest is a UTF-8 CSV with the columns name and sha256"),
        ("data --start data/a.ply", "not a TMNF prior"),
        ("data -o data/b.ply", "b.ply"),
    ],
)
def test_a_mistake_is_named_before_any_work(folder, capsys, arguments, message):
    Path("empty").mkdir()
    Path("wrong.csv").write_text("name,sha256\na.ply,00\n")
    assert train.main(["-o", "mine.tmnp", *arguments.split()]) == 1
    assert re.search(message, capsys.readouterr().err) and not Path("mine.tmnp.work").exists()


@pytest.mark.parametrize("separator", [",", " , ", ";", "\t"])
def test_a_manifest_gives_its_files_in_its_own_order(folder, separator):
    rows = [f"{name},{hashlib.sha256(Path('data', name).read_bytes()).hexdigest()},3" for name in ("b.ply", "a.ply")]
    Path("list.csv").write_text(
        "\r\n".join(["Name,SHA256,weight", *rows, ",,", " "]).replace(",", separator), "utf-8-sig"
    )
    files = files_of_manifest(Path("list.csv"), Path("data"))
    assert [(file.path.name, file.weight) for file in files] == [("b.ply", 3), ("a.ply", 3)]


def test_rounding_a_shipped_network_again_keeps_its_results(tmp_path):
    TrainingCloud(sample(7), sample(7), np.zeros(3)).save(tmp_path / "cloud.npz")
    recipe = replace(recipes.RECIPES["predicted-n2"], batch_parents=300).with_shapes_of(load_prior(DEFAULT_PRIOR))
    batch = batches.make_batch(recipe, [tmp_path / "cloud.npz"], [0])
    shipped = Models.of(load_prior(DEFAULT_PRIOR).of_a_slice(True, 2), 2, CPU)
    learner = trainer.Trainer(recipe, 1, CPU)
    learner.start_from(shipped)
    again = Models.of(quantise(recipe, learner.models, [batch], CPU), 2, CPU)
    totals = []
    for models in (shipped, again):
        costs = Costs(batch.scene, models, None, CPU)
        flags = costs.own_flags.float()
        totals.append(
            [costs.octree_bits(flags)[1].item(), costs.distortion(costs.kept(costs.field(flags))).sum().item()]
        )
    assert totals[1] == pytest.approx(totals[0], rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_turns_the_previous_frame_with_the_voxels(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "draw_motion_error", lambda points, *_: np.zeros(points.shape, "f4"))
    shift = np.array([5, 2, 7])
    TrainingCloud(sample(6), sample(6) + shift, -shift.astype("f4")).save(tmp_path / "cloud.npz")
    recipe = replace(recipes.RECIPES["predicted-n1"], batch_parents=800)
    scene = batches.make_batch(recipe, [tmp_path / "cloud.npz"], [seed]).scene
    (parts,) = (values for tap, values in scene.field.reference.items() if not tap.radius_squared)
    assert np.array_equal(parts[:, ::4] > 0, scene.distances.reshape(-1, 8) == 0)


@pytest.mark.parametrize("snap", [0, 1])
def test_a_lattice_capture_stays_on_the_surface_and_leaves_no_gap(folder, snap):
    corners = read_content(Path("data/a.ply")).corners.astype(np.float32) * 20 + 30
    voxels = Capture(2.3, snap)(corners, np.random.default_rng(0))
    assert np.abs(np.abs(voxels - 30).sum(axis=1) - 20).max() <= 1
    exact = np.argwhere(np.abs(np.indices((60, 60, 60)) - 30).sum(axis=0) == 20)
    assert np.isin(morton.to_keys(exact), morton.to_keys(voxels)).mean() > 0.99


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
