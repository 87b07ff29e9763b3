"""All valid streams, by name."""

from suite import frames, groups, paper

VALID = frames.RECIPES | groups.RECIPES | paper.RECIPES
STORED_STATES = ("group_latents", "y_saturated", "sparse_mode", "paper_shapes")
"""The states that are kept, for the test that writes their streams again."""
