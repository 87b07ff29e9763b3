"""How each stream of the conformance suite is made."""
