"""Coding the colour and reflectance of a cloud whose geometry is known."""
