# About 77 dB D1 on 8iVFB: leaves of 2^3 voxels, filled in from the octree and latents.
leaf_size_log2: 1
latents: true
latent_quality: 160  # 0 to 255: how many bits the analysis network spends
lagrangian: 0.5  # square voxels that a bit must save when latents are refined
