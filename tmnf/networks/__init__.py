"""Integer networks, their floating-point models, and the priors that hold their weights."""
