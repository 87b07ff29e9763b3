"""Checkpoints: tensors in plain containers, written whole and read without running code."""

import pickle
from pathlib import Path
from typing import Any

import torch

from tmnf.errors import TmnfError
from tmnf.files import atomic_write


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        torch.save(state, file)


def load_checkpoint(path: Path, device: torch.device) -> dict[str, Any]:
    try:
        state: dict[str, Any] = torch.load(path, device, weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        raise TmnfError(f"{path}: this checkpoint cannot be read; delete it to start again") from error
    return state
