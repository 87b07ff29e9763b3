"""The training loop: rounds of encoding new clouds with the networks so far, and of learning from what was recorded."""

from pathlib import Path

import numpy as np
import torch

from tmnf.attributes.lossy.prior import parse_prior
from tmnf.fitting.checkpoints import load_checkpoint, save_checkpoint
from tmnf.fitting.soap import Soap
from tmnf.progress import Progress
from tmnf.training.colour.clouds import Content, draw_piece, paint
from tmnf.training.colour.examples import Recorder, Replay
from tmnf.training.colour.model import FloatPrior

_LEARNING_RATE = 2e-3
_WEIGHT_DECAY = 0.02
_DECAY_SHARE = 0.5
"""The learning rate is constant at first, so a run can be lengthened until this last share of it begins."""
_PAINTINGS = 4
_FIRST_PIECES = 5
"""So many pieces are recorded before the first step, also after a restart."""
_EXAMPLES_PER_STEP = 1536
_USES = 8
"""How often an example is learned from, on average."""
_FILTER_PERIOD = 4
_CHECKPOINT_PERIOD = 5


class Training:
    def __init__(self, content: Content, checkpoint: Path, area: float, seed: int) -> None:
        self._content, self._checkpoint, self._area, self._seed = content, checkpoint, area, seed
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self._model = FloatPrior()
        self._optimiser = Soap(list(self._model.parameters()), _WEIGHT_DECAY)
        self._for_predictor, self._for_filter = Replay(900_000), Replay(300_000)
        self._rounds_done = 0
        if checkpoint.exists():
            state = load_checkpoint(checkpoint, torch.device("cpu"))
            self._model.load_state_dict(state["model"])
            self._optimiser.state, self._rounds_done = state["optimiser"], state["rounds"]

    def train(self, rounds: int, progress: Progress) -> bytes:
        """The prior file after this many rounds in all."""
        while self._rounds_done < rounds:
            rng = np.random.default_rng([self._seed, self._rounds_done])
            pieces = 1 if self._for_predictor.size else min(_FIRST_PIECES, rounds)
            recorded = sum(self._record(rng) for _ in range(pieces)) / pieces
            rate = _LEARNING_RATE * min((1 - self._rounds_done / rounds) / _DECAY_SHARE, (self._rounds_done + 1) / 2, 1)
            losses = self._learn(int(_USES * recorded / _EXAMPLES_PER_STEP) + 1, rate, rng)
            self._rounds_done += 1
            if self._rounds_done % _CHECKPOINT_PERIOD == 0 or self._rounds_done == rounds:
                state = {"model": self._model.state_dict(), "optimiser": self._optimiser.state}
                save_checkpoint(self._checkpoint, state | {"rounds": self._rounds_done})
                progress(f"round {self._rounds_done} of {rounds}: {losses}")
        return self._model.rounded()

    def _record(self, rng: np.random.Generator) -> int:
        """Encode one piece in several colours and at several rates, and give the number of new examples."""
        prior, piece = parse_prior(self._model.rounded()), draw_piece(self._content, self._area, rng)
        count = 0
        for _ in range(_PAINTINGS):
            qp = rng.uniform(20, 52) if rng.uniform() < 0.96 else rng.uniform(-12, 20)
            recorder = Recorder(*paint(piece, self._content, rng), qp, prior, rng)
            recorder.run()
            for examples in recorder.predictor:
                self._for_predictor.add(examples, rng)
                count += len(examples["inputs"])
            for examples in recorder.post_filter:
                self._for_filter.add(examples, rng)
        return count

    def _learn(self, steps: int, rate: float, rng: np.random.Generator) -> str:
        sums = torch.zeros(4)
        for step in range(steps):
            losses = self._model.predictor_losses(self._for_predictor.draw(_EXAMPLES_PER_STEP, rng))
            losses.sum().backward()
            sums[:3] += losses.detach()
            if step % _FILTER_PERIOD == 0 and self._for_filter.size:
                left = self._model.filter_loss(self._for_filter.draw(_EXAMPLES_PER_STEP, rng))
                left.backward()
                sums[3] += left.detach() * steps / len(range(0, steps, _FILTER_PERIOD))
            torch.nn.utils.clip_grad_norm_(self._model.predictor.parameters(), 4)
            self._optimiser.step(rate)
        return "bits {:.3f}, missed {:.3f}, drift {:.3f}, error left by the filter {:.3f}".format(*sums / steps)
