"""This package has the losses, the optimiser and the checkpoints that fits and training share. It needs torch."""
