"""Seeing clouds and baked scenes: block-sparse grids, marched by numba or by a browser."""
