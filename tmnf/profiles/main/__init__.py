"""The main profile: an octree and a field, coded with a trained prior."""
