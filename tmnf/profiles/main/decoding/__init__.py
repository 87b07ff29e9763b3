"""The decoding process of the main profile, on numpy alone."""
