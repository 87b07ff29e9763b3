# About 67 dB D1 on 8iVFB: leaves of 8^3 voxels, filled in from the octree and latents.
leaf_size_log2: 3
latents: true
latent_quality: 128  # 0 to 255: how many bits the analysis network spends
lagrangian: 35  # square voxels that a bit must save when latents are refined
