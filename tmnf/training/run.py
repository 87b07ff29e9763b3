"""Training a whole prior, resumably."""

import dataclasses
import functools
import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from tmnf.cloud.ply import read_mesh
from tmnf.cloud.sample import surface_area
from tmnf.errors import TmnfError
from tmnf.files import atomic_write
from tmnf.fitting.checkpoints import checkpoint_path, resume, run_with_checkpoints
from tmnf.networks.network import Network, Networks
from tmnf.networks.prior import prior_bytes
from tmnf.training.examples import Example, make_example
from tmnf.training.quantise import quantise
from tmnf.training.recipes import FIRST, SHIPPED, ExampleSet, Recipe
from tmnf.training.trainer import Trainer


@dataclass(frozen=True)
class Training:
    """A training makes a prior from a folder of meshes, and resumes from what it finds in `work`."""

    meshes: Path
    work: Path
    """This folder holds the examples and checkpoints, each named by a hash of all that it depends on."""
    effort: float
    cloud_count: int
    cloud_area: float
    seed: int
    device: torch.device
    _loaded: dict[ExampleSet, list[Example]] = field(default_factory=dict)

    def train(self, names: Collection[str]) -> None:
        """Train these networks, and those that they start from, from their last checkpoints to the end."""
        self.work.mkdir(parents=True, exist_ok=True)
        for recipe in (*FIRST, *SHIPPED.values()):
            if recipe.name in names:
                self._trained(recipe)

    def unfinished(self) -> list[str]:
        """Return the names of the prior's networks that still have steps to train."""
        return list({recipe.name: None for recipe in SHIPPED.values() if not self._resume(recipe).finished})

    def prior(self) -> bytes:
        """Return the bytes of the prior file, after training whatever is unfinished."""
        return prior_bytes({key: self._network(recipe) for key, recipe in SHIPPED.items()})

    def _network(self, recipe: Recipe) -> Network:
        trainer = self._trained(recipe)
        if recipe.start and recipe.start_share:
            trainer.move_towards(self._trained(recipe.start), recipe.start_share)
        return quantise(recipe, trainer.network, self._examples(recipe))

    def _trained(self, recipe: Recipe) -> Trainer:
        trainer = self._resume(recipe)
        if trainer.finished:
            return trainer
        if recipe.start and not trainer.step:
            trainer.start_from(self._trained(recipe.start).network)
        run_with_checkpoints(trainer, self._checkpoint(recipe), _remaining_rounds(trainer, self._examples(recipe)))
        return trainer

    def _resume(self, recipe: Recipe) -> Trainer:
        scaled = dataclasses.replace(recipe, steps=max(1, round(recipe.steps * self.effort)))
        trainer = Trainer(scaled, self.seed, self.device)
        resume(trainer, self._checkpoint(recipe), self.device)
        return trainer

    def _checkpoint(self, recipe: Recipe) -> Path:
        return checkpoint_path(self.work / recipe.name, (self._data_name, self.cloud_count, self.effort, recipe))

    @functools.cached_property
    def _mesh_files(self) -> list[Path]:
        files = sorted(path for path in self.meshes.iterdir() if path.suffix.lower() == ".ply")
        if not files:
            raise TmnfError(f"{self.meshes}: it holds no PLY meshes")
        return files

    @functools.cached_property
    def _data_name(self) -> str:
        contents = [hashlib.sha256(path.read_bytes()).digest() for path in self._mesh_files]
        return _name(contents, self.cloud_area, self.seed)

    @functools.cached_property
    def _first_networks(self) -> Networks:
        """These networks search the leaves and code the previous frames of the later examples."""
        return {recipe.leaf_size_log2: self._network(recipe) for recipe in FIRST}

    def _examples(self, recipe: Recipe) -> list[Example]:
        for kind in set(recipe.examples) - self._loaded.keys():
            count = max(1, round(kind.share * self.cloud_count))
            self._loaded[kind] = [
                self._example(kind, index, count) for index in tqdm(range(count), "examples", disable=None)
            ]
        return [example for kind in recipe.examples for example in self._loaded[kind]]

    def _example(self, kind: ExampleSet, index: int, count: int) -> Example:
        # Clouds that no network has touched serve all leaf sizes.
        origin = (kind, [self._checkpoint(recipe).name for recipe in FIRST]) if kind.with_previous else kind.mix
        path = self.work / f"example-{_name(self._data_name, count, origin)}-{index}.npz"
        if not path.exists():
            file = self._mesh_files[index * max(1, len(self._mesh_files) // count) % len(self._mesh_files)]
            vertices, triangles = read_mesh(file)
            if not surface_area(vertices[triangles]):
                raise TmnfError(f"{file}: its faces have no area")
            rng = np.random.default_rng([self.seed, index, *([1 + kind.leaf_size_log2] * kind.with_previous)])
            networks = self._first_networks if kind.with_previous and kind.leaf_size_log2 else {}
            example = make_example(vertices[triangles], self.cloud_area, kind, networks, rng)
            with atomic_write(path) as saved:
                np.savez(saved, **{name: value for name, value in vars(example).items() if np.ndim(value)})
        with np.load(path) as arrays:
            return Example(kind.leaf_size_log2, **arrays)


def _remaining_rounds(trainer: Trainer, examples: list[Example]) -> Iterator[None]:
    with tqdm(desc=trainer.recipe.name, total=trainer.recipe.steps, initial=trainer.step, mininterval=1) as bar:
        while not trainer.finished:
            bar.set_postfix(loss=trainer.train_round(examples, bar.update))
            yield


def _name(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
