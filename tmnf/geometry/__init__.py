"""Points, Morton keys, neighbours, grids and transforms. Nothing here knows of a stream."""
