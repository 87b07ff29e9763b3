"""Radiance fields from posed photographs (NeRF), and their baking into block-sparse grids (SNeRG)."""
