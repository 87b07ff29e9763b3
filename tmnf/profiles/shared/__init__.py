"""What both profiles do in the same way."""
