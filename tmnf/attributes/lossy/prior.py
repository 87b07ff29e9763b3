"""Prior files for attributes: the trained predictor, post-filter and symbol model (specification, clause A.3)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tmnf.attributes.lossy import prediction, syntax
from tmnf.attributes.lossy.prediction import Corrector
from tmnf.attributes.lossy.symbols import MEMORY, MODEL_OUTPUTS, TOKENS, SymbolModel
from tmnf.attributes.lossy.windows import PLACES
from tmnf.bitstream.elements import Reader
from tmnf.errors import BitstreamError, TmnfError, Violation
from tmnf.networks.network import Layer
from tmnf.networks.prior import SHIPPED, prior_id_of

DEFAULT_PRIOR = SHIPPED / "colours.tmna"
MAX_FEATURE = 1023


@dataclass(frozen=True, eq=False)
class ColourPrior:
    prior_id: int
    predictor: Corrector
    post_filter: Corrector
    symbols: SymbolModel


def load_prior(path: Path = DEFAULT_PRIOR) -> ColourPrior:
    try:
        return parse_prior(path.read_bytes())
    except BitstreamError as error:
        raise TmnfError(f"{path}: it is not a valid attribute prior: {error}") from error


def parse_prior(data: bytes) -> ColourPrior:
    reader = Reader(data)
    coded = reader.structure(syntax.AttributePrior)
    if reader.position != 8 * len(data):
        reader.fail("bytes follow it")
    memory_in, memory_out = (each.reshape(-1, MEMORY).astype(np.int32) for each in (coded.memory_in, coded.memory_out))
    return ColourPrior(
        prior_id_of(data),
        _corrector(coded.predictor, prediction.CORRECTION_OUTPUTS + MODEL_OUTPUTS),
        _corrector(coded.post_filter, prediction.CORRECTION_OUTPUTS),
        SymbolModel(memory_in, memory_out, coded.initial_count.reshape(-1, TOKENS)),
    )


def _corrector(coded: syntax.AttributeNetwork, outputs: int) -> Corrector:
    layers, inputs = [], len(prediction.INPUT_BOUNDS)
    for hidden in coded.layers[:-1]:
        layers.append(_layer(hidden, (inputs, hidden.output_count), 0, MAX_FEATURE))
        inputs = hidden.output_count
    layers.append(_layer(coded.layers[-1], (inputs, outputs), -prediction.MAX_OUTPUT, prediction.MAX_OUTPUT))
    kernels = _layer(coded.kernels, (PLACES, prediction.GATES), -prediction.MAX_RESPONSE, prediction.MAX_RESPONSE)
    return Corrector(tuple(layers), kernels)


def _layer(coded: syntax.AttributeLayer, shape: tuple[int, int], low: int, high: int) -> Layer:
    for name, needed in zip(("input_count", "output_count"), shape, strict=True):
        if (found := getattr(coded, name)) != needed:
            raise Violation(name, coded.clause, f"it is {found} in a layer that needs {needed}")
    return Layer(coded.weight.reshape(shape), coded.bias, coded.shift, low, high)
