"""Training a prior from meshes."""
