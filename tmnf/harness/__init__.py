"""Running test conditions: every codec, on every clip, at every rate."""
