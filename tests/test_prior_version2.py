"""No shipped prior has a context network for each leaf size, so a small untrained one stands in."""

import sys

import numpy as np
import pytest
from codec_bench import sample
from small_prior import small_prior, small_prior_bytes

import tmnf
from independent_decoder import command as independent
from suite.parts import noise, predicted, slice_of, sphere
from suite.states import MainState, stream_of
from tmnf.cloud.formats import read_cloud
from tmnf.geometry import morton
from tmnf.networks import prior


@pytest.fixture
def prior_file(tmp_path, monkeypatch):
    (path := tmp_path / "small.tmnp").write_bytes(small_prior_bytes())
    monkeypatch.setattr(prior, "SHIPPED", tmp_path)
    return path


@pytest.mark.parametrize("size_log2", [1, 2, 3, 4])
def test_both_decoders_give_the_same_points(size_log2, prior_file, tmp_path, monkeypatch):
    state = slice_of(sphere(9), size_log2).with_fitted(sparse_lods=0, threshold=-1.7)
    latents = noise((len(state.fitted.leaves), 6 if size_log2 > 2 else 3), -2, 2)
    with_z = state.with_fitted(latent_quality=90, latents=latents, latent_q=(1.5,))
    frames = [[with_z], [predicted(state)], [predicted(with_z)], [predicted(with_z).with_fitted(latent_q=())]]
    data = stream_of(MainState(small_prior().prior_id, frames), first_frame=0)
    (tmp_path / "s.bin").write_bytes(data)
    monkeypatch.setattr(
        sys, "argv", ["", str(tmp_path / "s.bin"), str(tmp_path / "%04d.ply"), "--prior", str(prior_file)]
    )
    assert independent.main() == 0
    decoded = tmnf.decode_frames(data)
    assert all(np.array_equal(read_cloud(tmp_path / f"{n:04}.ply").points, points) for n, points in enumerate(decoded))
    assert not np.array_equal(decoded[1], decoded[2])


@pytest.mark.parametrize("preset", ["fast", "medium"])
def test_the_encoder_uses_such_a_prior(preset, prior_file):
    data = tmnf.encode(sample(6), "r04", prior=prior_file, preset=preset, mode_decision=False)
    parents = morton.ancestors(morton.nodes_of(tmnf.decode(data)), 3)
    assert 0.5 * len(morton.ancestors(morton.nodes_of(sample(6)), 3)) < len(parents)
