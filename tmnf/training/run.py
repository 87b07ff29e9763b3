"""Training the networks of a prior, resumably and in several processes."""

import dataclasses
import functools
import hashlib
import multiprocessing
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from tmnf.fitting.checkpoints import checkpoint_path, resume, run_with_checkpoints
from tmnf.fitting.device import torch_device
from tmnf.networks.network import CONTEXT, Network
from tmnf.networks.prior import LOSSY_CONTEXT, Prior, load_prior, prior_bytes
from tmnf.parallel import in_order
from tmnf.profiles.main.encoding.costs import Models
from tmnf.training.batches import make_batch
from tmnf.training.clouds import make_cloud
from tmnf.training.content import Mesh, TrainingFile, read_content
from tmnf.training.quantise import quantise
from tmnf.training.recipes import Recipe
from tmnf.training.trainer import Trainer

T = TypeVar("T")
R = TypeVar("R")

_CALIBRATION_BATCHES = 12
_PACKAGE = Path(__file__).parent.parent
_CODE = ("training", "fitting", "networks", "profiles/main", "geometry", "cloud")
"""A checkpoint's name has a hash of these folders' source, so a changed loss or network never resumes an old one."""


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
        """Train these recipes, `jobs` leaf sizes at a time, and return the prior file."""
        self.work.mkdir(parents=True, exist_ok=True)
        clouds = list(_in_processes(self._make_cloud, range(self.cloud_count), self.threads))
        chains: dict[str, list[Recipe]] = {}
        for recipe in recipes:
            chains.setdefault((recipe.intra or recipe).name, []).append(recipe)
        jobs = min(jobs, len(chains))
        each = dataclasses.replace(self, threads=max(1, self.threads // jobs))
        networks = dict(self._start.networks) if self._start else {}
        for trained in _in_processes(functools.partial(each._train_in_turn, clouds), chains.values(), jobs):
            networks |= trained
        return prior_bytes(networks)

    @property
    def _start(self) -> Prior | None:
        return load_prior(self.start) if self.start else None

    @functools.cached_property
    def _name(self) -> str:
        code = [path.read_bytes() for folder in _CODE for path in sorted((_PACKAGE / folder).rglob("*.py"))]
        inputs = (code, [file[1:] for file in self.files], self.cloud_count, self.cloud_area, self.seed)
        return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]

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

    def _train_in_turn(self, clouds: list[Path], recipes: list[Recipe]) -> dict[tuple[bool, int], Network]:
        networks = {}
        with torch_device(self.device, self.threads, repeatable=False) as device:
            for recipe in recipes:
                trainer = self._trained(recipe, clouds, device)
                seeds = [(self.seed, 0, index) for index in range(min(_CALIBRATION_BATCHES, trainer.recipe.steps))]
                batches = (make_batch(trainer.recipe, clouds, seed) for seed in seeds)
                size_log2 = recipe.leaf_size_log2
                for which, network in quantise(trainer.recipe, trainer.models, batches, device).items():
                    is_lossy_context = which == CONTEXT and size_log2
                    networks[recipe.predicted, size_log2 + LOSSY_CONTEXT * bool(is_lossy_context)] = network
        return networks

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
        if not trainer.step and recipe.intra and not start:
            trainer.start_from(self._trained(recipe.intra, clouds, device).models)
        elif not trainer.step and start:
            size_log2 = recipe.leaf_size_log2
            trainer.start_from(Models.of(start.of_a_slice(recipe.predicted, size_log2), size_log2, device))
        seeds = [(self.seed, 1 + step, *recipe.name.encode()) for step in trainer.batch_steps()]
        helpers = 1 if device.type == "cpu" else self.threads
        batches = _in_processes(functools.partial(make_batch, trainer.recipe, clouds), seeds, helpers)

        def rounds() -> Iterator[None]:
            for figures in trainer.train(batches):
                shown = ", ".join(
                    f"{name.replace('_', ' ')} {value:.4g}" for name, value in figures._asdict().items() if value
                )
                print(f"{recipe.name}, step {trainer.step} of {steps}: {shown}", file=sys.stderr)
                yield

        run_with_checkpoints(trainer, checkpoint, rounds())
        return trainer


def _in_processes(function: Callable[[T], R], items: Iterable[T], processes: int) -> Iterator[R]:
    """Map lazily and in order, with several processes a little ahead of the caller."""
    if processes == 1:
        yield from map(function, items)
        return
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), threadpool_limits, (1,)) as pool:
        yield from in_order(pool, function, items, 3 * processes + 1)
