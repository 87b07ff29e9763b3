# About 72 dB D1 on 8iVFB. docs/codec.md explains the settings.
profile: main
leaf_size_log2: 2
stretch: 0
latents: true
latent_quality: 20  # 0 to 255
lagrangian: 7  # square voxels that a bit must save
attribute_coding: none  # a geometry test condition; add -c colour/r03 after it for colour
