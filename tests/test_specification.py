"""The document says what the code does."""

import math
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, ndtr

from tmnf.bitstream.elements import elements_of
from tmnf.bitstream.entropy import RangeDecoder, RangeEncoder, bit_models, q_of, scale_offset
from tmnf.bitstream.levels import LEVELS, Demand
from tmnf.bitstream.tables import TOTAL, gaussian_table, hashes, sigmoid_table
from tmnf.geometry.neighbours import Window
from tmnf.networks.network import Tensor

TOOL = runpy.run_path(str(Path(__file__).parent.parent / "tools" / "syntax_tables.py"))
TEXT = TOOL["SPECIFICATION"].read_text("utf-8").replace("\N{MINUS SIGN}", "-")


def test_the_syntax_tables_are_those_of_the_code():
    assert {match[1]: match[0] for match in TOOL["TABLE"].finditer(TEXT)} == TOOL["tables"]()
    assert TOOL["UNIT_TABLE"].search(TEXT)[0] == TOOL["unit_table"]()


def test_each_element_has_semantics_and_each_descriptor_a_definition():
    elements = {name: e for kind in TOOL["STRUCTURES"] for name, e in elements_of(kind).items()}
    leaves = {name: e.descriptor for name, e in elements.items() if isinstance(e.descriptor, str)}
    assert set(re.findall(r"\*\*(\w+)\*\*", TEXT)) == set(leaves)
    definitions = TEXT.split("## 3 Descriptors")[1].split("## 4")[0]
    assert [d for d in leaves.values() if re.sub(r"^u\(\d+\)", "u(n)", d) not in definitions] == []


def test_each_structure_names_the_clause_that_has_its_table():
    for kind in TOOL["STRUCTURES"]:
        before = TEXT.split(f"```syntax\n{TOOL['name_of'](kind)}( )")[0]
        assert re.findall(r"^#+ ([\d.]+) ", before, re.M)[-1] == kind.clause


def test_the_levels():
    rows = re.findall(r"^\| ([a-z ]+) \| the .*? \| (.*) \|$", TEXT.split("## 11 ")[1], re.M)
    limits = {name.replace(" ", "_"): [eval(cell.replace("^", "**")) for cell in row.split("|")] for name, row in rows}
    assert limits == {name: [getattr(level, name) for level in LEVELS.values()] for name in Demand._fields}


def test_the_tensor_numbers():
    assert {name: int(n) for n, name in re.findall(r"^\| (\d+) \| ([A-Z_]+) \|", TEXT, re.M)} == Tensor.__members__


def test_the_check_values():
    sigmoids = re.findall(r"Sigmoid\((-?\d+)\) = (\d+)", TEXT)
    gaussians = re.findall(r"Gaussian\((\d+), (\d+), (-?\d+)\) = \(([\d, ]+)\)", TEXT)
    assert sigmoids and gaussians
    for logit, value in sigmoids:
        assert sigmoid_table()[int(logit) + 384] == int(value)
    for index, limit, mean, values in gaussians:
        assert gaussian_table(int(index), int(limit), int(mean)).tolist() == [int(v) for v in values.split(",")]
    assert "Hash(0) = {}, Hash(1) = {}.".format(*hashes(2)) in TEXT
    assert f"`CausalWindow(14)` has {len(Window(14, causal=True).offsets)}." in TEXT


def test_the_sigmoid_table_is_the_sigmoid():
    assert np.abs(sigmoid_table() - TOTAL * expit(np.arange(-384, 385) / 32)).max() < 2


@pytest.mark.parametrize(("limit", "mean"), [(1, 0), (7, -333), (255, 0), (255, 128), (2, 2**24)])
def test_the_gaussian_tables_are_equation_3(limit, mean):
    for index in range(96):
        table = gaussian_table(index, limit, mean)
        edges = np.r_[-math.inf, np.arange(-limit, limit) + 0.5 - mean / 256, math.inf] / 2 ** ((index - 28) / 8)
        assert table.sum() == TOTAL and table.min() >= 1
        assert np.abs(table / TOTAL - np.diff(ndtr(edges))).max() < 0.004


def test_q_floats_become_scale_offsets():
    assert [scale_offset(q) for q in (1.0, 2.0, 0.5, 1.125, 1.124, 0.99, 2**-16)] == [0, 8, -8, 1, 0, -1, -128]
    assert all(scale_offset(q_of(offset)) == offset for offset in range(-128, 129))


def clause_5_decoder(data):
    words = (int.from_bytes(data[at : at + 4].ljust(4, b"\0")) for at in range(0, 1 << 30, 4))
    span, offset = 2**64 - 1, next(words) << 32 | next(words)

    def decode(frequencies):
        nonlocal span, offset
        step, starts = span >> 24, np.cumsum([0, *frequencies]).tolist()
        symbol = int(np.searchsorted(starts, offset // step, "right")) - 1
        offset, span = offset - step * starts[symbol], step * int(frequencies[symbol])
        if span < 2**32:
            span, offset = span << 32, offset << 32 | next(words)
        return symbol

    return decode


def clause_5_integers(decode, count):
    weights = [1] * 65
    lengths = []
    while len(lengths) < count:
        frequencies = [weight * (TOTAL - 65) // sum(weights) + 1 for weight in weights[1:]]
        size = min(len(lengths) // 2 + 1, count - len(lengths))
        for length in [decode([TOTAL - sum(frequencies), *frequencies]) for _ in range(size)]:
            lengths.append(length)
            weights[length] += 64
    values = [1 << length >> 1 for length in lengths]
    for position in (0, 16, 32, 48):
        for index, length in enumerate(lengths):
            if length - 1 > position:
                bits = min(length - 1 - position, 16)
                values[index] += decode([TOTAL >> bits] * (1 << bits)) << position
    return values


def test_integer_lists_are_those_of_clause_5_4():
    values = [0, 2**64 - 1, *(0xD1B54A32D192ED03 >> shift for shift in range(0, 65, 3)), 1, 0, 0, 2**16, 2**17]
    coder = RangeEncoder()
    coder.integers(np.array(values, np.uint64))
    data = coder.finish()
    assert clause_5_integers(clause_5_decoder(data), len(values)) == values
    assert RangeDecoder(data, "test").integers(len(values)).tolist() == values


def test_the_range_coder_is_that_of_clause_5():
    rng = np.random.default_rng(0)
    ones = np.r_[1, TOTAL - 1, rng.choice(sigmoid_table(), 3000)]
    bits, scales, values = rng.integers(0, 2, len(ones)), rng.integers(-5, 110, 500), rng.integers(-3, 4, 500)
    coder = RangeEncoder()
    coder.bits(bits, ones)
    coder.gaussians(values, scales, 3)
    data = coder.finish()

    decode, order = clause_5_decoder(data), np.argsort(scales.clip(0, 95), kind="stable")
    assert [decode([TOTAL - one, one]) for one in ones] == bits.tolist()
    assert [decode(gaussian_table(int(s), 3)) - 3 for s in scales.clip(0, 95)[order]] == values[order].tolist()
    ours = RangeDecoder(data, "test")
    assert np.array_equal(ours.bits(bit_models(ones)), bits) and np.array_equal(ours.gaussians(scales, 3), values)
