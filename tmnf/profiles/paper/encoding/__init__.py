"""The encoder of the paper profile."""
