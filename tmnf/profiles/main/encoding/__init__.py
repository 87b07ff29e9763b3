"""The encoder of the main profile."""
