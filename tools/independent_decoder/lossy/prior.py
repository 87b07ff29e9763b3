"""The attribute prior's file (clause A.3), whose layers compute as those of the bitstream's clause 7.2 do."""

from dataclasses import dataclass

from independent_decoder.conventions import Integers, require
from independent_decoder.descriptors import Reader
from independent_decoder.prior import Layer, read_layer_arrays


@dataclass(frozen=True)
class AttributeNetwork:
    """attribute_network( )."""

    layers: list[Layer]
    kernels: Layer


@dataclass(frozen=True)
class AttributePrior:
    """attribute_prior( ). The memories have a row for each k, and initial_count has one for each table."""

    predictor: AttributeNetwork
    post_filter: AttributeNetwork
    memory_in: Integers
    memory_out: Integers
    initial_count: Integers


def read_attribute_prior(data: bytes) -> AttributePrior:
    """Parse an attribute prior, and check all requirements of clause A.3."""
    r = Reader(data, "the attribute prior", "A.3", "A.3")
    require(r.b("magic", 4) == b"TMNA", "A.3", "the magic of the attribute prior is not TMNA")
    r.u("version", 8, (1, 1))
    prior = AttributePrior(
        predictor=_network(r, 169),
        post_filter=_network(r, 99),
        memory_in=r.a("memory_in", "s16", 21 * 24).reshape(21, 24),
        memory_out=r.a("memory_out", "s16", 21 * 24).reshape(21, 24),
        initial_count=r.a("initial_count", "s32", 384 * 16, (1, 2**30)).reshape(384, 16),
    )
    require(not r.bytes_left(), "A.3", "a byte follows the last initial_count")
    return prior


def _network(r: Reader, outputs: int) -> AttributeNetwork:
    layers = []
    inputs = 466
    for _ in range(r.u("layer_count", 8, (1, 8)) - 1):
        layers.append(_layer(r, inputs, (1, 1024), 0, 1023))
        inputs = len(layers[-1].bias)
    layers.append(_layer(r, inputs, (outputs, outputs), -2047, 2047))
    return AttributeNetwork(layers, _layer(r, 91, (72, 72), -1023, 1023))


def _layer(r: Reader, inputs: int, output_range: tuple[int, int], low: int, high: int) -> Layer:
    """attribute_layer( ), with its row of the table of counts and limits."""
    input_count = r.u("input_count", 16, (inputs, inputs))
    return read_layer_arrays(r, input_count, r.u("output_count", 16, output_range), low, high)
