"""This package draws block-sparse grids on the CPU, for the viewer and for NeRF. It needs no torch."""
