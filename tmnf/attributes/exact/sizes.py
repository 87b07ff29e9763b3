"""The three sizes of model, which trade time for bits (docs/attributes-exact.md, clause 3.3)."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelSize:
    """What a payload's model_size stands for. The decoder does the same work as the encoder."""

    hidden: tuple[int, int]
    """The widths of the perceptron's hidden layers."""
    dense_slots: int
    """The number of offsets that a point of a dense cloud sees."""
    turns_log2: int
    """A cloud of middling size is coded in about 2^turns_log2 turns."""
    learning_period: int
    """After the first batches, the perceptron learns from one batch in this many."""


MODEL_SIZES = {
    "fast": ModelSize((32, 32), 13, 8, 3),
    "medium": ModelSize((96, 64), 26, 10, 1),
    "slow": ModelSize((192, 128), 26, 12, 1),
}
