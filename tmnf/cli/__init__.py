"""The commands. These modules only parse, call and print, and import what is slow after parsing."""
