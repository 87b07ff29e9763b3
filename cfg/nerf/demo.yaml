# A short fit, enough for the generated scene. docs/nerf.md explains the settings.
coarse_samples: 48
fine_samples: 12
rays: 1024
steps: 600
