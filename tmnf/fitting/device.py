"""Setting torch up for one job."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

from tmnf.arrays import Array
from tmnf.errors import TmnfError


def find_device(name: str) -> torch.device:
    """Return the device of a name: cpu, cuda, cuda:N, or auto for CUDA where there is one."""
    device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise TmnfError(f"device {name}: torch sees no such CUDA device; use --device cpu")
    return device


def floats(values: Array, device: torch.device) -> torch.Tensor:
    return torch.from_numpy(values.astype(np.float32)).to(device)


class _ProcessSettings:
    """torch keeps these for the whole process, so the last of several jobs to leave restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs = 0
        self._restore = ExitStack()

    def enter(self, device: torch.device, threads: int, repeatable: bool) -> None:
        with self._lock:
            self._jobs += 1
            if self._jobs == 1:
                self._restore.callback(torch.set_num_threads, torch.get_num_threads())
                self._restore.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_num_threads(threads)
            torch.set_default_dtype(torch.float32)
            if device.type == "cuda" and not repeatable:
                self._restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
                torch.set_float32_matmul_precision("high")
            elif device.type == "cuda" and not torch.are_deterministic_algorithms_enabled():
                os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
                torch.use_deterministic_algorithms(True)
                self._restore.callback(torch.use_deterministic_algorithms, False)

    def leave(self) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                self._restore.close()


_SETTINGS = _ProcessSettings()


@contextmanager
def torch_device(name: str, threads: int, repeatable: bool = True) -> Iterator[torch.device]:
    """Yield the device that a user named, with gradients on and in single precision, whatever the caller has set.

    A GPU is faster where its results need not be `repeatable`. The caller's torch settings come back afterwards.
    """
    device = find_device(name)
    _SETTINGS.enter(device, threads, repeatable)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
            yield device
    finally:
        _SETTINGS.leave()
