# About 76.5 dB D1 on 8iVFB. docs/codec.md explains the settings.
profile: main
leaf_size_log2: 1
stretch: 0
latents: true
latent_quality: 60  # 0 to 255
lagrangian: 0.65  # square voxels that a bit must save
attribute_coding: none  # a geometry test condition; add -c colour/r03 after it for colour
