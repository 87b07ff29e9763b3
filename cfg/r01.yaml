# About 64 dB D1 on 8iVFB: leaves of 8^3 voxels, filled in from the octree alone.
leaf_size_log2: 3
latents: false
