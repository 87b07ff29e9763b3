"""Checkpoints: MessagePack, with tensors in numpy's own format. Neither can hold code."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec import DecodeError, msgpack

from tmnf.errors import TmnfError
from tmnf.files import atomic_write


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    def packed(tensor: torch.Tensor) -> msgpack.Ext:
        np.save(buffer := io.BytesIO(), tensor.detach().cpu().numpy())
        return msgpack.Ext(0, buffer.getvalue())

    with atomic_write(path) as file:
        file.write(msgpack.encode(state, enc_hook=packed))


def load_checkpoint(path: Path, device: torch.device) -> dict[str, Any]:
    def unpacked(_: int, data: memoryview) -> torch.Tensor:
        return torch.from_numpy(np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)).to(device)

    try:
        return msgpack.decode(path.read_bytes(), type=dict[str, Any], ext_hook=unpacked)
    except (DecodeError, ValueError, TypeError) as error:
        raise TmnfError(f"{path}: this checkpoint cannot be read; delete it to start again") from error
