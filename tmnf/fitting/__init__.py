"""Differentiable twins of the integer networks, for training priors and fitting streams. Needs torch."""
