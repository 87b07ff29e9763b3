# Exact: the octree is coded down to single voxels.
profile: main
leaf_size_log2: 0
latents: false
