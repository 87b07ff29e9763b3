"""Training the prior for lossy attributes from textured meshes and photographs."""
