"""The encoder's side of the sweep mode: finding a sensor's pose and rings, cutting lanes, and writing the unit."""
