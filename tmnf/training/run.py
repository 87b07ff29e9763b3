"""Training the networks of a prior, resumably and in several processes."""

import dataclasses
import functools
import multiprocessing
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from tmnf.fitting.checkpoints import checkpoint_path, resume, run_with_checkpoints
from tmnf.fitting.device import torch_device
from tmnf.networks.network import Network, Networks
from tmnf.networks.prior import Prior, load_prior, networks_of_a_slice, prior_bytes
from tmnf.parallel import in_order
from tmnf.profiles.main.encoding.costs import Models
from tmnf.training.batches import make_batch
from tmnf.training.clouds import make_cloud
from tmnf.training.content import Mesh, TrainingFile, read_content
from tmnf.training.fingerprint import fingerprint
from tmnf.training.quantise import quantise
from tmnf.training.recipes import Recipe
from tmnf.training.trainer import Trainer

_CALIBRATION_BATCHES = 12


@dataclass(frozen=True)
class Training:
    """A training makes networks from some files, and resumes from what it finds in `work`."""

    files: tuple[TrainingFile, ...]
    work: Path
    """This folder holds the clouds and the checkpoints, each named by a hash of all that it depends on."""
    start: Path | None
    """This prior gives the first weights, and the networks that are not trained."""
    effort: float
    batch_share: float
    rate_share: float
    """These three scale each recipe's steps, batches and learning rate."""
    cloud_count: int
    cloud_area: float
    seed: int
    device: str
    threads: int

    def prior(self, recipes: Sequence[Recipe], jobs: int) -> bytes:
        """Train these recipes, `jobs` at a time, and return the prior file."""
        self.work.mkdir(parents=True, exist_ok=True)
        clouds = list(_in_processes(self._make_cloud, range(self.cloud_count), self.threads))
        networks = dict(self._start.networks) if self._start else {}
        for wave in self._waves(recipes):
            processes = min(jobs, len(wave))
            each = dataclasses.replace(self, threads=max(1, self.threads // processes))
            results = _in_processes(functools.partial(each._networks, clouds), wave, processes)
            for recipe, trained in zip(wave, results, strict=True):
                if recipe in recipes:
                    networks |= networks_of_a_slice(trained, recipe.predicted, recipe.leaf_size_log2)
        return prior_bytes(networks)

    @property
    def _start(self) -> Prior | None:
        return load_prior(self.start) if self.start else None

    @functools.cached_property
    def _name(self) -> str:
        return fingerprint("profiles/main", self.files, self.cloud_count, self.cloud_area, self.seed)

    def _make_cloud(self, index: int) -> Path:
        """Write a cloud unless it exists. Each file gets a run of indices as long as its weight asks."""
        ends = np.cumsum([file.weight for file in self.files])
        file = self.files[int(np.searchsorted(ends, (index + 0.5) / self.cloud_count * ends[-1]))]
        path = self.work / f"cloud-{self._name}-{index}.npz"
        if not path.exists():
            content = read_content(file.path)
            if not isinstance(content, Mesh):  # a point cloud is the same each time
                path = self.work / f"cloud-{self._name}-{file.sha256[:12]}.npz"
            if not path.exists():
                make_cloud(content, self.cloud_area, np.random.default_rng([self.seed, index])).save(path)
        return path

    def _waves(self, recipes: Sequence[Recipe]) -> list[list[Recipe]]:
        """Return the recipes and those that they begin from, in groups that each need only the groups before them."""
        waves: dict[int, dict[str, Recipe]] = {}

        def place(recipe: Recipe) -> int:
            wave = 1 + max(map(place, self._earlier(recipe)), default=-1)
            waves.setdefault(wave, {})[recipe.name] = recipe
            return wave

        for recipe in recipes:
            place(recipe)
        return [list(waves[wave].values()) for wave in sorted(waves)]

    def _earlier(self, recipe: Recipe) -> tuple[Recipe, ...]:
        """Return the recipes that this one begins from. It needs none if the starting prior has its context network."""
        start = self._start
        has_it = start and start.of_a_slice(recipe.predicted, recipe.leaf_size_log2)
        return () if start and has_it and recipe.with_shapes_of(start).context == recipe.context else recipe.earlier

    def _intra_field(self, recipe: Recipe, clouds: list[Path]) -> Network | None:
        """Return the field that decodes the previous frames of a predicted recipe."""
        size_log2 = recipe.leaf_size_log2
        if not (recipe.predicted and size_log2):
            return None
        if self._start and not self._earlier(recipe):
            return self._start.networks.get((False, size_log2))
        return self._networks(clouds, recipe.earlier[0])[size_log2]

    def _networks(self, clouds: list[Path], recipe: Recipe) -> Networks:
        """Return a recipe's integer networks, after any training that its checkpoint lacks."""
        with torch_device(self.device, self.threads, repeatable=False) as device:
            trainer = self._trained(recipe, clouds, device)
            seeds = [(self.seed, 0, index) for index in range(min(_CALIBRATION_BATCHES, trainer.recipe.steps))]
            batches = (make_batch(trainer.recipe, clouds, seed) for seed in seeds)
            return quantise(trainer.recipe, trainer.models, batches, device)

    def _trained(self, recipe: Recipe, clouds: list[Path], device: torch.device) -> Trainer:
        steps = max(1, round(recipe.steps * self.effort))
        parents = round(recipe.batch_parents * self.batch_share)
        rate = recipe.learning_rate * self.rate_share
        scaled = dataclasses.replace(recipe, steps=steps, batch_parents=parents, learning_rate=rate)
        trainer = Trainer(scaled, self.seed, device)
        start = self._start
        inputs = (self._name, trainer.recipe, start and start.prior_id)
        checkpoint = checkpoint_path(self.work / recipe.name, inputs)
        resume(trainer, checkpoint, device)
        if trainer.step == steps:
            return trainer
        size_log2 = recipe.leaf_size_log2
        if not trainer.step:
            if start:
                trainer.start_from(Models.of(start.of_a_slice(recipe.predicted, size_log2), size_log2, device))
            for earlier in self._earlier(recipe):
                trainer.start_from(self._trained(earlier, clouds, device).models)
        intra = self._intra_field(recipe, clouds)
        seeds = [(self.seed, 1 + step, *recipe.name.encode()) for step in trainer.batch_steps()]
        helpers = 1 if device.type == "cpu" else self.threads
        batches = _in_processes(functools.partial(make_batch, trainer.recipe, clouds, intra=intra), seeds, helpers)

        def rounds() -> Iterator[None]:
            for figures in trainer.train(batches):
                shown = ", ".join(
                    f"{name.replace('_', ' ')} {value:.4g}" for name, value in figures._asdict().items() if value
                )
                print(f"{recipe.name}, step {trainer.step} of {steps}: {shown}", file=sys.stderr)
                yield

        run_with_checkpoints(trainer, checkpoint, rounds())
        return trainer


def _in_processes[T, R](function: Callable[[T], R], items: Iterable[T], processes: int) -> Iterator[R]:
    """Map lazily and in order, with several processes a little ahead of the caller."""
    if processes == 1:
        yield from map(function, items)
        return
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), threadpool_limits, (1,)) as pool:
        yield from in_order(pool, function, items, 3 * processes + 1)
