"""Checkpoints let a long fit be interrupted and resumed with the same result.

A checkpoint is MessagePack, with tensors in numpy's own format. Neither can hold code. It outlives its fit, so that
the caller can delete it once the fit's result is safely written.
"""

import hashlib
import io
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from msgspec import DecodeError, msgpack

from tmnf.arrays import Array
from tmnf.errors import TmnfError
from tmnf.files import atomic_write, check_outputs
from tmnf.progress import Progress, silent

CHECKPOINT_SECONDS = 30

State = dict[str, Any]


class Resumable(Protocol):
    """A fit is resumable if its later steps depend only on its inputs and on its `state`."""

    def state(self) -> State: ...

    def restore(self, state: State, /) -> None: ...


def checkpoint_path(stem: str | Path, settings: object, arrays: Iterable[Array] = ()) -> Path:
    """Give `STEM.HASH.checkpoint`. The hash is of the fit's inputs, so one fit never takes another's checkpoint."""
    digest = hashlib.sha256(repr(settings).encode())
    for array in arrays:
        digest.update(array.data)
    return Path(f"{stem}.{digest.hexdigest()[:8]}.checkpoint")


def resume(fit: Resumable, path: Path | None, device: torch.device, progress: Progress = silent) -> None:
    """Restore `fit` from its checkpoint, if there is one."""
    if path is None or not path.exists():
        return
    state = load_checkpoint(path, device)
    try:
        fit.restore(state)
    except (LookupError, TypeError, ValueError) as error:
        raise _unreadable(path) from error
    progress(f"resuming from {path}")


def run_with_checkpoints(fit: Resumable, path: Path | None, steps: Iterable[object]) -> None:
    """Exhaust `steps`, which yields wherever `fit` can be resumed. Save every `CHECKPOINT_SECONDS` and at the end."""
    check_outputs([path])
    saved_at = time.monotonic()
    unsaved = False
    for _ in steps:
        unsaved = time.monotonic() - saved_at < CHECKPOINT_SECONDS
        if path and not unsaved:
            save_checkpoint(path, fit.state())
            saved_at = time.monotonic()
    if path and unsaved:
        save_checkpoint(path, fit.state())


def save_checkpoint(path: Path, state: State) -> None:
    def packed(tensor: torch.Tensor) -> msgpack.Ext:
        np.save(buffer := io.BytesIO(), tensor.detach().cpu().numpy())
        return msgpack.Ext(0, buffer.getvalue())

    with atomic_write(path) as file:
        file.write(msgpack.encode(state, enc_hook=packed))


def load_checkpoint(path: Path, device: torch.device) -> State:
    def unpacked(_: int, data: memoryview) -> torch.Tensor:
        return torch.from_numpy(np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)).to(device)

    try:
        return msgpack.decode(path.read_bytes(), type=dict[str, Any], ext_hook=unpacked)
    except (DecodeError, ValueError, TypeError) as error:
        raise _unreadable(path) from error


def _unreadable(path: Path) -> TmnfError:
    return TmnfError(f"{path}: this checkpoint cannot be read; delete it to start again")
