# Hu and Wang's codec, rate point 4 of 4. docs/paper.md explains the settings.
profile: paper
leaf_size_log2: 5  # N
latent_size_log2: 1  # L
latent_channels: 4  # J
channels: [8, 8, 4, 3]
distortion_weight: 5  # lambda of equation 1
steps: [1500, 3500, 3000]
attribute_coding: none  # a geometry test condition; add -c colour/r03 after it for colour
