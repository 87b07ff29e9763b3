"""One folder for each profile, with its settings, encoding and decoding. `interface` is what they offer."""
