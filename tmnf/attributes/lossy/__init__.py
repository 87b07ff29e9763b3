"""Lossy colour and reflectance: RAHT with a learned prediction and entropy model (docs/attributes-lossy.md).

`encoder.encode` and `decoder.decode` are the entry points, and `prior.load_prior` gives what both need.
"""
