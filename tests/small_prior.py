"""A prior with small untrained networks, for the parts of the format that no shipped prior has."""

import functools
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from codec_bench import sample

from suite.parts import SURFACES
from tmnf.networks.prior import find_prior, networks_of_a_slice, parse_prior, prior_bytes
from tmnf.training import recipes
from tmnf.training.batches import make_batch
from tmnf.training.clouds import TrainingCloud
from tmnf.training.quantise import quantise
from tmnf.training.trainer import Trainer


def small_recipe(size_log2, **changes):
    context = recipes.Recipe("n0", 0, recipes.context_stages(20, 8, 3, (8,)), {}, 2, 2000, (0.7, 0.3))
    field = recipes.field_stages(size_log2, 20, 3, 1, 8, 6 if size_log2 == 3 else 3)
    return replace(recipes.with_field(context, size_log2, field, 2, 700, 40, 2.5) if size_log2 else context, **changes)


@functools.cache
def small_prior_bytes():
    networks = {(False, 0): find_prior(SURFACES).networks[False, 0]}
    with tempfile.TemporaryDirectory() as folder:
        TrainingCloud(sample(6), sample(6), np.zeros(3)).save(cloud := Path(folder, "cloud.npz"))
        for size_log2 in (1, 2, 3):
            intra = small_recipe(size_log2, batch_parents=40)
            for recipe in (intra, recipes.predicted_from(intra, 1)):
                models = Trainer(recipe, 1, torch.device("cpu")).models
                rounded = quantise(recipe, models, [make_batch(recipe, [cloud], [0])], torch.device("cpu"))
                networks |= networks_of_a_slice(rounded, recipe.predicted, size_log2)
    return prior_bytes(networks)


def small_prior():
    return parse_prior(small_prior_bytes())
