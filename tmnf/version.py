"""The version has a module of its own, so that reading it does not make a module depend on the codec."""

__version__ = "0.1.0"
