# Exact: the octree is coded down to single voxels.
leaf_size_log2: 0
latents: false
