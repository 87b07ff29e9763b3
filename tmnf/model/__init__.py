"""What the encoder and the decoder both compute: octree geometry, integer networks and priors."""
