# Exact: every coordinate and every attribute of every point comes back.
profile: main
leaf_size_log2: 0
latents: false
attribute_coding: exact
