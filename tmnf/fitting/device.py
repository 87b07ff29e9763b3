"""Setting torch up for one job."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from tmnf.arrays import Array
from tmnf.errors import TmnfError


def find_device(name: str) -> torch.device:
    """cpu, cuda, cuda:N, or auto for CUDA where there is one."""
    device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise TmnfError(f"device {name}: torch sees no such CUDA device; use --device cpu")
    return device


def floats(values: Array, device: torch.device) -> torch.Tensor:
    return torch.from_numpy(values.astype(np.float32)).to(device)


@contextmanager
def torch_device(name: str, threads: int) -> Iterator[torch.device]:
    """The device that a user named, giving repeatable results. The caller's torch settings come back afterwards."""
    device = find_device(name)
    threads_before = torch.get_num_threads()
    must_switch = device.type == "cuda" and not torch.are_deterministic_algorithms_enabled()
    torch.set_num_threads(threads)
    if must_switch:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    try:
        yield device
    finally:
        torch.set_num_threads(threads_before)
        if must_switch:
            torch.use_deterministic_algorithms(False)
