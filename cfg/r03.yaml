# About 70.5 dB D1 on 8iVFB. docs/codec.md explains the settings.
profile: main
leaf_size_log2: 2
stretch: 0
latents: false
lagrangian: 20  # square voxels that a bit must save
attribute_coding: none  # a geometry test condition; add -c colour/r03 after it for colour
