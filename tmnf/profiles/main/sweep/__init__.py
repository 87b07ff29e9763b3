"""The sweep mode, which codes a slice's voxels in the order of the scan (docs/sweep-mode.md). Both sides run this."""
