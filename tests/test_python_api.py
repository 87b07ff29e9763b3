"""The Python functions take what callers really pass, in whatever state they have left torch."""

import contextlib

import numpy as np
import pytest
import torch
from codec_bench import coded, same_points, sample

import tmnf
from tmnf.decoder import stream

pytestmark = pytest.mark.usefixtures("short_search")


@contextlib.contextmanager
def double_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "state", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu"), double_by_default]
)
def test_the_callers_torch_state_changes_nothing(state):
    paper = {"profile": "paper", "steps": [3, 3, 3], "channels": [2, 2, 2, 2], "threads": 1}
    expected = coded("r04", "medium", bits=6), tmnf.encode(sample(4), paper)
    with state():
        assert (tmnf.encode(sample(6), "r04", threads=1), tmnf.encode(sample(4), paper)) == expected


def test_masked_rows_are_no_points():
    masked = np.ma.masked_equal(np.vstack([sample(5), [[7, -9999, 7]]]), -9999)
    assert same_points(tmnf.decode(tmnf.encode(masked, "lossless")), sample(5))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tensor_with_a_gradient(dtype):
    tensor = torch.tensor(sample(5), dtype=dtype, requires_grad=True)
    assert tmnf.encode(tensor * 1, "lossless", preset="fast") == coded("lossless", bits=5)


def test_frames_from_a_generator():
    frames = [sample(4), sample(4) + 1]
    assert tmnf.encode_frames((each for each in frames), "lossless") == tmnf.encode_frames(frames, "lossless")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tmnf.decode("a.bin"), "not a str; read the file first"),
        (lambda: tmnf.decode_frames(None), "expected the bytes of a stream"),
        (lambda: tmnf.encode_frames(iter([]), "r03"), "there is none"),
        (lambda: tmnf.encode_frames(7, "r03"), "one for each frame"),
        (lambda: tmnf.encode(np.ma.masked_all((4, 3))), "N above 0"),
    ],
)
def test_a_bad_call_names_its_cause(call, message):
    with pytest.raises(tmnf.TmnfError, match=message):
        call()


def test_decode_refuses_several_frames_before_it_decodes_one(monkeypatch):
    data = tmnf.encode_frames([sample(4)] * 3, "lossless")
    monkeypatch.delattr(stream, "decode_frames")
    with pytest.raises(tmnf.TmnfError, match="holds 3 frames"):
        tmnf.decode(data)
