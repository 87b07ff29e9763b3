"""TMNF: point cloud geometry compression with a neural field."""

__version__ = "0.1.0"
