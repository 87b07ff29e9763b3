"""The decoding process of the paper profile, on numpy alone."""
