# Hu and Wang's codec, rate point 3 of 4. docs/paper.md explains the settings.
profile: paper
leaf_size_log2: 5  # N
latent_size_log2: 1  # L
latent_channels: 3  # J
channels: [6, 6, 4, 2]
distortion_weight: 1.5  # lambda of equation 1
steps: [1200, 2400, 2000]
attribute_coding: none  # a geometry test condition; add -c colour/r03 after it for colour
