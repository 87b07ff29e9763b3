# The network of Mildenhall et al. (2020), which needs a GPU (--device cuda) to finish. docs/nerf.md explains the settings.
deferred: false  # true gives the variant that can be baked
layers: 8
width: 256
rank: 0  # no feature grid
coarse_layers: 8
coarse_width: 256
coarse_rank: 0
skip_layer: 5
position_frequencies: 10
direction_frequencies: 4
coarse_samples: 64
fine_samples: 128
skip_empty: false
sparsity: 0
rays: 1024  # each takes about 4 MB
learning_rate: 5.0e-4
steps: 500000
minutes: null
