"""Networks that learn in integers while they code, as exact attributes, the sweep mode and the sparse mode use them."""
