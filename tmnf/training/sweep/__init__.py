"""Training the starts of the sweep mode and the sparse mode."""
