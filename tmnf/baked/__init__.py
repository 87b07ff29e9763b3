"""This package reads and writes the files of baked scenes.

A file holds its voxels as a lossless TMNF stream. Reading and writing are separate modules, so that the viewer needs
only the decoder.
"""
