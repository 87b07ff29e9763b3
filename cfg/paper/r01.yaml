# Hu and Wang's codec, rate point 1 of 4. docs/paper.md explains the settings.
profile: paper
leaf_size_log2: 5  # N
latent_size_log2: 1  # L
latent_channels: 2  # J
channels: [3, 3, 2, 2]
distortion_weight: 0.15  # lambda of equation 1
steps: [1000, 1000, 700]
attribute_coding: none  # a geometry test condition; add -c colour/r03 after it for colour
