"""This package runs a decoder on the reference streams of the conformance suite, and judges its output."""
