"""This package runs a command under limits and measures it, for the harness and the conformance suite."""
