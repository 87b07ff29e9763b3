"""The encoder. Only the refinement of latents needs torch, which is imported when that runs."""
