"""Lossless coding of colour and reflectance on known geometry, as docs/attributes-exact.md specifies it."""

from tmnf.attributes.exact.payload import decode, encode

__all__ = ["decode", "encode"]
