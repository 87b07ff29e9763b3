"""The float networks that are trained, their losses, and their rounding to a prior file."""

import itertools
import math

import numpy as np
import torch
from torch import nn

from tmnf.arrays import Floats, Ints
from tmnf.attributes.lossy import prediction, symbols, syntax
from tmnf.attributes.lossy.butterflies import SLOTS
from tmnf.attributes.lossy.prediction import DIFFERENCES, GATES, INPUT_BOUNDS, KERNELS, MAX_OUTPUT, TARGETS
from tmnf.attributes.lossy.prior import MAX_FEATURE
from tmnf.attributes.lossy.symbols import MEMORY, POSITIONS, SCALE_COUNT, TOKEN_STARTS, TOKENS
from tmnf.attributes.lossy.windows import CELLS, NODES, PLACES
from tmnf.bitstream.elements import write
from tmnf.training.colour.examples import OFFSET_UNIT

Examples = dict[str, torch.Tensor]

# A unit is the integer that stands for 1 in the float networks.
_DIFFERENCE_UNIT = _FEATURE_UNIT = 64
_GATE_UNIT = _SHARE_UNIT = 256
_RESPONSE_UNIT = (OFFSET_UNIT << prediction.GATE_SHIFT) // _GATE_UNIT
_TABLE_UNIT = 1 << symbols.SCALE_BITS
_INPUT_UNITS = np.repeat(
    [_DIFFERENCE_UNIT, 16, 1, 8, 32, 16, 64, 8, 32, 1], [DIFFERENCES, CELLS, NODES, 3 * NODES, SLOTS, 4, 3, 1, 1, 5]
)
# The last layer's outputs, in the integers that one of the float layer's gives.
_CORRECTION_GAINS = np.repeat([_GATE_UNIT / 2, OFFSET_UNIT / 8], [GATES, 3 * TARGETS])
_MODEL_GAINS = np.repeat(
    [6 * _TABLE_UNIT, 4 * _TABLE_UNIT, _SHARE_UNIT / 4, _FEATURE_UNIT],
    [1, POSITIONS, symbols.CROSSINGS.stop - symbols.ECHOES.start, MEMORY],
)
_MEMORY_IN_GAIN, _MEMORY_OUT_GAIN = _FEATURE_UNIT / 4, 128
_KNOTS = 13
_CONFIDENCE = 48
"""A table's initial counts hold this many tokens other than its likeliest."""


class FloatCorrector(nn.Module):
    """Its outputs are in the units of the integer network."""

    def __init__(self, widths: tuple[int, ...], gains: Floats) -> None:
        super().__init__()
        sizes = (len(INPUT_BOUNDS), *widths, len(gains))
        self.layers = [nn.Linear(*shape) for shape in itertools.pairwise(sizes)]
        self.registered = nn.ModuleList(self.layers)
        self.kernels = nn.Parameter(torch.randn(PLACES, GATES) * 0.03)
        self._gains = gains
        self._output_scale = torch.tensor(gains, dtype=torch.float32)
        self._input_scale = torch.tensor(1 / _INPUT_UNITS, dtype=torch.float32)
        self._sum_of_kernels = torch.eye(TARGETS).repeat_interleave(KERNELS, dim=0)
        for layer in self.layers:
            nn.init.normal_(layer.weight, std=(0.03 if layer is self.layers[-1] else 1.2) / layer.in_features**0.5)
            nn.init.zeros_(layer.bias)

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The corrections, as blocks x channels x targets, and the remaining outputs."""
        features = inputs * self._input_scale
        responses = features[:, :DIFFERENCES].reshape(-1, 3, PLACES) @ self.kernels
        for layer in self.layers[:-1]:
            features = nn.functional.hardtanh_(layer(features), 0, MAX_FEATURE / _FEATURE_UNIT)
        outputs = nn.functional.hardtanh_(self.layers[-1](features) * self._output_scale, -MAX_OUTPUT, MAX_OUTPUT)
        gates, direct, rest = outputs.split([GATES, 3 * TARGETS, len(self._gains) - GATES - 3 * TARGETS], dim=1)
        limit = prediction.MAX_RESPONSE / _RESPONSE_UNIT
        mixed = (nn.functional.hardtanh(responses, -limit, limit) * gates[:, None]) @ self._sum_of_kernels
        return mixed / _GATE_UNIT + direct.reshape(mixed.shape) / OFFSET_UNIT, rest

    def rounded(self) -> syntax.AttributeNetwork:
        layers, units, bounds = [], _INPUT_UNITS, INPUT_BOUNDS
        for layer in self.layers:
            gains = self._gains if layer is self.layers[-1] else np.full(layer.out_features, _FEATURE_UNIT)
            layers.append(_rounded(_array(layer.weight).T * gains / units[:, None], _array(layer.bias) * gains, bounds))
            units, bounds = gains, np.full(len(gains), MAX_FEATURE)
        kernels = _array(self.kernels) * _RESPONSE_UNIT / _DIFFERENCE_UNIT
        return syntax.AttributeNetwork(
            len(layers), tuple(layers), _rounded(kernels, np.zeros(GATES), INPUT_BOUNDS[:PLACES])
        )


def _array(tensor: torch.Tensor) -> Floats:
    return tensor.detach().double().numpy()


def _int16(values: Floats) -> Ints:
    return np.rint(values).clip(-32767, 32767).astype(np.int16).ravel()


def _rounded(weights: Floats, bias: Floats, bounds: Ints) -> syntax.AttributeLayer:
    """With the finest weights that fit int16 and keep the sums exact in float32."""
    bias = bias + 0.5  # the half makes the shift round
    fits_int16 = 32767 / (np.abs(weights).max(axis=0) + 1e-9)
    fits_float32 = ((1 << 24) - bounds.sum()) / (bounds @ np.abs(weights) + np.abs(bias) + 1e-9)
    shift = np.log2(np.minimum(fits_int16, fits_float32)).clip(0, 31).astype(np.uint8)
    gain = 2.0**shift
    biases = np.floor(bias * gain).astype(np.int32)
    return syntax.AttributeLayer(len(weights), len(bias), shift, biases, _int16(weights * gain))


def _initial_logits() -> torch.Tensor:
    """Tables from which training starts: magnitudes with a geometric body and a heavy tail, and logistic flags."""
    scales = np.arange(SCALE_COUNT)[:, None]
    tails = (1 + TOKEN_STARTS / (8 * np.exp2((scales - 36) / 4))) ** -8
    logits = np.tile(np.log(-np.diff(tails, append=0) + 1e-12), (len(symbols.KINDS), 1, 1))
    logits[symbols.LAST_AFTER_ZEROS, :, 0] = logits[symbols.FLAGS] = -60
    logits[symbols.FLAGS, :, :2] = (scales - 44) * (0, 0.3)
    return torch.tensor(logits, dtype=torch.float32)


class FloatPrior(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.predictor = FloatCorrector((128, 128, 128), np.concatenate([_CORRECTION_GAINS, _MODEL_GAINS]))
        self.post_filter = FloatCorrector((64, 64), _CORRECTION_GAINS)
        self.memory_in = nn.Parameter(torch.randn(POSITIONS, MEMORY) * 0.5)
        self.memory_out = nn.Parameter(torch.randn(POSITIONS, MEMORY) * 0.02)
        self.knots = nn.Parameter(torch.zeros(len(symbols.KINDS) * TOKENS, _KNOTS))
        self._logits = _initial_logits()
        distances = torch.linspace(0, _KNOTS - 1, SCALE_COUNT) - torch.arange(_KNOTS)[:, None]
        self._spline = (1 - distances.abs()).clamp(min=0)

    def log_probabilities(self) -> torch.Tensor:
        """A row for each table."""
        learned = (self.knots @ self._spline).reshape(-1, TOKENS, SCALE_COUNT).transpose(1, 2)
        return (self._logits + learned).log_softmax(dim=2).reshape(-1, TOKENS)

    def predictor_losses(self, examples: Examples) -> torch.Tensor:
        """In bits a block: the symbols, the price of what the prediction misses, and that of the mean's error."""
        corrections, outputs = self.predictor(examples["inputs"])
        errors = examples["errors"] - corrections[:, :, :8] @ examples["analysis"]
        mean_errors = examples["mean_error"] - corrections[:, :, 8] * examples["mean_unit"][:, None]
        present, flags = examples["present"], examples["symbols"].flatten(1).any(dim=1)
        blocks = flags.nonzero()[:, 0]
        chosen, theirs = examples["symbols"][blocks], outputs.index_select(0, blocks)
        errors = errors.index_add(0, blocks, _expected(chosen, theirs), alpha=-1)
        tables, base = self.log_probabilities(), 8 * examples["contrast"]
        bits = _bits(tables, torch.tensor(symbols.FLAGS), outputs[:, symbols.FLAG] + base, flags.long()).sum()
        bits = bits + self._symbol_bits(tables, chosen.flatten(1), present[blocks].flatten(1), theirs, base[blocks])
        # A small error stays as distortion, and a large one costs bits, which grow with its logarithm. Among large
        # symbols no error is free, and a narrow dip in the loss would only add noise to the gradient.
        spread = examples["symbols"].square().sum(dim=2, keepdim=True) / present.sum(dim=2, keepdim=True).clamp(min=1)
        missed = 1.6 * (torch.log1p(errors.square() / (0.25 + 0.5 * spread)) * present).sum()
        drift = 6.4 * (mean_errors.square() * present.amax(dim=2)).sum()
        return torch.stack([bits, missed, drift]) / len(flags)

    def _symbol_bits(
        self,
        tables: torch.Tensor,
        chosen: torch.Tensor,
        present: torch.Tensor,
        outputs: torch.Tensor,
        base: torch.Tensor,
    ) -> torch.Tensor:
        integers = chosen.long().numpy()
        tokens = torch.from_numpy(symbols.tokens_of(np.abs(integers)))
        activity = torch.from_numpy(symbols.activity_of(integers)).float()
        blocks, positions = present.nonzero().T
        earlier = activity[blocks] * (torch.arange(POSITIONS) < positions[:, None])
        state = outputs[:, symbols.STATE].index_select(0, blocks) + earlier @ (self.memory_in * _MEMORY_IN_GAIN)
        weights = (self.memory_out * _MEMORY_OUT_GAIN).index_select(0, positions)
        memory = (nn.functional.hardtanh(state, 0, symbols.MAX_MEMORY) * weights).sum(dim=1) / 256
        scales = (outputs[:, symbols.SCALES] + base[:, None]).flatten().index_select(0, POSITIONS * blocks + positions)
        is_last = blocks.diff(append=torch.tensor([-1])) != 0
        kinds = torch.where(is_last, symbols.LAST_AFTER_ZEROS, symbols.AFTER_ZEROS)
        kinds[earlier.any(dim=1)] = symbols.AFTER_NONZERO
        return _bits(tables, kinds, scales + memory, tokens[blocks, positions]).sum()

    def filter_loss(self, examples: Examples) -> torch.Tensor:
        """The share of the squared error that is left."""
        corrections, _ = self.post_filter(examples["inputs"])
        errors = examples["errors"] - (corrections[:, :, :8] + corrections[:, :, 8:]) * examples["units"]
        loss: torch.Tensor = errors.square().sum() / (examples["errors"].square().sum() + 1e-9)
        return loss

    def rounded(self) -> bytes:
        """The prior file."""
        probabilities = _array(self.log_probabilities().exp())
        weights = (_CONFIDENCE / (1 - probabilities.max(axis=1, keepdims=True) + 1e-4)) * symbols.OBSERVATION
        return write(
            syntax.AttributePrior(
                syntax.PRIOR_MAGIC,
                syntax.PRIOR_VERSION,
                self.predictor.rounded(),
                self.post_filter.rounded(),
                _int16(_array(self.memory_in) * _MEMORY_IN_GAIN),
                _int16(_array(self.memory_out) * _MEMORY_OUT_GAIN),
                np.ceil(probabilities * weights).clip(1).astype(np.int32).ravel(),
            )
        )


def _bits(tables: torch.Tensor, kinds: torch.Tensor, scales: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    """The codec takes the table that a scale falls in. Blending the two nearest gives the scale a gradient."""
    places = scales / _TABLE_UNIT - 0.5
    inside = places.clamp(0, SCALE_COUNT - 1.001)
    first = (kinds * SCALE_COUNT + inside.long()) * TOKENS + tokens
    lower, upper = (tables.flatten().index_select(0, first + offset) for offset in (0, TOKENS))
    # Beyond the ends there is no gradient, so a slight pull brings stray scales back.
    return -torch.lerp(lower, upper, inside.frac()) / math.log(2) + 0.01 * (places - inside).abs() * (tokens > 0)


def _expected(chosen: torch.Tensor, outputs: torch.Tensor) -> torch.Tensor:
    """What the earlier symbols of a block add to each slot."""
    earlier, later = torch.triu_indices(SLOTS, SLOTS, 1)
    echoes = chosen[:, :, earlier] * (outputs[:, None, symbols.ECHOES] / _SHARE_UNIT)
    luma, blue, red = (echoes @ torch.eye(SLOTS)[later]).unbind(1)
    shares = (outputs[:, symbols.CROSSINGS, None] / _SHARE_UNIT).unbind(1)
    blue = blue + shares[0] * (luma + chosen[:, 0])
    red = red + shares[1] * (luma + chosen[:, 0]) + shares[2] * (blue + chosen[:, 1])
    return torch.stack([luma, blue, red], dim=1)
