"""This package shows clouds and baked scenes, as still pictures or in a WebGL2 page."""
