# About 72 dB D1 on 8iVFB: leaves of 4^3 voxels, filled in from the octree and latents.
leaf_size_log2: 2
latents: true
latent_quality: 64  # 0 to 255: how many bits the analysis network spends
lagrangian: 6  # square voxels that a bit must save when latents are refined
