# About 70 dB D1 on 8iVFB: leaves of 4^3 voxels, filled in from the octree alone.
leaf_size_log2: 2
latents: false
