"""Distortion between point clouds, as MPEG measures it."""
