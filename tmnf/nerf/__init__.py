"""This package fits radiance fields to posed photographs (NeRF), and bakes them into block-sparse grids (SNeRG)."""
