"""The three sizes of model, which trade time for bits (docs/attributes-exact.md, clause 3.3)."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelSize:
    """What a payload's model_size stands for. The decoder does the same work as the encoder."""

    hidden: tuple[int, int]
    """The widths of the perceptron's hidden layers."""
    turns_log2: int
    """A cloud of middling size is coded in about 2^turns_log2 turns."""
    max_turn_size: int
    learning_period: int
    """After the first batches, the perceptron learns from one batch in this many."""


MODEL_SIZES = {
    "fast": ModelSize((32, 32), 8, 832, 4),
    "medium": ModelSize((96, 64), 10, 448, 1),
    "slow": ModelSize((192, 128), 12, 256, 1),
}
