"""Syntax and entropy coding. Nothing here knows what the decoded values mean."""
