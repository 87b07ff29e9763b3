"""The decoding process. It is integer-exact, and imports neither torch nor the encoder."""
