"""Training a whole prior, resumably."""

import dataclasses
import functools
import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from tmnf.arrays import Ints
from tmnf.cloud.ply import read_mesh
from tmnf.cloud.sample import surface_area
from tmnf.errors import TmnfError
from tmnf.files import atomic_write
from tmnf.model.prior import prior_bytes
from tmnf.training.clouds import draw_cloud
from tmnf.training.quantise import quantise
from tmnf.training.recipes import RECIPES, Recipe
from tmnf.training.trainer import Trainer


@dataclass(frozen=True)
class Training:
    meshes: Path
    work: Path
    """Holds the training clouds and checkpoints, each named by a hash of all that it depends on."""
    effort: float
    cloud_count: int
    cloud_area: float
    seed: int
    device: torch.device

    @functools.cached_property
    def _mesh_files(self) -> list[Path]:
        files = sorted(path for path in self.meshes.iterdir() if path.suffix.lower() == ".ply")
        if not files:
            raise TmnfError(f"{self.meshes}: it holds no PLY meshes")
        return files

    @functools.cached_property
    def _data_name(self) -> str:
        contents = [hashlib.sha256(path.read_bytes()).digest() for path in self._mesh_files]
        return _name(contents, self.cloud_count, self.cloud_area, self.seed)

    @functools.cached_property
    def _clouds(self) -> list[Ints]:
        path = self.work / f"clouds-{self._data_name}.npz"
        if not path.exists():
            clouds = [self._cloud(index) for index in tqdm(range(self.cloud_count), "clouds", disable=None)]
            with atomic_write(path) as file:
                np.savez(file, *clouds)
        with np.load(path) as saved:
            return list(saved.values())

    def _cloud(self, index: int) -> Ints:
        path = self._mesh_files[index * max(1, len(self._mesh_files) // self.cloud_count) % len(self._mesh_files)]
        vertices, triangles = read_mesh(path)
        if not surface_area(vertices[triangles]):
            raise TmnfError(f"{path}: its faces have no area")
        cloud = draw_cloud(vertices[triangles], self.cloud_area, np.random.default_rng([self.seed, index]))
        return cloud.astype(np.min_scalar_type(cloud.max()))

    def _resume(self, recipe: Recipe) -> tuple[Trainer, Path]:
        recipe = dataclasses.replace(recipe, steps=max(1, round(recipe.steps * self.effort)))
        trainer, path = (
            Trainer(recipe, self.seed, self.device),
            self.work / f"{recipe.name}-{_name(self._data_name, recipe)}.pt",
        )
        if path.exists():
            trainer.load(path)
        return trainer, path

    def train(self, names: Collection[str]) -> None:
        """Train these networks from their last checkpoints to the end."""
        self.work.mkdir(parents=True, exist_ok=True)
        for recipe in RECIPES:
            if recipe.name not in names:
                continue
            trainer, path = self._resume(recipe)
            with tqdm(desc=recipe.name, total=trainer.recipe.steps, initial=trainer.step, mininterval=1) as bar:
                while not trainer.finished:
                    bar.set_postfix(loss=trainer.train_round(self._clouds, bar.update))
                    trainer.save(path)

    def unfinished(self) -> list[str]:
        return [recipe.name for recipe in RECIPES if not self._resume(recipe)[0].finished]

    def prior(self) -> bytes:
        """The prior file of the networks as they stand."""
        trainers = [self._resume(recipe)[0] for recipe in RECIPES]
        return prior_bytes({t.recipe.leaf_size_log2: quantise(t.recipe, t.network, self._clouds) for t in trainers})


def _name(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
