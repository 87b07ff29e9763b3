"""The conformance suite: reference streams, and running a decoder on them."""
