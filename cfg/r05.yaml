# About 74.5 dB D1 on 8iVFB: leaves of 2^3 voxels, filled in from the octree alone.
leaf_size_log2: 1
latents: false
