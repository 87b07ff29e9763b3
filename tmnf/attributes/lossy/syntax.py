"""The syntax of a payload and of a prior file (specification, clauses A.2 and A.3)."""

from dataclasses import dataclass
from typing import ClassVar

from tmnf.arrays import Ints
from tmnf.attributes.lossy.symbols import MEMORY, POSITIONS, TABLES, TOKENS
from tmnf.bitstream.elements import element

PRIOR_MAGIC = int.from_bytes(b"TMNA")
PRIOR_VERSION = 1


@dataclass(frozen=True)
class LossyAttribute:
    clause: ClassVar[str] = "A.2"
    step_index: int = element("u(11)", 0, 1151)
    chroma_gain: int = element("u(5)", 1, 31)
    filter_gain: tuple[int, ...] = element("u(4)", count=(3,))
    smoothing_gain: tuple[int, ...] = element("u(4)", count=(3,))
    root_mean: tuple[int, ...] = element("s(v)", -(1 << 20), 1 << 20, count=(3,))
    block_data: bytes = element("b(v)")


def step_of(step_index: int) -> int:
    """The step in the units of values: a number with six fraction bits and a five-bit exponent."""
    return 64 + (step_index & 63) << (step_index >> 6) >> 2


@dataclass(frozen=True, eq=False)
class AttributeLayer:
    clause: ClassVar[str] = "A.3"
    input_count: int = element("u(16)", 1, 1024)
    output_count: int = element("u(16)", 1, 1024)
    shift: Ints = element("a(u8)", 0, 31, count=("output_count",))
    bias: Ints = element("a(s32)", count=("output_count",))
    weight: Ints = element("a(s16)", count=("input_count", "output_count"))


@dataclass(frozen=True, eq=False)
class AttributeNetwork:
    clause: ClassVar[str] = "A.3"
    layer_count: int = element("u(8)", 1, 8)
    layers: tuple[AttributeLayer, ...] = element(AttributeLayer, count=("layer_count",))
    kernels: AttributeLayer = element(AttributeLayer)


@dataclass(frozen=True, eq=False)
class AttributePrior:
    clause: ClassVar[str] = "A.3"
    magic: int = element("u(32)", PRIOR_MAGIC, PRIOR_MAGIC)
    version: int = element("u(8)", PRIOR_VERSION, PRIOR_VERSION)
    predictor: AttributeNetwork = element(AttributeNetwork)
    post_filter: AttributeNetwork = element(AttributeNetwork)
    memory_in: Ints = element("a(s16)", count=(POSITIONS, MEMORY))
    memory_out: Ints = element("a(s16)", count=(POSITIONS, MEMORY))
    initial_count: Ints = element("a(s32)", 1, 1 << 30, count=(TABLES, TOKENS))
