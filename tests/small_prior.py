"""A prior with small untrained fields on parents, for the parts of the format that no shipped prior has."""

import functools
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from codec_bench import sample

from suite.parts import SURFACES
from tmnf.networks.network import CONTEXT
from tmnf.networks.prior import LOSSY_CONTEXT, find_prior, parse_prior, prior_bytes
from tmnf.training import recipes
from tmnf.training.batches import make_batch
from tmnf.training.clouds import TrainingCloud
from tmnf.training.quantise import quantise
from tmnf.training.trainer import Trainer


def small_recipe(size_log2, **changes):
    context = recipes.context_stages(8, 2, 3, (8,), message=2)
    field = recipes.field_stages(size_log2, 8, 2, (4, 6)[: size_log2 - 1], 12) if size_log2 else {}
    return replace(recipes.RECIPES[f"n{size_log2}"], context=context, field=field, **changes)


@functools.cache
def bytes_on_parents():
    networks = {(False, 0): find_prior(SURFACES).networks[False, 0]}
    with tempfile.TemporaryDirectory() as folder:
        TrainingCloud(sample(6), sample(6), np.zeros(3)).save(cloud := Path(folder, "cloud.npz"))
        for size_log2 in (1, 2, 3):
            intra = small_recipe(size_log2, batch_parents=40)
            for recipe in (intra, recipes.predicted_from(intra, 1)):
                models = Trainer(recipe, 1, torch.device("cpu")).models
                rounded = quantise(recipe, models, [make_batch(recipe, [cloud], [0])], torch.device("cpu"))
                networks[recipe.predicted, size_log2] = rounded[size_log2]
                networks[recipe.predicted, LOSSY_CONTEXT + size_log2] = rounded[CONTEXT]
    return prior_bytes(networks)


def prior_on_parents():
    return parse_prior(bytes_on_parents())
