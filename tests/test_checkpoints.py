import re

import numpy as np
import pytest
import torch

from tmnf.errors import TmnfError
from tmnf.fitting import checkpoints
from tmnf.fitting.checkpoints import checkpoint_path, resume, run_with_checkpoints, save_checkpoint

CPU = torch.device("cpu")


class Counter:
    """Each step takes 20 seconds of a clock of its own."""

    def __init__(self):
        self.step = 0
        self.saved_steps = []

    def monotonic(self):
        return 20 * self.step

    def steps(self, total):
        while self.step < total:
            self.step += 1
            yield

    def state(self):
        self.saved_steps.append(self.step)
        return {"step": self.step}

    def restore(self, state):
        self.step = state["step"]


@pytest.mark.parametrize(("total", "saved_steps"), [(0, []), (4, [2, 4]), (5, [2, 4, 5])])
def test_a_fit_is_saved_periodically_and_once_at_its_end(total, saved_steps, tmp_path, monkeypatch):
    fit = Counter()
    monkeypatch.setattr(checkpoints, "time", fit)
    run_with_checkpoints(fit, tmp_path / "c", fit.steps(total))
    assert fit.saved_steps == saved_steps
    resume(resumed := Counter(), tmp_path / "c", CPU)
    assert resumed.step == total


def test_the_name_depends_on_the_settings_and_the_data():
    inputs = [(1, [np.arange(3)]), (2, [np.arange(3)]), (1, [np.arange(4)]), (1, [np.arange(3)])]
    names = {checkpoint_path("out.bin", *each).name for each in inputs}
    assert len(names) == 3 and all(re.fullmatch(r"out\.bin\.[0-9a-f]{8}\.checkpoint", name) for name in names)


def test_a_foreign_state_and_an_unwritable_path_are_refused_before_any_step(tmp_path):
    fit = Counter()
    save_checkpoint(tmp_path / "c", {"epoch": 1})
    with pytest.raises(TmnfError, match="cannot be read"):
        resume(fit, tmp_path / "c", CPU)
    with pytest.raises(TmnfError, match="cannot be written"):
        run_with_checkpoints(fit, tmp_path / "absent" / "c", fit.steps(1))
    assert fit.step == 0
