# Hu and Wang's codec, rate point 2 of 4. docs/paper.md explains the settings.
profile: paper
leaf_size_log2: 5  # N
latent_size_log2: 1  # L
latent_channels: 2  # J
channels: [4, 4, 4, 2]
distortion_weight: 0.5  # lambda of equation 1
steps: [1000, 1500, 1200]
attribute_coding: none  # a geometry test condition; add -c colour/r03 after it for colour
