"""Training the starts of the sweep mode and the sparse mode, with the integer learning that the decoder itself does."""
